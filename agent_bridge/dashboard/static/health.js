// The Health view: whether anything is checking the bridge, what has been found, and how each peer is doing.

import { pill, table } from "./bodies.js";
import { ago, draw, h, icon, number, time } from "./dom.js";
import { actionButton } from "./notice.js";
import { presenceLine } from "./peers.js";
import { capitalized, sentence, spaced, withLinks } from "./sentences.js";

export const title = "Health";
export const sign = "pulse";

const COORDINATORS = {
  offline: "The coordinator was stopped. Start it with `agent-bridge coordinator start`.",
  silent: "The coordinator has gone silent. Where it lives, run `agent-bridge coordinator start`.",
  unknown: "There is no telling whether the coordinator is at work.",
};
const NO_COORDINATOR = "This bridge has no coordinator to keep watch. Start one with `agent-bridge coordinator start`.";

export function mount(page, _route, host) {
  return () => {
    const state = host.state();
    const { at, peers } = state.health;
    const findings = state.health.findings.map((one) => ({ ...one, since: one.since && ago(one.since) }));
    const verdict = verdictOf(state, host.isConnected());
    draw(page, [verdict, at, findings, peers, state.ended], () => h(".sheet.health",
      h(`.card.verdict.${verdict.shade}`,
        icon(verdict.shade === "good" ? "check" : "warn"),
        h("div", h("h3", verdict.headline), h("p", sentence(verdict.detail)), at && h("p.faint", "The coordinator last reported at ", time(at), ".")),
        !state.ended && actionButton("Check now", "check")),
      findings.length > 0 && h("section", h("h3", "Findings"), findings.map(finding)),
      peers.length > 0 && h("section", h("h3", "Peers"), h(".card", table(["Peer", "State", "Presence", "Open tasks"], peers.map(peerRow))))));
  };
}

function verdictOf(state, isConnected) {
  const reason = whyUnchecked(state, isConnected);
  if (reason) return { shade: "warn", headline: "Not being checked", detail: reason };
  const detail = "The coordinator is routing tasks and watching the peers.";
  const { findings } = state.health;
  if (findings.some((one) => one.alert)) return { shade: "bad", headline: "Something is wrong", detail };
  return { shade: "good", headline: findings.length > 0 ? "No alert" : "All is well", detail };
}

function whyUnchecked({ ended, health }, isConnected) {
  if (!isConnected) return "This page is no longer kept up to date, so what it shows may have changed.";
  if (ended) return "This peer is no longer in a bridge.";
  if (!health.isFresh) return "Without the relay, there is no telling how the other peers or a coordinator are doing.";
  if (health.coordinator === "online") return null;
  return COORDINATORS[health.coordinator] ?? NO_COORDINATOR;
}

function finding({ key, alert, dismissed, condition, since, text, references }) {
  return h(".card.finding",
    h(".section-head",
      h("p.labels", pill(alert ? "alert" : "info", alert ? "bad" : "dim"), h("b", capitalized(spaced(condition))),
        dismissed && pill("dismissed", "dim"), since && h("small", `began ${since}`)),
      alert && !dismissed && actionButton("Dismiss", "dismiss", { key })),
    h("p.prose", withLinks(text, references)));
}

const peerRow = (peer) => [h("b", peer.role), pill(spaced(peer.state)), presenceLine(peer.presence, peer.words), number(peer.open_tasks)];
