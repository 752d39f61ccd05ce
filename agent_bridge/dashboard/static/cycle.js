// The Cycle view: each scenario's result on each runner, the bugs and agreements, and the report as a download.

import { pill, tag, tally } from "./bodies.js";
import { draw, h, icon, link, moreButton, number } from "./dom.js";
import { jobButton, say } from "./notice.js";
import { get, post } from "./server.js";

export const title = "Cycle";
export const sign = "grid";
export const isWide = true;

const PAGE = 100;
const FORMATS = [["markdown", "Markdown"], ["json", "JSON"], ["junit", "JUnit"]];
// The browser reads a download from its address some time after the click.
const DOWNLOAD_MS = 60000;

export function mount(page, _route, host) {
  let limit = PAGE;
  function showMore() {
    limit += PAGE;
    host.refresh();
  }
  return async () => {
    const { spent, spentInAll, ...cycle } = await get("summary", { limit });
    const rest = (shown, total, key) => total > shown.length && moreButton(`Show more (${number(total - shown.length)})`, showMore, key);
    draw(page, cycle, () => [
      h(".toolbar", cycle.scenarioCount > 0 && tally(cycle.counts), downloads()),
      h(".cycle",
        h("section", h("h3", "Scenarios"),
          cycle.scenarioCount > 0 ? grid(cycle) : h("p.card.faint", "None yet. They appear when an agent sends test scenarios."),
          rest(cycle.scenarios, cycle.scenarioCount, "scenarios"),
          cycle.withheld.map((words) => h("p.hint.bad", `${words}.`)),
          cycle.beforeFix > 0 && h("p.faint", `${number(cycle.beforeFix)} of the passes not run by everyone since the last fix.`)),
        h(".beside",
          h("section.bugs", h("h3", "Bugs", cycle.known > 0 && h("small", `${number(cycle.verified)} of ${number(cycle.known)} verified`)),
            list(cycle.bugs, "None reported."), rest(cycle.bugs, cycle.bugCount, "bugs")),
          h("section.agreements", h("h3", "Agreements"),
            list(cycle.proposals, "None proposed."), rest(cycle.proposals, cycle.proposalCount, "agreements")))),
    ]);
  };
}

const toMessage = (id, key, ...content) => h("a", { href: link({ m: id }), "data-key": `${key} ${id}` }, content);

function grid({ scenarios, runners }) {
  const headings = ["Scenario", "Overall", ...runners];
  return h(".card.grid", h("table",
    h("thead", h("tr", headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", scenarios.map((scenario) => h("tr",
      h("th", { scope: "row" }, toMessage(scenario.definedIn, `defined ${scenario.id}`, tag(scenario.id), " ", h("bdi", scenario.title))),
      h("td", { "data-label": "Overall" }, toMessage(scenario.message, `overall ${scenario.id}`, pill(scenario.status))),
      runners.map((runner) => cell(scenario, runner)))))));
}

function cell(scenario, runner) {
  const runs = scenario.cells.filter((one) => one.runner === runner);
  const result = (run) => toMessage(run.message, `${runner} ${scenario.id}`, pill(run.status),
    run.build && h("small", `build ${run.build}`), run.client && h("small", `client ${run.client}`));
  return h("td", { "data-label": runner }, runs.length > 0 ? runs.map(result) : h("small", "no result"));
}

function list(items, none) {
  if (items.length === 0) return h("p.card.faint", none);
  return h("ul.card.items", items.map((item) => h("li",
    toMessage(item.message, `item ${item.id}`, tag(item.id), " ", h("bdi", item.title)),
    toMessage(item.lastMessage ?? item.message, `status ${item.id}`, pill(item.status)),
    h("small", item.detail ?? (item.reporter && `reported by ${item.reporter}`)))));
}

function downloads() {
  const button = ([format, name]) => jobButton([icon("file"), name], () => download(format), { "data-key": format });
  return h(".buttons", { role: "group", "aria-label": "Download the report" }, h("small", "Report"), FORMATS.map(button));
}

async function download(format) {
  const { name, text } = await post("report", { format });
  const url = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), DOWNLOAD_MS);
  say(`The report is written as ${name}.`);
}
