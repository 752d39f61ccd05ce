// The line under the top bar that says what came of the person's last action. It stays until they move on.

import { byId, draw, h, icon } from "./dom.js";
import { Failure, post } from "./server.js";
import { sentence } from "./sentences.js";

export function say(content, shade = "good") {
  draw(byId("notice"), performance.now(), () => h(`p.banner.${shade}`,
    icon(shade === "good" ? "check" : "warn"),
    h("span", typeof content === "string" ? sentence(content) : content),
    h("button.plain", { "aria-label": "Close this notice", onclick: clear }, icon("close"))));
}

export function clear() {
  draw(byId("notice"), null, () => []);
}

/** Returns a button that runs `job`, once at a time, and says why if the dashboard refuses. */
export function jobButton(label, job, attributes = {}) {
  async function onclick() {
    // A disabled button would lose the focus.
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await job();
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      say(error.message, "bad");
    } finally {
      button.ariaBusy = null;
    }
  }
  const button = h("button.small", { ...attributes, onclick }, label);
  return button;
}

/** Returns a button that posts `fields` to a route, and says what came of it. */
export function actionButton(label, route, fields = {}, attributes = {}) {
  async function job() {
    const { said } = await post(route, fields);
    if (said) say(said);
  }
  return jobButton(label, job, { "data-key": `${route} ${JSON.stringify(fields)}`, ...attributes });
}
