// The search box in the top bar.

import { byId, link } from "./dom.js";

const TYPING_MS = 200;
const box = byId("search");
let typing;
let isSearching = false;
let placeBefore = "#";

export function show(route) {
  isSearching = Boolean(route.q);
  if (!isSearching) placeBefore = link({ ...route, m: null });
  if (document.activeElement !== box) box.value = route.q ?? "";
}

export const focus = () => box.select();

/** Empties the box, and goes back to what was shown before the search. */
export function clear() {
  clearTimeout(typing);
  box.value = "";
  if (isSearching) location.replace(placeBefore);
}

function search() {
  const q = box.value.trim();
  if (!q) clear();
  // One entry in the browser's history for a search, not one for each letter.
  else if (isSearching) location.replace(link({ q }));
  else location.assign(link({ q }));
}

box.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_MS);
});
