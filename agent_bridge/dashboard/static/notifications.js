// The browser's notifications. They show outside the page, even on a locked screen, so they hold only our own words.

import { byId, draw, h } from "./dom.js";

const STANDING = {
  granted: "Your browser notifies you when you are needed.",
  denied: "Your browser blocks this page's notifications.",
};
let known = null;

/** Notifies of the needs that the last state did not have. */
export function show(state) {
  const kinds = new Map([
    ...state.approvals.map((approval) => [approval.id, "Approval"]),
    ...state.needs.map((need) => [need.key, need.kind]),
  ]);
  const added = known ? [...kinds].filter(([key]) => !known.has(key)) : [];
  known = kinds;
  if (added.length > 0 && !document.hasFocus()) notify(new Set(added.map(([, kind]) => kind)));
  drawOffer();
}

function notify(kinds) {
  if (window.Notification?.permission !== "granted") return;
  try {
    // With one tag, several open tabs make one notification.
    const options = { body: [...kinds].join(", "), tag: "needs", renotify: true };
    new Notification("agent-bridge needs you", options).addEventListener("click", () => window.focus());
  } catch {
    // Browsers on phones notify only through a service worker.
  }
}

function drawOffer() {
  const permission = window.Notification?.permission;
  const onclick = () => Notification.requestPermission().then(drawOffer);
  draw(byId("notifications"), permission ?? null, () =>
    (permission === "default" ? h("button.small", { onclick }, "Notify me when I am needed") : STANDING[permission]));
}
