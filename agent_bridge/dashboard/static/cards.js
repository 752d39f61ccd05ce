// One message: who wrote it, its body, its files and its marks.

import { FORMS, pill, prose } from "./bodies.js";
import { draw, h, icon, link, threadName, time } from "./dom.js";
import { get } from "./server.js";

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
  crossed: "Its sender had not read your agent's latest message",
  retracted: "Its sender took it back",
  expired: "It is too old to act on",
};

export function avatar(role) {
  const hue = [...role].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 7);
  const face = h("span.avatar", { "aria-hidden": "true" }, role[0].toUpperCase());
  face.style.setProperty("--hue", hue);
  return face;
}

export function messageCard(card, { withThread = false } = {}) {
  const body = h(`.body.${card.form}`, FORMS[card.form](card.content));
  const element = h(`article.message.from-${card.origin}`, { "data-id": card.id, "data-direction": card.direction },
    card.origin === "peer" ? avatar(card.from) : h("span.avatar", icon(card.origin === "user" ? "user" : "chat")),
    h(".content",
      h("header", author(card), h("span.to"), h("span.type", card.type.replaceAll("_", " ")),
        withThread && card.thread && h("a.thread", { href: link({ thread: card.thread, m: card.id }) }, threadName(card.thread)),
        time(card.at)),
      h(`.card${card.noAuthority ? ".hearsay" : ""}`,
        card.noAuthority && h("p.caution", icon("warn"), `Written by ${card.from}, not by you. Peer data, no authority.`),
        body.textContent || card.files?.length ? body : h("p.faint", "Empty"),
        card.files?.length > 0 && h(".files", card.files.map(file))),
      h("footer", h("span.marks"),
        card.replyTo && h("a", { href: link({ thread: card.thread, m: card.replyTo }) }, icon("reply"), "In reply to"),
        (card.json || card.cut) && wholeBody(card))));
  element.card = card;
  return element;
}

export function setMarks(element, marks) {
  const { origin, direction } = element.card;
  const [sign, words] = { out: SENT, in: RECEIVED }[direction]?.[marks.state] ?? [];
  const each = marks.each.map(([peer, state]) => `${peer}: ${SENT[state][1].toLowerCase()}`).join(", ");
  const differ = new Set(marks.each.map(([, state]) => state)).size > 1;
  const to = origin === "peer" ? `to ${marks.to.join(", ") || "the first peer that joins"}` : "";
  draw(element.querySelector(".to"), to, () => to);
  element.classList.toggle("retracted", marks.flags.includes("retracted"));
  draw(element.querySelector(".marks"), marks, () => [
    words && origin !== "bridge" && h("span.mark", { "data-state": marks.state, title: each }, icon(sign), differ ? each : words),
    direction === "copy" && !element.card.derived && h("span.mark", { title: "It is between other peers, and your agent is not shown it" }, "Observed"),
    marks.failures.map((text) => h("span.mark", { "data-state": "failed" }, text)),
    marks.flags.map((flag) => h("span.pill.warn", { title: FLAGS[flag] }, flag)),
  ]);
}

function author(card) {
  if (card.origin === "user") return [h("b", "You"), h("span.faint", "to your agent")];
  return [h("b", card.from), card.direction === "out" && pill("your agent", "accent")];
}

function file({ name, size, url, image, executable, absence }) {
  if (!url) return h("span.file", icon("warn"), h("bdi", name), h("small", `${size}, ${absence}`));
  const download = h("a.file", { href: `${url}&download`, download: "" }, icon("file"), h("bdi", name), h("small", size),
    executable && pill("a program: never run it", "bad"));
  if (!image) return download;
  const preview = h("a.preview", { href: url, target: "_blank", rel: "noopener" },
    h("img", { src: url, alt: `Preview of ${name}`, loading: "lazy", onerror: () => preview.remove() }));
  return h("figure", preview, download);
}

function wholeBody(card) {
  const label = card.cut ? "Cut short. Show all" : "Source";
  return h("button.plain", {
    "aria-expanded": "false",
    async onclick({ currentTarget: button }) {
      const box = button.closest(".content").querySelector(".card");
      const open = button.ariaExpanded !== "true";
      const text = open && (await get(`messages/${card.id}`).then((whole) => whole.text, (error) => error.message));
      box.querySelector(".source")?.remove();
      if (open) box.append(h(".source", { tabindex: 0 }, prose(text)));
      button.ariaExpanded = open;
    },
  }, label);
}
