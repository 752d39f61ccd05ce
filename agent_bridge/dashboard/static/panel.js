// The right-hand panel: where the cycle stands, and what it has cost.

import { pill, tag, tally } from "./bodies.js";
import { byId, draw, h, link, number, threadName } from "./dom.js";

let shownThread;

/** Takes away another thread's figures, which would be taken for this one's. */
export function showSummaryPending(thread) {
  if (thread === shownThread) return;
  draw(byId("summary"), null, () => [h("h2", "Scenarios"), h("p.faint", "Not loaded yet.")]);
  draw(byId("spent"), null, () => []);
}

export function showSummary(thread, summary) {
  shownThread = thread;
  const rows = (items, total) => [
    h("ul.rows", items.map((item, n) => h("li",
      h("a", { href: link({ thread, m: item.message }), "data-key": `${item.message} ${n}` },
        tag(item.id), h("span.grow", item.title), pill(item.status)),
      item.detail && h("p.faint", item.detail)))),
    total > items.length && h("p.faint", `And ${number(total - items.length)} more, under `, h("a.reference", { href: link({ view: "cycle" }) }, "Cycle"), "."),
  ];
  const { scenarios, scenarioCount, bugs, bugCount, known, verified, beforeFix, proposals, spent, spentInAll } = summary;
  draw(byId("summary"), [thread, scenarios, bugs, summary.counts, bugCount, known, verified, beforeFix, proposals, summary.withheld], () => [
    h("h2", "Scenarios", h("span", thread === undefined ? "This cycle" : thread && threadName(thread))),
    scenarioCount ? [tally(summary.counts), rows(scenarios, scenarioCount)] : h("p.faint", "None yet."),
    summary.withheld.map((words) => h("p.hint.bad", `${words}.`)),
    beforeFix > 0 && h("p.faint", `${number(beforeFix)} of the passes not run by everyone since the last fix.`),
    h("h2", "Bugs", known > 0 && h("span", `${number(verified)} of ${number(known)} verified`)),
    bugCount ? rows(bugs, bugCount) : h("p.faint", "None reported."),
    proposals.length > 0 && [h("h2", "Agreements"), rows(proposals, summary.proposalCount)],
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
