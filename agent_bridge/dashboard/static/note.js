// The note box. What is typed stays in it until the journal has it, across a reload too.

import { byId } from "./dom.js";
import { post } from "./server.js";

const [form, box, send, hint] = ["composer", "note", "send", "hint"].map(byId);
let key = crypto.randomUUID();
let sending = false;
let problem = "";
let isOutage = false;
let standing = "";

export function start(currentThread, onSent) {
  restoreDraft();
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const text = box.value;
    if (sending || !text.trim()) return;
    sending = true;
    try {
      await post("note", { text: text.toWellFormed?.() ?? text, thread: currentThread() || null, key });
      box.value = box.value.startsWith(text) ? box.value.slice(text.length) : box.value;
      key = crypto.randomUUID();
      problem = "";
      saveDraft();
      onSent();
    } catch (error) {
      problem = `Not sent. ${error.message}`;
      isOutage = error.status === 0;
    }
    sending = false;
    redraw();
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      form.requestSubmit();
    }
  });
  box.addEventListener("input", () => {
    problem = "";
    saveDraft();
    redraw();
  });
}

/** Takes away a complaint about the outage that has just ended. */
export function reconnected() {
  if (isOutage) problem = "";
}

// The key is kept with the text, so that a note whose answer was lost is not written twice after a reload.
function saveDraft() {
  try {
    sessionStorage.draft = JSON.stringify({ text: box.value, key });
  } catch {
    // A browser may forbid storage. The draft then lasts as long as the page.
  }
}

function restoreDraft() {
  try {
    const draft = JSON.parse(sessionStorage.draft);
    box.value = draft.text;
    key = draft.key;
  } catch {
    // There is no draft.
  }
}

export function show({ ended, listening }) {
  box.disabled = Boolean(ended);
  send.disabled = Boolean(ended);
  if (ended) standing = "No more notes can be sent here.";
  else if (listening) standing = "It wakes your agent, and never leaves this machine.";
  else standing = "Your agent is not listening right now. It gets the note when it next does.";
  redraw();
}

function redraw() {
  if (hint.textContent !== (problem || standing)) hint.textContent = problem || standing;
  hint.classList.toggle("bad", Boolean(problem));
  box.rows = Math.min(6, box.value.split("\n").length);
}
