// The first page: the first filter, or else how to begin.

import { get } from "../api.js";
import { button, h } from "../dom.js";
import { openCreate } from "../forms/create.js";
import { command } from "../panels/feeding.js";
import { poll } from "../poll.js";
import { filterPage } from "./filter.js";

export function homePage({ catalogue, mark, signal }) {
  const element = h("div");

  function showFirst() {
    const found = new AbortController();
    mark([]);
    element.replaceChildren();
    poll(AbortSignal.any([signal, found.signal]), 1000, async () => {
      const { filters, damaged } = await get("v1/filters", { limit: 1 }, signal);
      const name = filters[0]?.name ?? damaged[0];
      if (!name) return element.firstChild ?? element.append(welcome(catalogue));
      found.abort();
      show(name);
    });
  }

  function show(name) {
    const gone = new AbortController();
    const onGone = () => (gone.abort(), showFirst());
    const names = [name];
    mark(names);
    element.replaceChildren(filterPage({ names, catalogue, signal: AbortSignal.any([signal, gone.signal]), onGone }));
  }

  showFirst();
  return element;
}

function welcome(catalogue) {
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
    command("first"),
  );
}
