// The only way in which the page makes elements. A string child is always text, and the CSP forbids parsing HTML.

export const byId = (id) => document.getElementById(id);

/** `h("p.hint", {title: "…"}, "text", child, [more])`. Children that are false, null or empty are left out. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(key, value);
  }
  element.append(...present(rest));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Redraws only when `data` has changed, and keeps the focus and the open `details` by their `data-key`. */
export function draw(parent, data, children) {
  const signature = JSON.stringify(data);
  if (parent.signature === signature) return;
  parent.signature = signature;
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  const opened = new Set([...parent.querySelectorAll("[open] > summary[data-key]")].map((one) => one.dataset.key));
  parent.replaceChildren(...present([children()]));
  const keyed = [...parent.querySelectorAll("[data-key]")];
  for (const summary of keyed.filter((one) => opened.has(one.dataset.key))) summary.parentElement.open = true;
  if (focused) keyed.find((one) => one.dataset.key === focused)?.focus({ preventScroll: true });
}

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(make("use")).setAttribute("href", `#i-${name}`);
  return svg;
}

export const moreButton = (label, onclick, key = "") => h("button.more", { "data-key": `more ${key}`, onclick }, label);

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const threadName = (name) => (name ? `#${name}` : "No thread");
export const link = (route) => `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value != null))}`;

const CLOCK = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export function time(ms) {
  const moment = new Date(ms);
  const day = moment.toDateString() === new Date().toDateString() ? "" : `${DAY.format(moment)}, `;
  return h("time", { datetime: moment.toISOString(), title: moment.toString() }, day + CLOCK.format(moment));
}

export function ago(ms) {
  const minutes = Math.floor((Date.now() - ms) / 60000);
  if (minutes < 1) return "just now";
  if (minutes < 120) return `${minutes} min ago`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

/** Wraps an async job so that calls made while it runs cause one more run, and no more. */
export function oneAtATime(job) {
  let running = null;
  let again = false;
  async function loop() {
    try {
      do {
        again = false;
        await job();
      } while (again);
    } finally {
      running = null;
    }
  }
  return () => {
    again = true;
    return (running ??= loop());
  };
}
