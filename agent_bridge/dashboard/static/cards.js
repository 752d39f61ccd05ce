// One message: who wrote it, its body, its files and its marks.

import { FORMS, pill, prose } from "./bodies.js";
import { draw, h, icon, link, threadName, time } from "./dom.js";
import { drawFiles, isMoving } from "./files.js";
import { highlight } from "./highlight.js";
import { capitalized, shortId, spaced } from "./sentences.js";
import { get } from "./server.js";

const LONG_CHARACTERS = 1500;
const LONG_LINES = 20;
const CHANNELS = { dashboard: "in the dashboard", chat: "in the chat", grant: "under your grant" };
const SENT = {
  local: ["clock", "Saved, not sent yet"],
  relayed: ["check", "Sent"],
  delivered: ["checks", "Delivered"],
  read: ["checks", "Read"],
  failed: ["warn", "Not delivered"],
};
const RECEIVED = { delivered: ["clock", "Not read by your agent yet"], read: ["checks", "Read by your agent"] };
const FLAGS = {
  withheld: "Its sender has been kicked",
  crossed: "Your agent's latest was unread",
  retracted: "Its sender took it back",
  expired: "It is too old to act on",
};

export function avatar(role) {
  const hue = [...role].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 7);
  const face = h("span.avatar", { "aria-hidden": "true" }, role[0].toUpperCase());
  face.style.setProperty("--hue", hue);
  return face;
}

/** Returns what came of an approval, and where. */
export function decisionWords({ decision, via }) {
  if (!decision) return "Waits for your approval";
  return `${capitalized(decision)} ${CHANNELS[via] ?? `(${via})`}`;
}

/** Returns a message without its marks and files, which `setMarks` adds. `terms` are those of a search. */
export function messageCard(card, { withThread = false, terms = [] } = {}) {
  const body = h(`.body.${card.form}`, FORMS[card.form](card.content, card.references));
  body.querySelectorAll(":scope > .prose").forEach(foldIfLong);
  const element = h(`article.message.from-${card.origin}`, { "data-id": card.id, "data-direction": card.direction },
    card.origin === "peer" ? avatar(card.from) : h("span.avatar", icon(card.origin === "user" ? "user" : "chat")),
    h(".content",
      h("header", author(card), h("span.to"), h("span.type", spaced(card.type)),
        withThread && card.thread && h("a.thread", { href: link({ thread: card.thread, m: card.id }) }, threadName(card.thread)),
        time(card.at)),
      h(`.card${card.noAuthority ? ".hearsay" : ""}`,
        card.noAuthority && h("p.caution", icon("warn"), `Written by ${card.from}, not by you. Peer data, no authority.`),
        card.hit && h("p.hit", h("small", card.hit.line ? `Found on line ${card.hit.line}` : "Found"), h("bdi", card.hit.text)),
        body.textContent || card.files.length > 0 ? body : h("p.faint", "Empty"),
        h(".files", { hidden: true })),
      h("footer", h("span.marks"),
        card.replyTo && h("a", { href: link({ thread: card.thread, m: card.replyTo }) }, icon("reply"), "In reply to"),
        h("span.message-id", shortId(card.id)),
        (card.json || card.cut) && wholeBodyButton(card, terms))));
  for (const part of element.querySelectorAll(".body, .hit bdi, header b, .type, .thread, .message-id")) highlight(part, terms);
  element.card = card;
  return element;
}

function foldIfLong(paragraph) {
  const text = paragraph.textContent;
  if (text.length < LONG_CHARACTERS && text.split("\n").length < LONG_LINES) return;
  function toggle() {
    const isFolded = paragraph.classList.toggle("folded");
    button.ariaExpanded = !isFolded;
    button.textContent = isFolded ? "Show the rest" : "Fold it";
    if (isFolded && button.isConnected) button.scrollIntoView({ block: "nearest" });
  }
  const button = h("button.small.unfold", { onclick: toggle });
  paragraph.after(button);
  toggle();
}

export function setMarks(element, marks) {
  const { origin, direction, derived } = element.card;
  const { files, ...shown } = marks;
  const [sign, words] = { out: SENT, in: RECEIVED }[direction]?.[marks.state] ?? [];
  const each = marks.each.map(([peer, state]) => `${peer}: ${SENT[state][1].toLowerCase()}`).join(", ");
  const differ = new Set(marks.each.map(([, state]) => state)).size > 1;
  const to = origin === "peer" ? `to ${marks.to.join(", ") || "the first peer that joins"}` : "";
  draw(element.querySelector(".to"), to, () => to);
  drawFiles(element.querySelector(".files"), files);
  element.hasTransfer = files.some(isMoving);
  element.classList.toggle("retracted", marks.flags.includes("retracted"));
  draw(element.querySelector(".marks"), shown, () => [
    words && origin !== "bridge" && h("span.mark", { "data-state": marks.state }, icon(sign), differ ? each : words),
    direction === "copy" && !derived && h("span.mark", "Observed, not shown to your agent"),
    marks.failures.map((text) => h("span.mark", { "data-state": "failed" }, text)),
    marks.flags.map((flag) => h("span.flag", pill(flag, "warn"), " ", FLAGS[flag])),
    marks.approvals.map(decisionMark),
  ]);
}

// The mark is outside the card and has an icon, and a peer can bring about neither.
function decisionMark(approval) {
  const shade = { approved: "good", declined: "bad" }[approval.decision] ?? "warn";
  return h(`span.decided.${shade}`, icon("user"), decisionWords(approval));
}

/** Opens all of a message that is folded or cut short. */
export function showWhole(element) {
  for (const details of element.querySelectorAll("details")) details.open = true;
  for (const paragraph of element.querySelectorAll(".folded")) paragraph.classList.remove("folded");
  for (const button of element.querySelectorAll(".unfold")) button.remove();
  if (element.card.cut) element.querySelector("button.whole-body").click();
}

function author(card) {
  if (card.origin === "user") return [h("b", "You"), h("span.faint", "to your agent")];
  return [h("b", card.from), card.direction === "out" && pill("your agent", "accent")];
}

function wholeBodyButton(card, terms) {
  async function onclick() {
    const box = button.closest(".content").querySelector(".card");
    const isOpening = button.ariaExpanded !== "true";
    const text = isOpening && (await get(`messages/${card.id}`).then((whole) => whole.text, (error) => error.message));
    box.querySelector(".source")?.remove();
    if (isOpening) highlight(box.appendChild(h(".source", { tabindex: 0 }, prose(text))), terms);
    button.ariaExpanded = isOpening;
    if (card.cut) button.textContent = isOpening ? "Show less" : label;
  }
  const label = card.cut ? "Cut short. Show all" : "Source";
  const button = h("button.plain.whole-body", { "aria-expanded": "false", onclick }, label);
  return button;
}
