// What is wrong, and how to mend it: in a banner, and in the pill in the top bar.

import { byId, draw, h } from "./dom.js";
import { sentence } from "./sentences.js";

const DEMO = "This is a demo. Both agents are scripted, and their folders are deleted when it ends.";
const OPEN_AGAIN = "`agent-bridge dashboard --open`";
const BREAKS = {
  down: ["Disconnected", "The dashboard has stopped, so this page is out of date. It reconnects by itself after `agent-bridge dashboard`."],
  refused: ["Disconnected", `This page's link no longer works. For the current one, run ${OPEN_AGAIN}.`],
  replaced: ["Paused", "The dashboard is open in several newer tabs, so this one is no longer kept up to date."],
};
const ENDINGS = {
  closed: ["Closed", "The bridge is closed."],
  left: ["Left", "This peer has left the bridge."],
  kicked: ["Removed", "The host removed this peer from the bridge."],
};

export function show(state, broken, reconnect) {
  const { shade, label, banners } = broken ? ofBreak(broken, state) : ofState(state);
  if (state?.demo && !broken) banners.unshift({ shade: "accent", text: DEMO });
  byId("link").dataset.state = shade;
  draw(byId("link"), label, () => h("span", label));
  draw(byId("banners"), banners, () => banners.map((banner) =>
    h(`p.banner.${banner.shade}`, h("span", sentence(banner.text)), banner.action && h("button.small", { onclick: reconnect }, banner.action))));
}

function ofBreak(reason, state) {
  const [label, text] = BREAKS[reason];
  const isDemoOver = state?.demo && reason === "down";
  const banner = { shade: "bad", text: isDemoOver ? "The demo has stopped." : text, action: reason === "replaced" && "Use this tab" };
  return { shade: "bad", label, banners: [banner] };
}

function ofState(state) {
  if (state.ended) {
    const [label, ending] = ENDINGS[state.ended];
    const text = state.demo ? ending : `${ending} Its history stays here, and \`agent-bridge report\` writes it up.`;
    return { shade: "dim", label, banners: [{ shade: "dim", text }] };
  }
  const banners = state.problem ? [{ shade: "bad", text: state.problem }] : [];
  if (state.relay === "connected") return { shade: "good", label: "Live", banners };
  if (state.relay === "connecting") return { shade: "dim", label: "Connecting", banners };
  const text = `${state.outage} Mail is kept until then.`.replace(/: (agent-bridge up) \(.*?\)\. /, ": `$1`. ");
  return { shade: "warn", label: "Relay unreachable", banners: [{ shade: "warn", text }, ...banners] };
}
