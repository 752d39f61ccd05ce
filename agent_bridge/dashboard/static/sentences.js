// The program's own sentences, in which backticks mark a command and an id stands for a task or a message.

import { h, link } from "./dom.js";

const ID = /\b((?:task|msg)_[0-9a-z]{10,20})\b/;

export const spaced = (word) => word.replaceAll("_", " ");
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Returns the parts of a sentence. Each id that `references` has becomes its title, as a link. */
export function sentence(text, references = {}) {
  return text.split("`").map((part, n) => (n % 2 ? h("code", part) : withLinks(part, references)));
}

export function withLinks(text, references) {
  return text.split(ID).map((part) => (Object.hasOwn(references, part) ? reference(part, references[part]) : part));
}

function reference(id, { title, route }) {
  return h("a.reference", { href: link(route), "data-key": `reference ${id}` }, h("bdi", title));
}

/** Returns the start of an id, as the commands print and accept it. */
export const shortId = (id) => id.slice(0, id.indexOf("_") + 11);
