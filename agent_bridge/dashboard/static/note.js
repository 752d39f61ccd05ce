// The note box. What is typed stays in it until the journal has it.

import { byId } from "./dom.js";
import { post } from "./server.js";

const [form, box, send, hint] = ["composer", "note", "send", "hint"].map(byId);
let key = crypto.randomUUID();
let sending = false;
let problem = "";
let standing = "";

export function start(currentThread, onSent) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const text = box.value;
    if (sending || !text.trim()) return;
    sending = true;
    try {
      await post("note", { text: text.toWellFormed?.() ?? text, thread: currentThread() || null, key });
      box.value = box.value.startsWith(text) ? box.value.slice(text.length) : box.value;
      [key, problem] = [crypto.randomUUID(), ""];
      onSent();
    } catch (error) {
      problem = `Not sent. ${error.message}`;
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
    redraw();
  });
}

export function show({ ended, listening }) {
  box.disabled = send.disabled = Boolean(ended);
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
