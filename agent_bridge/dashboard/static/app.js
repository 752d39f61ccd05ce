// Ties the parts together. The address's fragment says what is shown, and each event says that something has changed.

import * as approvals from "./approvals.js";
import * as banners from "./banners.js";
import { showBoard, showHealth } from "./board.js";
import * as conversation from "./conversation.js";
import { byId, count, draw, h, icon, link, number, oneAtATime, threadName, time } from "./dom.js";
import * as note from "./note.js";
import { showPeers, showSummary } from "./panel.js";
import { follow, get, quietly } from "./server.js";

const THREAD_PAGE = 50;
const VIEWS = new Map([["board", "Board"], ["health", "Health"]]);
const TYPING_MS = 200;
const search = byId("search");

let state = null;
let broken = null;
let route = {};
let view = null;
let index = null;
let threadLimit = THREAD_PAGE;
let listed = { loaded: false };

function navigate() {
  const asked = new URLSearchParams(location.hash.slice(1));
  route = { thread: asked.get("thread"), q: asked.get("q") };
  view = VIEWS.has(asked.get("view")) ? { name: asked.get("view"), board: asked.get("board") } : null;
  document.body.toggleAttribute("data-view", Boolean(view));
  if (view) document.body.dataset.view = view.name;
  byId("page").hidden = !view;
  draw(byId("page"), null, () => []);
  if (document.activeElement !== search) search.value = route.q ?? "";
  listed = { loaded: false };
  showPane("main");
  drawIndex();
  drawHeading();
  if (view) conversation.close();
  else conversation.open(route, asked.get("m"));
  refresh();
}

function refresh() {
  refreshView();
  conversation.refresh().then(refreshIndex);
}

const refreshView = oneAtATime(() => {
  const mine = view;
  const isCurrent = () => view === mine;
  if (mine?.name === "board") return quietly(showBoard(mine.board, isCurrent));
  return mine && state && quietly(showHealth(state.coordinator, isCurrent));
});

const refreshIndex = oneAtATime(() => quietly(fetchIndex()));

async function fetchIndex() {
  index = await get("threads", { limit: threadLimit });
  drawIndex();
  drawHeading();
  // With every thread in view, the summary is of the whole cycle, as the report is.
  const thread = route.thread ?? undefined;
  showSummary(thread, await get("summary", { thread }));
}

function drawIndex() {
  const entry = (target, current, ...content) =>
    h("li", h("a", { href: link(target), "aria-current": current && "page", "data-key": link(target) }, content));
  const everything = route.thread == null && !route.q && !view;
  const { tasks = null, coordinator = null, alerts = 0 } = state ?? {};
  const other = (name, sign, figure) => entry({ view: name }, view?.name === name, h("p", icon(sign), h("b.grow", VIEWS.get(name)), figure));
  draw(byId("views"), [everything, index?.messages, view?.name, tasks, coordinator, alerts], () => [
    entry({}, everything, h("p", icon("chat"), h("b.grow", "All messages"), h("small", number(index?.messages ?? 0)))),
    tasks != null && other("board", "board", h("small", `${number(tasks)} open`)),
    coordinator && other("health", "pulse", (alerts > 0 || coordinator === "silent") && h("span.badge.bad", alerts || "!")),
  ]);
  if (!index) return;
  draw(byId("threads"), [index, route.thread], () => [
    index.threads.map((thread) => entry({ thread: thread.name }, thread.name === route.thread,
      h("p", h("b.grow", threadName(thread.name)), time(thread.at)),
      h("p", h("small.grow", thread.from && `${thread.from}: `, thread.text || thread.type),
        thread.unread > 0 && h("span.badge", { title: "Not read by your agent yet" }, number(thread.unread))))),
    index.total === 0 && h("li.faint", "None yet."),
    index.total > index.threads.length && h("li", h("button.more", { "data-key": "more", onclick: moreThreads }, "Show more")),
  ]);
}

function moreThreads() {
  threadLimit += THREAD_PAGE;
  refreshIndex();
}

function drawHeading() {
  if (view) {
    [byId("title").textContent, byId("subtitle").textContent] = [VIEWS.get(view.name), view.board ?? ""];
    return;
  }
  const total = route.thread == null ? null : index?.threads.find((one) => one.name === route.thread)?.messages;
  const scope = state && (state.observer ? "All traffic in this bridge" : "This peer's own mail");
  const found = listed.loaded && `${count(listed.shown, "message")}${listed.more ? " and more" : ""}`;
  byId("title").textContent = route.q ? `Search: ${route.q}` : route.thread == null ? "All messages" : threadName(route.thread);
  byId("subtitle").textContent = (route.q ? found : route.thread == null ? scope : total && count(total, "message")) || "";
  const isEmpty = listed.loaded && listed.shown === 0 && state;
  byId("empty").hidden = !isEmpty;
  if (!isEmpty) return;
  const [title, text] = emptyWords();
  draw(byId("empty"), text, () => [icon(route.q ? "search" : "chat"), h("h3", title), h("p", banners.withCode(text))]);
}

function emptyWords() {
  if (route.q) return ["Nothing matches", "Every word has to occur in a message's body, type, thread or file names."];
  if (route.thread != null) return ["Nothing in this thread", "This peer holds no message in it."];
  if (state.ended) return ["No messages", "None were exchanged."];
  if (state.host && state.peers.length === 1) {
    return ["Waiting for the other side", `Give them the connect line. For a new one, run \`${state.invite}\`.`];
  }
  return ["No messages yet", "They appear here as the agents write them."];
}

function onState(next) {
  const changed = broken || JSON.stringify(next.revision) !== JSON.stringify(state?.revision);
  const kicked = (one) => one?.peers.filter((peer) => peer.state === "kicked").length ?? 0;
  const withheld = state && kicked(next) !== kicked(state);
  [state, broken] = [next, null];
  const pending = state.approvals.length;
  document.title = `${pending ? `(${pending}) ` : ""}${state.role} · agent-bridge`;
  draw(byId("who"), [state.role, state.project], () => [h("b", state.role), state.project !== state.role && h("span", state.project)]);
  banners.show(state, null);
  approvals.show(state.approvals);
  note.show(state);
  showPeers(state);
  drawHeading();
  drawIndex();
  if (withheld) navigate();
  else if (changed) refresh();
  else refreshView();
}

function connect() {
  follow(onState, (reason) => {
    broken = reason;
    banners.show(state, reason, connect);
  });
}

function showPane(pane) {
  document.body.dataset.pane = pane;
  for (const tab of document.querySelectorAll(".tabs button")) tab.ariaPressed = tab.dataset.pane === pane;
}

function focusNote() {
  showPane("main");
  byId("note").focus();
}

function switchTheme() {
  const root = document.documentElement;
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = root.dataset.theme = now === "dark" ? "light" : "dark";
}

let typing;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    const target = link({ thread: null, q: search.value.trim() || null });
    // One entry in the browser's history for a search, not one for each letter.
    route.q ? location.replace(target) : location.assign(target);
  }, TYPING_MS);
});
document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea")) return event.key === "Escape" && byId("scroller").focus();
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && { "/": () => search.select(), n: focusNote }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
document.querySelector(".tabs").addEventListener("click", ({ target }) => {
  if (target.closest("button")) showPane(target.closest("button").dataset.pane);
});
// A link to what is already in the address changes nothing, and on a phone it still has to lead there.
document.addEventListener("click", ({ target }) => target.closest("a[href^='#']")?.hash === location.hash && navigate());
byId("skip").addEventListener("click", focusNote);
byId("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", navigate);
setInterval(() => state && showPeers(state), 20000);

conversation.start((now) => {
  listed = now;
  drawHeading();
});
note.start(() => route.thread, () => (route.q || view ? location.assign("#") : conversation.goToLatest()));
navigate();
connect();
