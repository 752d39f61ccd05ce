// Marks a search's terms in text that is already on the page.

import { h } from "./dom.js";

const escaped = (word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

export function highlight(root, terms) {
  if (terms.length === 0) return;
  const longestFirst = terms.toSorted((a, b) => b.length - a.length);
  const pattern = new RegExp(`(${longestFirst.map((term) => term.split(/\s+/).map(escaped).join("\\s+")).join("|")})`, "iu");
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes) {
    const parts = node.data.split(pattern);
    // One span holds the parts, since in a flex box each would be an item of its own.
    if (parts.length > 1) node.replaceWith(h("span", parts.map((part, n) => (n % 2 ? h("mark", part) : part))));
  }
}
