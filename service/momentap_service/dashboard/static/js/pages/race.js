// The first page of `momentap demo`: its racers compared, and the controls of their room.

import { call, get } from "../api.js";
import { alertBox, attempt, button, fill, h } from "../dom.js";
import { poll, refresh } from "../poll.js";
import { filterLink } from "../routes.js";
import { comparison } from "./compare.js";

export function racePage({ mark, signal }) {
  const [about, alert, troubles] = [h("p.note"), alertBox(), alertBox()];
  const post = (path) => () => attempt(alert, () => call("POST", path).then(refresh));
  const controls = [
    button("", "Restart the race", post("v1/demo/restart")),
    button(".primary", "Change the room", post("v1/demo/room")),
  ];
  const title = h("div", {}, h("h1.title", {}, "Three filters, one room"), about);
  const head = h("header.head", {}, title, h("div.buttons", {}, controls));
  const waiting = h("p.card.note", { role: "status" }, "Compiling the filters, which is slow only the first time…");

  async function follow() {
    const demo = await get("v1/demo", {}, signal);
    fill(about, demo.about);
    const line = ([name, why]) =>
      h("span.line", {}, h("a", { href: filterLink(name) }, name), ` is out of the race: ${why}`);
    fill(troubles, Object.entries(demo.troubles).map(line));
    return demo;
  }

  const clocks = async () => new Map(Object.entries((await follow()).joins).map(([name, own]) => [name, clock(own)]));

  const ready = new AbortController();
  poll(AbortSignal.any([signal, ready.signal]), 500, async () => {
    const { filters } = await follow();
    if (!filters.length) return;
    ready.abort();
    mark(filters);
    waiting.replaceWith(...comparison(filters, signal, { clocks }));
  });
  return h("div.stack", {}, head, alert, troubles, waiting);
}

/** Turns a racer's position into the race's. They differ once it has been reset, or has sat out. */
const clock = (joins) => (position) => position + (joins.findLast((join) => join.position < position)?.behind ?? 0);
