// The form in which the person gives a standing permission.

import { field, input, openForm, peerOptions, select } from "./dialog.js";
import { h } from "./dom.js";

const KINDS = [
  ["code", "Changing code in this project"],
  ["test-data", "Creating and sharing test data"],
  ["folder", "Sending files from a folder"],
];
const TERMS = [
  ["", "Until the cycle ends, and a day at most"],
  ["30m", "For 30 minutes"],
  ["2h", "For 2 hours"],
  ["8h", "For 8 hours"],
  ["1d", "For a day"],
  ["7d", "For 7 days"],
];

/** `suggested` may have a `peer`, a `kind` and a `folder`. `submit` gets the fields of the route `grant`. */
export function openGrantForm(state, { title, subject, confirm, suggested = {}, submit }) {
  const others = state.peers.filter((peer) => peer.id !== state.me);
  const peer = select("peer", [["", "Choose…"], ...peerOptions(others)], suggested.peer);
  const kind = select("kind", [["", "Choose…"], ...KINDS], suggested.kind);
  const folder = input("folder", { value: suggested.folder, required: true });
  const folderField = field("Folder", folder, "All that is in it, subfolders too. A relative path starts at the project.");
  function showFolder() {
    folder.disabled = kind.value !== "folder";
    folderField.hidden = folder.disabled;
  }
  peer.required = true;
  kind.required = true;
  kind.addEventListener("change", showFolder);
  showFolder();
  openForm({
    title,
    confirm,
    submit,
    content: [
      subject && h("p", h("b", { dir: "auto" }, subject)),
      h("p", "A request of this kind for this peer is then approved at once, and recorded. So is any that is waiting now. No grant covers a secret, and you can revoke it under Decisions."),
      field("Peer", peer),
      field("Allows", kind),
      folderField,
      field("How long", select("for", TERMS)),
    ],
  });
}
