// The first page of `momentap demo`: its racers compared, and the controls of their room.

import { call, get } from "../api.js";
import { alertBox, attempt, button, fill, h } from "../dom.js";
import { poll, refresh } from "../poll.js";
import { comparePage } from "./compare.js";

export function racePage({ mark, signal }) {
  const [about, alert, troubles] = [h("p.note"), alertBox(), alertBox()];
  const post = (path) => () => attempt(alert, () => call("POST", path).then(refresh));
  const controls = [
    button("", "Restart the race", post("v1/demo/restart")),
    button(".primary", "Change the room", post("v1/demo/room")),
  ];
  const title = h("div", {}, h("h1.title", {}, "Three filters, one room"), about);
  const head = [h("header.head", {}, title, h("div.buttons", {}, controls)), alert, troubles];
  const waiting = h("p.card.note", { role: "status" }, "Compiling the filters, which is slow only the first time…");
  const element = h("div", {}, h("div.stack", {}, head, waiting));

  poll(signal, 500, async () => {
    const demo = await get("v1/demo", {}, signal);
    fill(about, demo.about);
    fill(
      troubles,
      Object.entries(demo.troubles).map(([name, why]) => h("span.line", {}, `${name} is out of the race: ${why}`)),
    );
    if (!demo.filters.length || !element.contains(waiting)) return;
    mark(demo.filters);
    element.replaceChildren(comparePage({ names: demo.filters, signal, head }));
  });
  return element;
}
