// The heading over the middle of the page, and the words that stand in for a conversation with no messages.

import { byId, count, draw, h, icon, threadName } from "./dom.js";
import { sentence } from "./sentences.js";

export function showHeading(shown) {
  const { view, route } = shown;
  byId("title").textContent = view?.title ?? titleOf(route);
  byId("main-tab").textContent = view?.title ?? "Conversation";
  byId("subtitle").textContent = (view ? route.board : subtitleOf(shown)) || "";
  const words = !view && emptyWords(shown);
  byId("empty").hidden = !words;
  if (words) draw(byId("empty"), words, () => [icon(route.q ? "search" : "chat"), h("h3", words[0]), h("p", sentence(words[1]))]);
}

function titleOf(route) {
  if (route.q) return `Search: ${route.q}`;
  return route.thread == null ? "All messages" : threadName(route.thread);
}

function subtitleOf({ route, state, index, listed }) {
  if (route.q) return listed.loaded && `${count(listed.shown, "message")}${listed.more ? " and more" : ""}`;
  if (route.thread == null) return state && (state.observer ? "All traffic in this bridge" : "This peer's own mail");
  const total = index?.threads.find((one) => one.name === route.thread)?.messages;
  return total && count(total, "message");
}

function emptyWords({ route, state, listed, broken }) {
  if (!listed.loaded) return broken && ["Not loaded", "These messages appear when the dashboard answers again."];
  if (listed.shown > 0 || !state) return null;
  if (route.q) return ["Nothing matches", "A message has to have every word. You can also search for a #thread, a \"quoted phrase\" or an id."];
  if (route.thread != null) return ["Nothing in this thread", "This peer holds no message in it."];
  if (state.ended) return ["No messages", "None were exchanged."];
  if (state.host && state.peers.length === 1) {
    return ["Waiting for the other side", `Give them the connect line. For a new one, use Invite under Peers, or run \`${state.invite}\`.`];
  }
  return ["No messages yet", "They appear here as the agents write them."];
}
