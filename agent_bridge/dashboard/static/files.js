// Attachments: a preview or a player, a download, or how far the transfer has got.

import { pill } from "./bodies.js";
import { draw, h, icon } from "./dom.js";
import { actionButton } from "./notice.js";

/** Draws each file by itself, so that one's progress does not restart another's video. */
export function drawFiles(box, files) {
  box.hidden = files.length === 0;
  files.forEach((file, n) => {
    const slot = box.children[n] ?? box.appendChild(h(".attachment", h(".media"), h(".transfer")));
    const { progress, ...still } = file;
    draw(slot.firstChild, still, () => attachment(file));
    draw(slot.lastChild, progress, () => progress && transfer(file.name, progress));
  });
  return box;
}

export const isMoving = (file) => Boolean(file.progress) || file.arriving;

function attachment({ name, size, url, image, video, executable, absence, request }) {
  const caution = executable && pill("a program: never run it", "bad");
  if (!url) {
    const fetch = request && actionButton("Download", "fetch", request, { "aria-label": `Download ${name}` });
    return h("span.file", icon("clock"), h("bdi", name), h("small", [size, absence].filter(Boolean).join(", ")), caution, fetch);
  }
  return [
    image && preview(name, url),
    video && player(name, url),
    h("a.file", { href: `${url}&download`, download: "" }, icon("file"), h("bdi", name), h("small", size), caution),
  ];
}

function preview(name, url) {
  const element = h("a.preview", { href: url, target: "_blank", rel: "noopener" },
    h("img", { src: url, alt: `Preview of ${name}`, loading: "lazy", onerror: () => element.remove() }));
  return element;
}

function player(name, url) {
  const onerror = () => element.replaceWith(h("p.faint", "This browser cannot play it."));
  const element = h("video.preview", { src: url, controls: true, preload: "metadata", "aria-label": name, onerror });
  return element;
}

function transfer(name, { done, size, words }) {
  return [h("progress", { value: done, max: size, "aria-label": `Transfer of ${name}` }), h("small", words)];
}
