// One task in full, in place of the board's columns.

import { fields, pill, prose, tag } from "./bodies.js";
import { draw, h, icon, link, threadName, time } from "./dom.js";
import { drawFiles } from "./files.js";
import { capitalized, spaced, withLinks } from "./sentences.js";
import { get } from "./server.js";
import { MOVES } from "./task-forms.js";

export const overdueWords = (task) => (/^overdue/i.test(task.overdue) ? capitalized(task.overdue) : `Overdue: ${task.overdue}`);

export function mount(page, route, host) {
  const panel = h("article.task-panel");
  // These are kept across redraws, so that a video plays on.
  const boxes = { files: h(".files"), resultFiles: h(".files") };
  page.append(h(".sheet", h("a.back", { href: link({ view: "board", board: route.board }) }, icon("back"), "All tasks"), panel));
  return async () => {
    const { files, resultFiles, ...task } = await get("task", { id: route.task });
    drawFiles(boxes.files, files);
    drawFiles(boxes.resultFiles, resultFiles);
    draw(panel, [task, resultFiles.length], () => [
      summary(task, host),
      h("section", h("h4", "Description"), h(".card", prose(task.body) || h("p.faint", "None."), boxes.files)),
      (task.result || resultFiles.length > 0) && h("section", h("h4", "Result"), h(".card.result", prose(task.result), boxes.resultFiles)),
      h("section", h("h4", "History"), h("ol.history", task.steps.map(step))),
    ]);
  };
}

function summary(task, host) {
  const button = (move) => h("button.small", { "data-key": move, onclick: () => MOVES[move].open(task, host.state()) }, MOVES[move].label);
  return h(".card",
    h(".section-head", h("h3", { dir: "auto" }, task.title), h(".buttons", task.moves.map(button))),
    h("p.labels", tag(task.id), pill(spaced(task.state)), pill(task.priority), task.overdue && pill(overdueWords(task), "bad")),
    fields([
      ["From", task.source],
      ["With", task.assignee ?? "Nobody"],
      ["Due", task.due && time(task.due)],
      ["Waits for", task.waitingFor && withLinks(task.waitingFor, task.references)],
      ["Note", task.note],
      ["Board", task.board],
      ["Thread", task.thread && h("a.reference", { href: link({ thread: task.thread }) }, threadName(task.thread))],
      ["Tags", task.tags.join(", ")],
    ]));
}

function step({ words, at, text, refused }) {
  return h("li", h("p", h("span", words), " ", time(at), refused && [" ", pill(`ignored: ${refused}`, "warn")]), prose(text));
}
