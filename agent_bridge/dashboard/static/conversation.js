// The list of messages. It holds one unbroken stretch of the journal, and follows the end while it is scrolled there.

import { messageCard, setMarks } from "./cards.js";
import { byId, oneAtATime } from "./dom.js";
import { get, quietly } from "./server.js";

const PAGE = 40;
// How many of the last messages stay on a page that is following the end, and how many are asked for at once.
const LIVE = 200;
const [scroller, list, earlier, later, latest] = ["scroller", "messages", "earlier", "later", "latest"].map(byId);

let view = null;
let following = true;
let onChange = () => {};

const held = () => [...list.children];
const distanceFromEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

export function start(changed) {
  onChange = changed;
}

/** `filter` has `thread` and `q`. `at` is the message to show, and by default the latest is. */
export function open(filter, at = null) {
  // If the dashboard does not answer, the last thread's messages must not stand under this one's name.
  if (JSON.stringify(filter) !== JSON.stringify(view?.filter)) empty();
  view = { filter, at, known: 0, loaded: false, wanted: null, terms: [] };
  return refresh();
}

export function close() {
  view = null;
  empty();
}

function empty() {
  list.replaceChildren();
  for (const button of [earlier, later, latest]) button.hidden = true;
}

export const hasTransfers = () => held().some((one) => one.hasTransfer);

export const refresh = oneAtATime(() => view && quietly(step(view)));

export function goToLatest() {
  if (!later.hidden) return open(view.filter);
  following = true;
  settle();
}

async function step(mine) {
  const ask = (query) => get("messages", { ...mine.filter, ...query });
  if (!mine.loaded || !list.firstChild) await load(mine, ask);
  else if (mine.wanted === "earlier") await prepend(mine, ask);
  else await update(mine, ask);
  if (view !== mine) return;
  settle();
  await updateOlderMarks(mine, ask);
}

/** Brings the marks up to date on the messages before the last ones, which `update` sees to. */
async function updateOlderMarks(mine, ask) {
  const older = held().slice(0, -LIVE);
  for (let first = 0; first < older.length && view === mine && !mine.wanted; first += LIVE) {
    const byMessage = new Map(older.slice(first, first + LIVE).map((one) => [one.card.id, one]));
    const page = await ask({ start: older[first].card.id, limit: LIVE, known: mine.known });
    for (const { id, marks } of page.messages.filter((one) => byMessage.has(one.id))) setMarks(byMessage.get(id), marks);
  }
}

async function load(mine, ask) {
  const from = mine.at && (await ask({ start: mine.at, limit: PAGE }).catch(unknownIsNothing));
  const found = from?.messages[0]?.id === mine.at ? from : null;
  const before = await ask(found ? { before: mine.at, limit: 5 } : { limit: PAGE });
  if (view !== mine) return;
  mine.terms = before.terms;
  list.replaceChildren(...[...before.messages, ...(found?.messages ?? [])].map((one) => element(mine, one)));
  Object.assign(mine, { loaded: true, known: (found ?? before).known, at: null });
  earlier.hidden = !before.more;
  later.hidden = !found?.more;
  following = !found;
  if (found) {
    const target = list.children[before.messages.length];
    target.classList.add("found");
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView({ block: "center" });
  }
}

function unknownIsNothing(error) {
  if (error.status !== 404) throw error;
}

async function prepend(mine, ask) {
  const page = await ask({ before: list.firstChild.card.id, limit: PAGE });
  if (view !== mine) return;
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  list.prepend(...page.messages.map((one) => element(mine, one)));
  earlier.hidden = !page.more;
  mine.wanted = null;
  following = false;
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
  refresh();
}

async function update(mine, ask) {
  const tail = held().slice(-LIVE);
  const extra = later.hidden ? LIVE : mine.wanted === "later" ? PAGE : 0;
  const known = later.hidden || !extra ? mine.known : 0;
  const page = await ask({ start: tail[0].card.id, limit: tail.length + extra, known });
  if (view !== mine) return;
  const have = new Map(held().map((one) => [one.card.id, one]));
  // A flood, or a message that the relay has put in another place.
  if (page.reordered) earlier.hidden = false;
  if (((page.more || page.reordered) && following) || page.messages.some((one) => !one.card && !have.has(one.id))) return void open(mine.filter);
  let previous = tail[0].previousSibling;
  const wanted = new Set(page.messages.map((one) => element(mine, one, have.get(one.id))));
  for (const gone of tail.filter((one) => !wanted.has(one))) gone.remove();
  for (const one of wanted) {
    // Moving an element would take away its focus and selection.
    if (one.previousSibling !== previous || !one.isConnected) previous ? previous.after(one) : list.prepend(one);
    previous = one;
  }
  later.hidden = !page.more;
  mine.known = page.known;
  if (extra && mine.wanted === "later") mine.wanted = null;
  for (const old of following ? held().slice(0, -LIVE) : []) {
    old.remove();
    earlier.hidden = false;
  }
}

function element(mine, { card, marks }, existing) {
  const made = existing ?? messageCard(card, { withThread: mine.filter.thread == null, terms: mine.terms });
  setMarks(made, marks);
  return made;
}

function settle() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
  latest.hidden = later.hidden && distanceFromEnd() < 200;
  onChange({ loaded: Boolean(view?.loaded), shown: list.children.length, more: !earlier.hidden });
}

let lastTop = 0;
scroller.addEventListener("scroll", () => {
  // Only the person scrolls up. Content that grows must not count as that.
  if (distanceFromEnd() < 8) following = later.hidden;
  else if (scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
  latest.hidden = following || (later.hidden && distanceFromEnd() < 200);
});
// An image that loads, or an approval that appears, changes the room that there is.
const sizes = new ResizeObserver(() => following && view && (scroller.scrollTop = scroller.scrollHeight));
sizes.observe(list);
sizes.observe(scroller);
list.addEventListener("click", ({ target }) => target.closest("button, summary, video") && (following = false));
latest.addEventListener("click", goToLatest);
for (const button of [earlier, later]) {
  button.addEventListener("click", () => {
    view.wanted = button.id;
    refresh();
  });
}
