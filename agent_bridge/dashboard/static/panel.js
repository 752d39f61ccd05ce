// The right-hand panel: where the cycle stands, who is there, and what it has cost.

import { pill, tag, tally } from "./bodies.js";
import { avatar } from "./cards.js";
import { ago, byId, draw, h, link, number, threadName } from "./dom.js";

const told = (peer) => peer.words[0].toUpperCase() + peer.words.slice(1);
const seen = (peer) => `${told(peer)}${peer.since ? `, seen ${ago(peer.since)}` : ""}`;
const STATES = {
  listening: ["good", told],
  working: ["accent", told],
  waiting_for_user: ["warn", told],
  failing: ["bad", told],
  paused: ["warn", told],
  no_agent: ["warn", told],
  offline: ["warn", seen],
  unknown: ["dim", seen],
  closed: ["dim", () => "The bridge is closed"],
  left: ["dim", () => "Left"],
  kicked: ["dim", () => "Kicked"],
};

export function showSummary(thread, summary) {
  const rows = (items, total) => [
    h("ul.rows", items.map((item, n) => h("li",
      h("a", { href: link({ thread, m: item.message }), "data-key": `${item.message} ${n}` },
        tag(item.id), h("span.grow", item.title), pill(item.status)),
      item.detail && h("p.faint", item.detail)))),
    total > items.length && h("p.faint", `And ${number(total - items.length)} more, which the report lists.`),
  ];
  const { scenarios, scenarioCount, bugs, bugCount, known, verified, beforeFix, proposals, spent, spentInAll } = summary;
  draw(byId("summary"), [thread, scenarios, bugs, summary.counts, bugCount, known, verified, beforeFix, proposals], () => [
    h("h2", "Scenarios", h("span", thread === undefined ? "This cycle" : thread && threadName(thread))),
    scenarioCount ? [tally(summary.counts), rows(scenarios, scenarioCount)] : h("p.faint", "None yet."),
    beforeFix > 0 && h("p.faint", `${number(beforeFix)} of the passes not run by everyone since the last fix.`),
    h("h2", "Bugs", known > 0 && h("span", `${number(verified)} of ${number(known)} verified`)),
    bugCount ? rows(bugs, bugCount) : h("p.faint", "None reported."),
    proposals.length > 0 && [h("h2", "Agreements"), rows(proposals, proposals.length)],
  ]);
  const figures = { wakes: "Wakes", read: "Characters read", written: "Characters written" };
  draw(byId("spent"), [thread, spent, spentInAll], () => [
    h("h2", "Spent by your agent"),
    h("table.figures",
      h("tr", h("td"), thread !== undefined && h("th", { scope: "col" }, "Thread"), h("th", { scope: "col" }, "All")),
      Object.entries(figures).map(([key, name]) =>
        h("tr", h("th", { scope: "row" }, name), thread !== undefined && h("td", number(spent[key])), h("td", number(spentInAll[key]))))),
  ]);
}

export function showPeers(state) {
  const peers = state.peers.map((peer) => ({ ...peer, since: null, words: STATES[peer.presence][1](peer) }));
  draw(byId("peers"), peers, () => [
    h("h2", "Peers"),
    h("ul.peers", peers.map((peer) => h("li", { "data-state": peer.presence },
      avatar(peer.role),
      h("div",
        h("p", h("b", peer.role), " ", peer.name !== peer.role && [h("q", h("bdi", peer.name)), " "],
          peer.id === state.me && [pill("your agent", "accent"), " "],
          [peer.host && "host", ...peer.tags].filter(Boolean).map((word) => [pill(word, "dim"), " "])),
        h(`p.state.${STATES[peer.presence][0]}`, peer.words)),
      h("p.fingerprint", { title: "Its fingerprint. Compare it over another channel." }, peer.fingerprint)))),
  ]);
}
