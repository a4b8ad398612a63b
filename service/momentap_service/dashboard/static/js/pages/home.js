// The first page: the demo's race if there is one, else the first filter, else how to begin.

import { call, get, serviceUrl } from "../api.js";
import { alertBox, attempt, button, h } from "../dom.js";
import { openCreate } from "../forms/create.js";
import { poll, refresh } from "../poll.js";
import { comparePage } from "./compare.js";
import { filterPage } from "./filter.js";

export function homePage({ catalogue, mark, signal }) {
  const element = h("div");
  const found = new AbortController();

  poll(AbortSignal.any([signal, found.signal]), 1000, async () => {
    const demo = catalogue.demo && (await get("v1/demo", {}, signal));
    const names = demo ? demo.filters : (await get("v1/filters", { limit: 1 }, signal)).filters.map(({ name }) => name);
    if (!names.length) return element.firstChild ?? element.append(welcome(catalogue));
    found.abort();
    mark(names);
    element.replaceChildren(demo ? comparePage({ names, signal, head: race(demo) }) : filterPage({ names, catalogue, signal }));
  });
  return element;
}

function race({ about }) {
  const alert = alertBox();
  const post = (path) => () => attempt(alert, () => call("POST", path).then(refresh));
  const controls = [button("", "Restart the race", post("v1/demo/restart")), button(".primary", "Change the room", post("v1/demo/room"))];
  const title = h("div", {}, h("h1.title", {}, "Three filters, one room"), h("p.note", {}, about));
  return [h("header.head", {}, title, h("div.buttons", {}, controls)), alert];
}

function welcome(catalogue) {
  const command = `momentap run x.wav d.wav -o e.wav --server ${serviceUrl.replace(/\/$/, "")}`;
  return h(
    "section.card.welcome",
    {},
    h("h1.title", {}, "No filters yet"),
    h("p", {}, "A filter learns how a signal x turns into a signal d. Here you see whether it does so as well as theory predicts."),
    h(
      "div.buttons",
      {},
      button(".primary", "Create a filter", () => openCreate(catalogue)),
      h("a.button", { href: "#/microphone" }, "Measure this room"),
    ),
    h("p.note", {}, "Or send two recordings from a terminal:"),
    h("pre", { tabindex: 0 }, command),
  );
}
