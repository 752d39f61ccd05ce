// The questions that wait for the person's yes or no, each in full, and the confirmation of each decision.

import { prose } from "./bodies.js";
import { decisionWords, messageCard, setMarks, showWhole } from "./cards.js";
import { byId, h, link, time } from "./dom.js";
import { openGrantForm } from "./grant-form.js";
import { say } from "./notice.js";
import { Failure, post } from "./server.js";

// When the list shifts, a click that was meant for something else must not land on a button that has just come.
const STEADY_MS = 600;
const box = byId("approvals");
// The approvals whose outcome has been told, so that the next state does not tell it again in fewer words.
const confirmed = new Set();
let steadying;
let state = null;

export function show(next) {
  const isNews = state && next.decided && next.decided.id !== state.decided?.id;
  if (isNews && !confirmed.has(next.decided.id)) confirmDecision(next.decided, next.decided);
  state = next;
  drawPending(state.approvals);
}

function drawPending(pending) {
  const signatures = pending.map((one) => JSON.stringify({ ...one, message: one.message?.id }));
  const shown = new Map([...box.children].map((one) => [one.signature, one]));
  if (pending.length !== shown.size || !signatures.every((one) => shown.has(one))) {
    const hadFocus = box.contains(document.activeElement);
    box.replaceChildren(...signatures.map((signature, n) => shown.get(signature) ?? Object.assign(approval(pending[n]), { signature })));
    box.hidden = pending.length === 0;
    if (hadFocus) (box.hidden ? byId("main") : box).focus({ preventScroll: true });
    holdButtons();
  }
  pending.forEach(({ message }, n) => {
    if (message) setMarks(box.children[n].querySelector(".message"), { ...message.marks, state: null, approvals: [] });
  });
}

function holdButtons() {
  const setDisabled = (isDisabled) => box.querySelectorAll(".choices button").forEach((button) => (button.disabled = isDisabled));
  setDisabled(true);
  clearTimeout(steadying);
  steadying = setTimeout(setDisabled, STEADY_MS, false);
}

function confirmDecision(one, outcome, more = "", shade = "good") {
  const history = h("a.reference", { href: link({ view: "decisions" }) }, "See all decisions");
  say([h("b", decisionWords(outcome)), ": ", h("q", h("bdi", one.title)), `. ${more} `, history], shade);
}

/** Returns whether this decision is the one that stands. */
async function decide(one, decision) {
  confirmed.add(one.id);
  try {
    const { via } = await post("decide", { id: one.id, decision });
    confirmDecision(one, { decision, via });
    return true;
  } catch (error) {
    if (error.code !== "already_decided") {
      confirmed.delete(one.id);
      throw error;
    }
    const standing = decision === "approved" ? "declined" : "approved";
    say([h("b", `Not ${decision}. `), h("q", h("bdi", one.title)), ` was already ${standing}, and the first decision stands.`], "warn");
    return false;
  }
}

async function approveAndGrant(one, fields) {
  if (!(await decide(one, "approved"))) return null;
  try {
    const { said } = await post("grant", fields);
    confirmDecision(one, { decision: "approved", via: "dashboard" }, said);
    return null;
  } catch (error) {
    throw new Failure(`The request is approved, but no grant was made. ${error.message}`);
  }
}

function approval(one) {
  const problem = h("p.hint.bad", { role: "alert" });
  const button = (kind, label, onclick) => h(`button.${kind}`, { "aria-describedby": `title-${one.id}`, onclick }, label);
  const choose = (decision) => () => decide(one, decision).catch((error) => (problem.textContent = `That click was not confirmed, so try again. What went wrong then: ${error.message}`));
  const offerGrant = () => openGrantForm(state, {
    title: "Approve this, and the like from now on",
    subject: one.title,
    confirm: "Approve and grant",
    suggested: one.grantable,
    submit: (fields) => approveAndGrant(one, fields),
  });
  return h("article.approval", { "data-id": one.id },
    h(".ask",
      h("p.eyebrow", "Your agent asks for approval", time(one.at)),
      h("h3", { id: `title-${one.id}`, dir: "auto" }, one.title),
      one.covers && h(".covers", h("p.eyebrow", "What a yes allows, as the program has checked it"), h("p", one.covers)),
      prose(one.details)),
    (one.message || one.reason) && h(".cause",
      h("p.eyebrow", one.message ? "The message that asked" : "Because"),
      one.message ? cited(one.message) : prose(one.reason)),
    h(".answer",
      h(".choices",
        button("primary", "Approve", choose("approved")),
        button("secondary", "Decline", choose("declined")),
        one.grantable && button("quiet", "Allow from now on…", offerGrant)),
      problem));
}

function cited({ card }) {
  const element = messageCard({ ...card, replyTo: null });
  element.querySelector(".marks").after(h("a.reference", { href: link({ thread: card.thread, m: card.id }) }, "Show in the conversation"));
  showWhole(element);
  return element;
}

// A banner or a notice that comes or goes shifts the list too.
new ResizeObserver(holdButtons).observe(byId("head"));
