// What is wrong, and how to mend it: in a banner, and in the pill in the top bar.

import { byId, draw, h, threadName } from "./dom.js";
import { post, quietly } from "./server.js";

const OPEN_AGAIN = "`agent-bridge dashboard --open`";
const BREAKS = {
  down: ["Disconnected", "The dashboard has stopped, so this page is out of date. It reconnects by itself after `agent-bridge dashboard`."],
  refused: ["Disconnected", `This page's link no longer works. For the current one, run ${OPEN_AGAIN}.`],
  replaced: ["Paused", "The dashboard is open in several newer tabs, so this one is no longer kept up to date."],
};
const ENDINGS = {
  closed: ["Closed", "The bridge is closed."],
  left: ["Left", "This peer has left the bridge."],
  kicked: ["Removed", "The host removed this peer from the bridge."],
};

/** For our own sentences, in which backticks mark a command. */
export const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? h("code", part) : part));

export function show(state, broken, reconnect) {
  const banners = [];
  let [shade, label] = state?.relay === "connected" ? ["good", "Live"] : ["dim", "Connecting"];
  if (broken) {
    [shade, label] = ["bad", BREAKS[broken][0]];
    banners.push(["bad", BREAKS[broken][1], broken === "replaced" && "Use this tab", reconnect]);
  } else if (state.ended) {
    [shade, label] = ["dim", ENDINGS[state.ended][0]];
    banners.push(["dim", `${ENDINGS[state.ended][1]} Its history stays here, and \`agent-bridge report\` writes it up.`]);
  } else {
    if (state.relay === "unreachable") {
      [shade, label] = ["warn", "Relay unreachable"];
      banners.push(["warn", `${state.outage} Mail is kept until then.`.replace(/: (agent-bridge up) \(.*?\)\. /, ": `$1`. ")]);
    }
    if (state.problem) banners.push(["bad", state.problem]);
    for (const thread of state.paused) {
      const text = `${thread ? threadName(thread) : "Unthreaded mail"} went back and forth too often, so it is paused. Its mail is kept.`;
      banners.push(["warn", text, "Resume", () => quietly(post("resume", { thread }))]);
    }
  }
  byId("link").dataset.state = shade;
  draw(byId("link"), label, () => h("span", label));
  draw(byId("banners"), banners, () => banners.map(([kind, text, action, onclick]) =>
    h(`p.banner.${kind}`, h("span", withCode(text)), action && h("button.secondary", { onclick }, action))));
}
