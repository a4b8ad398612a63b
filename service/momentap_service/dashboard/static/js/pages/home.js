// The first page: the first filter, or else how to begin.

import { get, serviceUrl } from "../api.js";
import { button, h } from "../dom.js";
import { openCreate } from "../forms/create.js";
import { poll } from "../poll.js";
import { filterPage } from "./filter.js";

export function homePage({ catalogue, mark, signal }) {
  const element = h("div");
  const found = new AbortController();

  poll(AbortSignal.any([signal, found.signal]), 1000, async () => {
    const names = (await get("v1/filters", { limit: 1 }, signal)).filters.map(({ name }) => name);
    if (!names.length) return element.firstChild ?? element.append(welcome(catalogue));
    found.abort();
    mark(names);
    element.replaceChildren(filterPage({ names, catalogue, signal }));
  });
  return element;
}

function welcome(catalogue) {
  const command = `momentap run x.wav d.wav -o e.wav --server ${serviceUrl.replace(/\/$/, "")}`;
  return h(
    "section.card.welcome",
    {},
    h("h1.title", {}, "No filters yet"),
    h(
      "p",
      {},
      "A filter learns how a signal x turns into a signal d. Here you see whether it does so as well as theory predicts.",
    ),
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
