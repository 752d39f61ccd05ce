// The Decisions view: the grants that stand, and every approval that has been decided.

import { pill, prose, tag } from "./bodies.js";
import { decisionWords } from "./cards.js";
import { count, draw, h, icon, link, moreButton, time } from "./dom.js";
import { openGrantForm } from "./grant-form.js";
import { actionButton } from "./notice.js";
import { shortId } from "./sentences.js";
import { get, post } from "./server.js";

export const title = "Decisions";
export const sign = "shield";

const PAGE = 50;

export function mount(page, _route, host) {
  let limit = PAGE;
  function showMore() {
    limit += PAGE;
    host.refresh();
  }
  const search = h("input", { type: "search", placeholder: "Search decisions", "aria-label": "Search decisions", oninput: host.refresh });
  const grantsBox = h("section.grants");
  const historyBox = h(".decisions");
  page.append(h(".sheet", grantsBox,
    h("section", h(".section-head", h("h3", "History"), h("label.search", icon("search"), search)), historyBox)));
  return async () => {
    const q = search.value.trim();
    const { total, decisions, grants } = await get("decisions", { q, limit });
    draw(grantsBox, [grants, host.state().ended], () => grantList(grants, host));
    draw(historyBox, [total, decisions, Boolean(q)], () => [
      decisions.map(decision),
      total === 0 && h("p.card.faint", q ? "No decision has all these words." : "Nothing has been decided yet."),
      total > decisions.length && moreButton("Show more", showMore),
    ]);
  };
}

function grantList(grants, host) {
  const active = grants.filter((one) => !one.ended);
  const ended = grants.filter((one) => one.ended);
  const onclick = () => openGrantForm(host.state(), { title: "New grant", confirm: "Grant", submit: (fields) => post("grant", fields) });
  return [
    h(".section-head", h("h3", "Grants"), !host.state().ended && h("button.small", { "data-key": "new", onclick }, "New grant…")),
    active.map(grant),
    active.length === 0 && h("p.card.faint", "None stands. A grant is your yes in advance, to one kind of action for one peer."),
    ended.length > 0 && h("details", h("summary", { "data-key": "ended" }, count(ended.length, "ended grant")), ended.map(grant)),
  ];
}

function grant(one) {
  return h(`.card.grant${one.ended ? ".ended" : ""}`, { "data-id": one.id },
    icon("shield"),
    h("div", h("p", one.text),
      h("p.labels", tag(one.id), h("small", "Given ", time(one.created_at)),
        one.ended ? pill(one.ended, "dim") : h("small", one.ends_with_cycle ? "Ends by " : "Ends ", time(one.expires_at)))),
    !one.ended && actionButton("Revoke", "revoke", { id: one.id }));
}

function decision(one) {
  return h("article.card.decision", { "data-id": one.id },
    h("p.labels", pill(decisionWords(one), one.decision === "approved" ? "good" : "bad"), tag(one.grant), time(one.at)),
    h("h4", { dir: "auto" }, one.title),
    prose(one.details),
    one.covers && h("p.faint", one.covers),
    one.reason && h("p.faint.prose", `Because: ${one.reason}`),
    h("p.labels", tag(shortId(one.id)),
      one.route && h("a.reference", { href: link(one.route), "data-key": one.id }, one.asker ? `The message from ${one.asker}` : "The message that asked")));
}
