// Who is in the bridge, and what the person can do about it: pause their own agent, and as the host invite and kick.

import { pill } from "./bodies.js";
import { avatar } from "./cards.js";
import { closeButton, field, input, openDialog, openForm, select } from "./dialog.js";
import { ago, byId, draw, h } from "./dom.js";
import { actionButton } from "./notice.js";
import { capitalized, sentence } from "./sentences.js";
import { post } from "./server.js";

const SHADES = { listening: "good", working: "accent", waiting_for_user: "warn", failing: "bad", paused: "warn", no_agent: "warn", offline: "warn" };
const ENDINGS = { closed: "The bridge is closed", left: "Left", kicked: "Kicked" };
const PAUSES = [["", "Until I unpause it"], ["15m", "For 15 minutes"], ["1h", "For an hour"], ["4h", "For 4 hours"]];

export const presenceLine = (presence, words) => h(`p.state.${SHADES[presence] ?? "dim"}`, capitalized(words));

function presenceWords(peer) {
  const isAway = ["offline", "unknown"].includes(peer.presence);
  return ENDINGS[peer.presence] ?? (isAway && peer.since ? `${peer.words}, seen ${ago(peer.since)}` : peer.words);
}

export function showPeers(state) {
  const peers = state.peers.map((peer) => ({ ...peer, since: null, words: presenceWords(peer) }));
  draw(byId("peers"), [peers, state.ended], () => [
    h(".section-head", h("h2", "Peers"),
      state.host && !state.ended && h("button.small", { "data-key": "invite", onclick: invite }, "Invite…")),
    h("ul.peers", peers.map((peer) => row(peer, state))),
    h("p.faint", "Under each peer is its fingerprint. Compare it over another channel."),
  ]);
}

function row(peer, state) {
  return h("li", { "data-state": peer.presence },
    avatar(peer.role),
    h("div",
      h("p", h("b", peer.role), " ", peer.name !== peer.role && [h("q", h("bdi", peer.name)), " "],
        peer.id === state.me && [pill("your agent", "accent"), " "],
        [peer.host && "host", ...peer.tags].filter(Boolean).map((word) => [pill(word, "dim"), " "])),
      presenceLine(peer.presence, peer.words)),
    !state.ended && !ENDINGS[peer.presence] && control(peer, state),
    h("p.fingerprint", peer.fingerprint));
}

function control(peer, state) {
  const key = { "data-key": peer.id };
  if (peer.id !== state.me) {
    return state.host && h("button.small", { ...key, "aria-label": `Kick ${peer.role}…`, onclick: () => kick(peer) }, "Kick…");
  }
  if (peer.presence === "paused") return actionButton("Unpause", "unpause", {}, key);
  return !peer.tags.includes("service") && h("button.small", { ...key, onclick: pause }, "Pause…");
}

function pause() {
  openForm({
    title: "Pause your agent",
    content: [h("p", "Peers' mail is kept, and does not wake it. They see that it is paused."), field("How long", select("for", PAUSES))],
    confirm: "Pause",
    submit: (fields) => post("pause", fields),
  });
}

function kick(peer) {
  openForm({
    title: `Kick ${peer.role}?`,
    content: [
      h("p", "It is put out of the bridge. Its mail that your agent has not read is withheld, test results included. Its grants end, and every open invitation is revoked. To come back, it needs a new one."),
      h("p.fingerprint", peer.fingerprint),
    ],
    confirm: "Kick",
    isDestructive: true,
    submit: () => post("kick", { peer: peer.id }),
  });
}

function invite() {
  openForm({
    title: "Invite a peer",
    content: field("Role", input("role", { placeholder: "mobile" }), "If you leave it empty, the other side chooses."),
    confirm: "Make the invitation",
    submit: async (fields) => showInvitation(await post("invite", fields)),
  });
}

function showInvitation({ said, line, text }) {
  const shown = h("p.source.invitation", line);
  async function copy({ target }) {
    getSelection().selectAllChildren(shown);
    target.textContent = await navigator.clipboard.writeText(shown.textContent).then(() => "Copied", () => "Selected: copy it by hand");
  }
  const copyButton = h("button.primary", { onclick: copy }, "Copy");
  function switchForm({ target }) {
    const isLine = shown.textContent === line;
    shown.textContent = isLine ? text : line;
    target.textContent = isLine ? "Only the line" : "Text for a newcomer";
    copyButton.textContent = "Copy";
  }
  const buttons = h(".buttons", closeButton("Done"), h("button", { onclick: switchForm }, "Text for a newcomer"), copyButton);
  openDialog("The invitation", [h("p", sentence(said)), shown, buttons]);
}
