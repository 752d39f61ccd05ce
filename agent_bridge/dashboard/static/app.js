// Ties the parts together. The address's fragment says what is shown, and each event says that something has changed.
//
// A view is a module with a `title`, the `sign` of its icon, and `mount(page, route, host)`. That returns the function
// which brings the view up to date. Each visit gets a new `page`, so a late answer draws into one that is gone.

import * as agents from "./agents.js";
import * as banners from "./banners.js";
import * as board from "./board.js";
import * as conversation from "./conversation.js";
import * as cycle from "./cycle.js";
import * as decisions from "./decisions.js";
import { byId, draw, h, oneAtATime } from "./dom.js";
import { showHeading } from "./heading.js";
import * as health from "./health.js";
import * as needs from "./needs.js";
import * as note from "./note.js";
import * as notice from "./notice.js";
import * as notifications from "./notifications.js";
import { showSummary, showSummaryPending } from "./panel.js";
import { showPeers } from "./peers.js";
import * as search from "./search.js";
import { Failure, follow, get, quietly } from "./server.js";
import { showThreads, showViews } from "./sidebar.js";

const THREAD_PAGE = 50;
const VIEWS = new Map(Object.entries({ cycle, board, decisions, agents, health }));
// An agent's run and a transfer's progress are not in the journal, so no event tells of them.
const POLL_MS = 1500;
const CLOCK_MS = 20000;

let state = null;
let broken = null;
let route = {};
let mounted = null;
let index = null;
let threadLimit = THREAD_PAGE;
let listed = { loaded: false };

function readRoute() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const keys = VIEWS.has(asked.get("view")) ? ["view", "board", "task"] : ["thread", "q", "m"];
  return Object.fromEntries(keys.map((key) => [key, asked.get(key)]));
}

function showRoute() {
  route = readRoute();
  const view = VIEWS.get(route.view);
  document.body.toggleAttribute("data-view", Boolean(view));
  document.body.toggleAttribute("data-wide", Boolean(view?.isWide));
  mountView(view);
  search.show(route);
  listed = { loaded: false };
  showPane("main");
  showSummaryPending(route.thread ?? undefined);
  drawFrame();
  if (view) conversation.close();
  else conversation.open({ thread: route.thread, q: route.q }, route.m);
  refresh();
}

function navigate() {
  notice.clear();
  showRoute();
  // A long "Needs you" list may have pushed what was asked for out of sight, and the link that had the focus may be gone.
  byId("panes").scrollIntoView({ block: "nearest" });
  if (document.activeElement === document.body) byId("main").focus({ preventScroll: true });
}

function mountView(view) {
  const page = h("div");
  const problem = h("p.blank", { role: "status", hidden: true });
  byId("page").replaceChildren(problem, page);
  byId("page").hidden = !view;
  const host = { state: () => state, isConnected: () => !broken, refresh: refreshView };
  mounted = view && { problem, update: view.mount(page, route, host) };
}

function refresh() {
  refreshView();
  conversation.refresh().then(refreshIndex);
}

const refreshView = oneAtATime(async () => {
  if (!mounted || !state) return;
  const { problem, update } = mounted;
  try {
    await update();
    problem.hidden = true;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    draw(problem, error.message, () => error.message);
    problem.hidden = false;
  }
});

const refreshIndex = oneAtATime(() => quietly(fetchIndex()));

async function fetchIndex() {
  index = await get("threads", { limit: threadLimit });
  drawFrame();
  // With every thread in view, the summary is of the whole cycle, as the report is.
  const thread = route.thread ?? undefined;
  const summary = await get("summary", { thread });
  if (thread === (route.thread ?? undefined)) showSummary(thread, summary);
}

function drawFrame() {
  showViews(VIEWS, route, state, index);
  if (index) showThreads(route, index, moreThreads);
  showHeading({ view: VIEWS.get(route.view), route, state, index, listed, broken });
}

function moreThreads() {
  threadLimit += THREAD_PAGE;
  refreshIndex();
}

const countKicked = (one) => one.peers.filter((peer) => peer.state === "kicked").length;
// What the messages' marks depend on.
const revisionOf = (one) => JSON.stringify([one.revision, one.decided?.id, one.approvals.map((approval) => approval.id)]);

function onState(next) {
  const hasChanged = broken || !state || revisionOf(next) !== revisionOf(state);
  const isMailWithheld = state && countKicked(next) !== countKicked(state);
  if (broken) note.reconnected();
  state = next;
  broken = null;
  const waiting = needs.countOf(state);
  document.title = `${waiting ? `(${waiting}) ` : ""}${state.role} · agent-bridge`;
  draw(byId("who"), [state.role, state.project], () => [h("b", state.role), state.project !== state.role && h("span", state.project)]);
  banners.show(state, null);
  needs.show(state);
  notifications.show(state);
  note.show(state);
  showPeers(state);
  drawFrame();
  if (isMailWithheld && !route.view) conversation.open({ thread: route.thread, q: route.q });
  if (hasChanged) refresh();
  else refreshView();
}

function connect() {
  follow(onState, (reason) => {
    broken = reason;
    banners.show(state, reason, connect);
    drawFrame();
    refreshView();
  });
}

function poll() {
  if (broken || document.hidden) return;
  if (route.view === "agents" || route.task) refreshView();
  if (conversation.hasTransfers()) conversation.refresh();
}

function showPane(pane) {
  document.body.dataset.pane = pane;
  for (const tab of document.querySelectorAll(".tabs button")) tab.ariaPressed = tab.dataset.pane === pane;
}

function focusNote() {
  showPane("main");
  byId("note").focus();
}

function focusSummary() {
  showPane("panel");
  byId("panel").focus();
}

function afterNote() {
  if (route.view || route.q) notice.say("Your note is saved for your agent.");
  else conversation.goToLatest();
}

function switchTheme() {
  const root = document.documentElement;
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = now === "dark" ? "light" : "dark";
  localStorage.theme = root.dataset.theme;
}

function onEscape({ target }) {
  if (target.id !== "note") search.clear();
  if (target.matches("#note, #search")) byId(route.view ? "page" : "scroller").focus();
}

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") return onEscape(event);
  const action = !event.target.matches("input, textarea, select") && { "/": search.focus, n: focusNote }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
document.querySelector(".tabs").addEventListener("click", ({ target }) => {
  if (!target.closest("button")) return;
  showPane(target.closest("button").dataset.pane);
  byId("panes").scrollIntoView({ block: "nearest" });
});
// A link to what is already in the address changes nothing, and on a phone it still has to lead there.
document.addEventListener("click", ({ target }) => target.closest("a[href^='#']")?.hash === location.hash && navigate());
byId("skip").addEventListener("click", focusNote);
byId("skip-to-summary").addEventListener("click", focusSummary);
byId("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", navigate);
// The top bar stays in view, and banners change its height, so the styles are told how much room it takes.
new ResizeObserver(() => document.documentElement.style.setProperty("--head-height", `${byId("head").offsetHeight}px`)).observe(byId("head"));
setInterval(poll, POLL_MS);
setInterval(() => {
  if (state) showPeers(state);
  if (route.view === "health") refreshView();
}, CLOCK_MS);

conversation.start((now) => {
  listed = now;
  drawFrame();
});
note.start(() => route.thread, afterNote);
showRoute();
connect();
