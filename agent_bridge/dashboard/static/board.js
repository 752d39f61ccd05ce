// The Board view: a column of cards for each state of a task.

import { pill, tag } from "./bodies.js";
import { draw, h, link, moreButton, number } from "./dom.js";
import { spaced, withLinks } from "./sentences.js";
import { get } from "./server.js";
import { openNewTaskForm } from "./task-forms.js";
import * as task from "./task.js";

export const title = "Board";
export const sign = "board";
export const isWide = true;

const PAGE = 40;
// These have a column only while a task is in them.
const RARE = ["blocked", "cancelled"];
// It outlives the view, so that the cards are still there on the way back from a task.
let limit = PAGE;

export function mount(page, route, host) {
  if (route.task) return task.mount(page, route, host);
  function showMore() {
    limit += PAGE;
    host.refresh();
  }
  return async () => {
    const { boards, columns } = await get("board", { board: route.board, limit });
    const { ended } = host.state();
    const create = () => openNewTaskForm(host.state(), route.board);
    const shown = columns.filter((one) => one.count || !RARE.includes(one.state));
    draw(page, [boards, columns, ended], () => [
      h(".toolbar",
        boards.length > 1 && h("nav.boards", { "aria-label": "Boards" }, [null, ...boards].map((name) => boardLink(name, route))),
        !ended && h("button.primary", { "data-key": "new", onclick: create }, "New task…")),
      columns.some((one) => one.count)
        ? h(".columns", shown.map((one) => column(one, route, showMore)))
        : h("p.blank", "No tasks yet. Those that you or an agent create appear here."),
    ]);
  };
}

function boardLink(name, route) {
  const attributes = { href: link({ view: "board", board: name }), "aria-current": name === route.board && "page", "data-key": `board ${name}` };
  return h("a", attributes, name ?? "All boards");
}

function column({ state, count, tasks }, route, showMore) {
  return h("section.column", { "data-state": state },
    h("h3", spaced(state), h("span", number(count))),
    tasks.map((one) => ticket(one, route)),
    count > tasks.length && moreButton(`Show more (${number(count - tasks.length)})`, showMore, state));
}

function ticket(one, route) {
  return h(`article.ticket${one.overdue ? ".late" : ""}`, { "data-id": one.fullId },
    h("a.title", { href: link({ view: "board", board: route.board, task: one.fullId }), dir: "auto", "data-key": one.id }, one.title),
    h("p", pill(one.priority), h("small", one.assignee ?? "unassigned")),
    one.overdue && h("small.overdue", task.overdueWords(one)),
    one.note && h("small.why", one.note),
    one.waitingFor && h("small.why", "Waits for ", withLinks(one.waitingFor, one.references)),
    tag(one.id));
}
