// Forms and confirmations. Each is a modal dialog, so that no update of the page takes away what is being typed.

import { h } from "./dom.js";
import { say } from "./notice.js";
import { sentence } from "./sentences.js";
import { Failure } from "./server.js";

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));
export const input = (name, attributes = {}) => h("input", { name, autocomplete: "off", ...attributes });

/** `options` are pairs of a value and its words. */
export function select(name, options, chosen) {
  return h("select", { name }, options.map(([value, words]) => h("option", { value, selected: value === chosen }, words)));
}

/** Returns the peers that can have a task or a grant, as options. The id tells apart two that have one role. */
export function peerOptions(peers) {
  const present = peers.filter((peer) => !peer.coordinator && !["left", "kicked"].includes(peer.presence));
  const isShared = (role) => present.filter((peer) => peer.role === role).length > 1;
  return present.map((peer) => [peer.id, isShared(peer.role) ? `${peer.role} (${peer.id})` : peer.role]);
}

export function openDialog(title, content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeButton(label, attributes = {}) {
  return h("button", { type: "button", ...attributes, onclick: ({ target }) => target.closest("dialog").close() }, label);
}

/** `submit` gets the form's values, and may return `{said, references}`. If the dashboard refuses, the form stays and says why. */
export function openForm({ title, content, confirm, dismiss = "Cancel", isDestructive = false, submit }) {
  const problem = h("p.hint.bad", { role: "alert" });
  const button = h(isDestructive ? "button.danger" : "button.primary", confirm);
  async function onsubmit(event) {
    event.preventDefault();
    button.disabled = true;
    try {
      const values = [...new FormData(event.target)].map(([name, value]) => [name, value.toWellFormed()]);
      const result = await submit(Object.fromEntries(values));
      dialog.close();
      if (result?.said) say(sentence(result.said, result.references));
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      problem.textContent = error.message;
    } finally {
      button.disabled = false;
    }
  }
  const buttons = h(".buttons", closeButton(dismiss), button);
  const dialog = openDialog(title, h("form", { onsubmit }, content, problem, buttons));
}
