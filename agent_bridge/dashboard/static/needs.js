// The "Needs you" list, above everything else: the approvals, and then one row for each other need.

import * as approvals from "./approvals.js";
import { pill } from "./bodies.js";
import { byId, draw, h, number } from "./dom.js";
import { actionButton } from "./notice.js";
import { sentence, withLinks } from "./sentences.js";

const SEVERE = ["Alert", "Overdue task"];

export const countOf = (state) => state.approvals.length + state.needs.length;

export function show(state) {
  const total = countOf(state);
  approvals.show(state);
  draw(byId("need-rows"), state.needs, () => state.needs.map(row));
  byId("need-rows").hidden = state.needs.length === 0;
  byId("needs").hidden = total === 0;
  byId("to-needs").hidden = total === 0;
  for (const badge of document.querySelectorAll(".need-count")) badge.textContent = number(total);
}

function row({ kind, text, references, action }) {
  // An alert may quote a peer, whose backticks must not make a command look like our advice.
  const words = kind === "Alert" ? withLinks(text, references) : sentence(text, references);
  return h("li", { "data-kind": kind },
    h("span.kind", pill(kind, SEVERE.includes(kind) ? "bad" : "warn")),
    h("p", words),
    action && actionButton(...action));
}

byId("to-needs").addEventListener("click", () => {
  scrollTo(0, 0);
  byId("needs").focus({ preventScroll: true });
});
