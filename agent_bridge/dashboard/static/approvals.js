// The questions that wait for the person, above everything else.

import { prose } from "./bodies.js";
import { messageCard, setMarks } from "./cards.js";
import { byId, h, link, time } from "./dom.js";
import { post } from "./server.js";

// When the list shifts, a click that was meant for something else must not land on a button that has just come.
const STEADY_MS = 600;
const box = byId("approvals");
let steadying;

export function show(pending) {
  const signatures = pending.map((one) => JSON.stringify({ ...one, message: one.message?.marks.flags }));
  const shown = new Map([...box.children].map((one) => [one.signature, one]));
  if (pending.length === shown.size && signatures.every((one) => shown.has(one))) return;
  const hadFocus = box.contains(document.activeElement);
  box.replaceChildren(...signatures.map((signature, n) => shown.get(signature) ?? Object.assign(approval(pending[n]), { signature })));
  box.hidden = pending.length === 0;
  if (hadFocus) (box.hidden ? byId("scroller") : box).focus();
  const enable = (on) => box.querySelectorAll(".choices button").forEach((button) => (button.disabled = !on));
  enable(false);
  clearTimeout(steadying);
  steadying = setTimeout(enable, STEADY_MS, true);
}

function approval(one) {
  const problem = h("p.hint.bad", { role: "alert" });
  const choice = (kind, label, decision) => h(`button.${kind}`, {
    "aria-describedby": `title-${one.id}`,
    onclick: () => post("decide", { id: one.id, decision }).catch((error) => (problem.textContent = error.message)),
  }, label);
  return h("article.approval", { "data-id": one.id },
    h(".ask",
      h("p.eyebrow", "Your agent asks for approval", time(one.at)),
      h("h2", { id: `title-${one.id}`, dir: "auto" }, one.title),
      one.covers && h(".covers", h("p.eyebrow", "What a yes allows, as the program has checked it"), h("p", one.covers)),
      prose(one.details),
      h(".choices", choice("primary", "Approve", "approved"), choice("secondary", "Decline", "declined")),
      problem),
    (one.message || one.reason) && h(".cause", { tabindex: 0 },
      h("p.eyebrow", one.message ? "The message that asked" : "Because"),
      one.message ? cited(one.message) : prose(one.reason)));
}

function cited({ card, marks }) {
  const element = messageCard({ ...card, replyTo: null });
  setMarks(element, { ...marks, state: null });
  element.querySelector(".marks").after(h("a", { href: link({ thread: card.thread, m: card.id }) }, "Show in the conversation"));
  return element;
}
