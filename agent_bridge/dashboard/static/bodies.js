// Each form of body, drawn for what it is.

import { count, h, link, number } from "./dom.js";
import { spaced, withLinks } from "./sentences.js";

const TONES = new Map(Object.entries({
  pass: "good", verified: "good", agreed: "good", complete: "good", ok: "good", idle: "good", online: "good",
  fail: "bad", open: "bad", "retest failed": "bad", reopened: "bad", blocker: "bad", critical: "bad",
  urgent: "bad", silent: "bad", "cannot receive": "bad", "cut off": "bad", stale: "warn", "not listening": "warn",
  blocked: "warn", "awaiting retest": "warn", "scenario passed": "warn", proposed: "warn", major: "warn", high: "warn",
  done: "good", busy: "accent", running: "accent", failed: "bad", timeout: "bad", interrupted: "warn", "held up": "warn",
  broken: "bad", dead: "bad", "crash loop": "bad", suspended: "warn", restarting: "warn",
}));

/** A peer's word only ever picks one of our own classes. */
export const tone = (word) => TONES.get(word.toLowerCase()) ?? "dim";
export const pill = (word, shade) => word && h(`span.pill.${shade ?? tone(word)}`, word);
export const tag = (id) => id && h("span.id", id);
export const prose = (text) => text && h("p.prose", { dir: "auto" }, text);

export function fields(pairs) {
  const rows = pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name || "value"), h("dd", value)]);
  return rows.length > 0 && h("dl.fields", rows);
}

export function tally(counts) {
  const parts = Object.entries(counts).filter(([status, n]) => n || status === "pass" || status === "fail");
  const bar = parts.filter(([, n]) => n).map(([status, n]) => {
    const part = h(`span.${tone(status)}`);
    part.style.flexGrow = n;
    return part;
  });
  return h(".tally",
    h(".counts", parts.map(([status, n]) => h(`span.${n ? tone(status) : "dim"}`, h("b", number(n)), ` ${status}`))),
    h(".bar", { "aria-hidden": "true" }, bar));
}

export function table(headings, rows) {
  const cell = (content, column) => h("td", { "data-label": headings[column] }, content);
  return rows.length > 0 && h("table",
    h("thead", h("tr", headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", rows.map((row) => h("tr", row.map(cell)))));
}

// An extra field shows even when it is empty, since its name may be all that the sender wrote.
const other = (pairs) => fields(pairs.map(([name, value]) => [name, value || "–"]));
const headline = (...parts) => h("p.headline", parts.map((part) => part && [part, " "]));
const ranOn = ({ platform, build, client }) => fields([["Platform", platform], ["Build", build], ["Client", client]]);

const bug = (row) => [
  headline(tag(row.id), h("b", row.title), pill(row.severity), row.is_own && pill("in its own code")),
  (row.expected || row.got) && h(".versus",
    h(".good", h("small", "Expected"), prose(row.expected || "–")),
    h(".bad", h("small", "Got"), prose(row.got || "–"))),
  fields([["Scenario", row.scenario], ["Request", row.request_id], ...row.other]),
];

export const FORMS = {
  words: (body, references) => [prose(body.text && withLinks(body.text, references)), other(body.other)],
  task(body, references) {
    const { task, title, state, ...rest } = Object.fromEntries(body.other);
    const route = Object.entries(references).find(([id]) => id === task)?.[1].route;
    const name = h("b", route ? h("a.reference", { href: link(route) }, title) : title);
    const linked = Object.entries(rest).map(([key, value]) => [key, value && withLinks(value, references)]);
    return [headline(tag(task), name, pill(state && spaced(state))), other(linked)];
  },
  scenarios: (body) => [
    table(["ID", "Scenario", "Expected"], body.rows.map((row) => [
      tag(row.id),
      [h("b", row.title), row.steps.length > 0 && h("ol.steps", row.steps.map((step) => h("li", step))), other(row.other)],
      row.expected,
    ])),
    other(body.other),
  ],
  progress(body) {
    const rows = body.rows.map((row) => h("li", tag(row.scenario), pill(row.status),
      h("span", [row.title, row.note].filter(Boolean).join(": "), ranOn(row), other(row.other))));
    const list = h("ul.results", rows);
    return [
      rows.length > 0 && tally(body.counts),
      rows.length > 12 ? h("details", h("summary", count(rows.length, "result")), list) : list,
      body.verified.length > 0 && headline(h("b", "Says fixed"), ...body.verified.map(tag)),
      body.reopened.length > 0 && headline(h("b", "Reopens"), ...body.reopened.map(tag)),
      ranOn(body),
      other(body.other),
    ];
  },
  bug: (body) => [body.rows.map(bug), other(body.other)],
  proposal: (body) => [headline(tag(body.id), h("b", body.title)), prose(body.text), other(body.other)],
  fix: (body) => [
    body.bugs.length > 0 && headline(h("b", "Fixes"), ...body.bugs.map(tag)),
    prose(body.summary),
    fields([["Build", body.build], ["Retest", body.retest.join(", ")], ...body.other]),
  ],
  data: (body) => [(body.id || body.need) && headline(tag(body.id), h("span", body.need)), other(body.values)],
  final: (body) => [
    prose(body.summary),
    body.open.length > 0 && [h("small", "Still open"), h("ul.steps", body.open.map((item) => h("li", item)))],
    other(body.other),
  ],
};
