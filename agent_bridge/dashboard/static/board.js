// The two views that a bridge has once it uses tasks or a coordinator.

import { withCode } from "./banners.js";
import { fields, pill, prose, table, tag } from "./bodies.js";
import { ago, byId, draw, h, link, number, time } from "./dom.js";
import { get } from "./server.js";

const page = byId("page");
const spaced = (word) => word.replaceAll("_", " ");
// These have a column only while a task is in them.
const RARE = ["blocked", "cancelled"];
const COORDINATORS = {
  online: "The coordinator is routing tasks and watching the peers.",
  offline: "The coordinator was stopped. Start it with `agent-bridge coordinator start`.",
  silent: "The coordinator has gone silent, so this may be out of date. Where it lives, run `agent-bridge coordinator start`.",
  unknown: "Without the relay there is no telling whether the coordinator is at work.",
};
const opened = new Set();

export async function showBoard(board, isCurrent) {
  const { boards, columns } = await get("board", { board });
  const choice = (name) => h("a", { href: link({ view: "board", board: name }), "aria-current": name === board && "page", "data-key": `board ${name}` }, name ?? "All boards");
  if (!isCurrent()) return;
  draw(page, [board, boards, columns], () => [
    boards.length > 1 && h("nav.boards", { "aria-label": "Boards" }, [null, ...boards].map(choice)),
    h(".columns", columns.filter((column) => column.count || !RARE.includes(column.state)).map((column) =>
      h("section.column", { "data-state": column.state },
        h("h3", spaced(column.state), h("span", number(column.count))),
        column.tasks.map(taskCard),
        column.count > column.tasks.length && h("p.faint", `And ${number(column.count - column.tasks.length)} more.`)))),
  ]);
}

function taskCard(task) {
  const ontoggle = ({ target }) => (target.open ? opened.add(task.id) : opened.delete(task.id));
  return h("details.ticket", { open: opened.has(task.id), ontoggle },
    h("summary", { "data-key": task.id },
      h("b", { dir: "auto" }, task.title),
      h("p", pill(task.priority), h("small", task.assignee ?? "unassigned")),
      task.note && h("small.why", task.note),
      task.waitingFor.length > 0 && h("small.why", `Waits for ${task.waitingFor.join(", ")}`)),
    tag(task.id),
    prose(task.body),
    fields([["From", task.source], ["Tags", task.tags.join(", ")], ["Due", task.due && time(task.due)], ["Result", task.result]]),
    h("ol.history", task.steps.map((step) => h("li",
      h("small", `${spaced(step.event)} by ${step.by}, `, time(step.at), step.refused && `, ignored: ${step.refused}`),
      prose(step.text)))));
}

export async function showHealth(coordinator, isCurrent) {
  const { at, findings, peers } = await get("health");
  if (!isCurrent()) return;
  draw(page, [coordinator, at, findings, peers], () => h(".health",
    h("p", pill(coordinator), " ", withCode(COORDINATORS[coordinator] ?? "This bridge has no coordinator now.")),
    h("h3", "Findings"),
    findings.length === 0 && h("p.faint", at ? "All is well." : "There has been no report yet."),
    findings.map((finding) => h(".card",
      h("p.headline", pill(finding.alert ? "alert" : "info", finding.alert ? "bad" : "dim"), " ", h("b", spaced(finding.condition)), " ", h("small", `since ${ago(finding.since)}`)),
      prose(finding.text))),
    at && [
      h("h3", "Peers at the last report ", time(at)),
      h(".card", table(["Peer", "State", "Open tasks"], peers.map((peer) => [h("b", peer.role), pill(spaced(peer.state)), number(peer.open_tasks)]))),
    ]));
}
