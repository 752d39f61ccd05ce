// The Agents view: this project's persistent agents with their runs, and what came of this peer's fan-outs.

import { fields, pill, prose } from "./bodies.js";
import { avatar } from "./cards.js";
import { count, draw, h, moreButton, time } from "./dom.js";
import { sentence, spaced } from "./sentences.js";
import { get } from "./server.js";

export const title = "Agents";
export const sign = "agent";

const FIRST_PAGE = 5;
const PAGE = 20;
const FOLLOW_MS = 400;
const BREAKERS = {
  open: ["breaker open", "Its runs kept failing, so it takes no work for now."],
  half_open: ["breaker half open", "Its runs kept failing. The next one is a trial."],
};

export function mount(page, _route, host) {
  let limit = FIRST_PAGE;
  function showMore() {
    limit += PAGE;
    host.refresh();
  }
  return async () => {
    const listed = await get("agents", { limit });
    draw(page, listed, () => h(".sheet",
      h("section", h("h3", "Persistent agents"),
        listed.agents.map((one) => agent(one, showMore)),
        listed.agents.length === 0 && h("p.card.faint", sentence("This project has none. See `agent-bridge agent --help`."))),
      listed.fanouts.length > 0 && h("section", h("h3", "Fan-outs"),
        listed.fanouts.map(fanout),
        listed.moreFanouts && moreButton("Show earlier fan-outs", showMore))));
  };
}

function agent(one, showMore) {
  const [breaker, explanation] = BREAKERS[one.breaker] ?? [];
  return h("article.card.agent", { "data-name": one.name, "data-state": one.state },
    h("header", avatar(one.name),
      h("div",
        h(".labels", h("h4", one.name), pill(spaced(one.state), breaker && "dim"), pill(breaker, "bad"), one.readOnly && pill("read-only", "dim")),
        h("small", one.runner))),
    prose(one.description),
    explanation && h("p.hint.bad", explanation),
    one.problem && h("p.hint.bad", one.problem),
    one.runs.length > 0 ? h(".runs", one.runs.map(run)) : h("p.faint", "No runs to show."),
    one.moreRuns && moreButton("Show earlier runs", showMore, one.name));
}

function run(one) {
  const whole = h(".whole");
  let timer;
  async function ontoggle({ target }) {
    clearTimeout(timer);
    if (!target.open || !target.isConnected) return;
    const { prompt, output, answer, detail, isRunning } = await get("run", { id: one.id })
      .catch((error) => ({ detail: error.message, isRunning: one.status === "running" }));
    draw(whole, [prompt, output, answer, detail], () =>
      fields([
        ["Prompt", prompt],
        [isRunning ? "Output so far" : "Output", output],
        ["Answer", answer],
        ["Error", one.error && spaced(one.error)],
        ["Detail", detail],
        ["Id", one.id],
      ]));
    clearTimeout(timer);
    if (isRunning) timer = setTimeout(ontoggle, FOLLOW_MS, { target });
  }
  const facts = [
    one.caller && `for ${one.caller}`,
    one.status !== "running" && one.seconds != null && `${one.seconds.toFixed(1)} s`,
    one.tokens != null && count(one.tokens, "token"),
    one.cost != null && `$${one.cost.toFixed(4)}`,
  ];
  return h("details.run", { ontoggle },
    h("summary", { "data-key": one.id }, pill(one.status), h("bdi.grow", one.preview), h("small", facts.filter(Boolean).join(", ")), time(one.at)),
    whole);
}

function fanout(one) {
  const failed = one.answers.filter((answer) => answer.error).length;
  const answers = one.answers.map((answer) => [answer.role, [answer.error && [pill(spaced(answer.error), "bad"), " "], answer.text || "–"]]);
  return h("article.card.fanout",
    h("p.labels", pill(one.ok ? "done" : "failed"), one.merge && h("span.type", `merge: ${one.merge}`), one.tie && pill("a tie", "warn"), time(one.at)),
    fields([
      ["Prompt", one.prompt],
      ["Outcome", one.merged ? h("b", one.merged) : "Nothing was merged."],
      ["Chosen", one.winner],
      ["Votes", one.tally.map(([choice, votes]) => `${choice}: ${count(votes, "vote")}`).join("\n")],
    ]),
    h("details",
      h("summary", { "data-key": `fanout ${one.number}` }, `${count(one.answers.length, "agent")} asked${failed ? `, ${failed} failed` : ""}`),
      fields(answers)));
}
