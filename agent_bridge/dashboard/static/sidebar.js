// The left-hand column: the views, and the threads.

import { byId, count, draw, h, icon, link, number, threadName, time } from "./dom.js";
import { spaced } from "./sentences.js";

function entry(target, isCurrent, ...content) {
  return h("li", h("a", { href: link(target), "aria-current": isCurrent && "page", "data-key": link(target) }, content));
}

export function showViews(views, route, state, index) {
  const figures = {
    board: state?.tasks != null && `${number(state.tasks)} open`,
    decisions: state?.grants > 0 && count(state.grants, "grant"),
    health: state?.coordinator === "silent" && "not checked",
  };
  const alerts = state?.alerts ?? 0;
  const isEverything = route.thread == null && !route.q && !route.view;
  draw(byId("views"), [isEverything, index?.messages, route.view, figures, alerts], () => [
    entry({}, isEverything, h("p", icon("chat"), h("b.grow", "All messages"), index && h("small", number(index.messages)))),
    [...views].map(([name, view]) => entry({ view: name }, route.view === name,
      h("p", icon(view.sign), h("b.grow", view.title),
        figures[name] && h("small", figures[name]),
        name === "health" && alerts > 0 && h("span.badge.bad", count(alerts, "alert"))))),
  ]);
}

export function showThreads(route, index, onMore) {
  draw(byId("threads"), [index, route.thread], () => [
    index.threads.map((thread) => entry({ thread: thread.name }, thread.name === route.thread, threadRow(thread))),
    index.total === 0 && h("li.faint", "None yet."),
    index.total > index.threads.length && h("li", h("button.more", { "data-key": "more", onclick: onMore }, "Show more")),
  ]);
  byId("unread-legend").hidden = !index.threads.some((thread) => thread.unread > 0);
}

function threadRow(thread) {
  const preview = thread.text || spaced(thread.type);
  return [
    h("p", h("b.grow", threadName(thread.name)), time(thread.at)),
    h("p",
      h("small.grow", thread.from && `${thread.from}: `, thread.retracted ? ["(retracted) ", h("s", preview)] : preview),
      thread.unread > 0 && h("span.badge", number(thread.unread))),
  ];
}
