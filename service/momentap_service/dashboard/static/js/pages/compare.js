// Several filters side by side in a table, and overlaid in the charts.

import { Board } from "../charts/board.js";
import { fill, h } from "../dom.js";
import { decibels, figure, interval, ratio } from "../format.js";
import { poll } from "../poll.js";
import { filterLink } from "../routes.js";
import { badge } from "../verdict.js";
import { look } from "../watch.js";

/** As many as there are colours that can be told apart. */
export const MOST_COMPARED = 8;

const COLUMNS = [
  ["Verdict", ({ state }) => badge(state)],
  ["Misadjustment", ({ misadjustment }) => figure(misadjustment.measured)],
  ["95% interval", ({ misadjustment }) => interval(misadjustment)],
  ["Predicted", ({ misadjustment }) => figure(misadjustment.predicted)],
  ["Ratio", ({ misadjustment }) => ratio(misadjustment)],
  ["Reduction", (report) => decibels(report.reduction_db)],
];

export function comparePage({ names, signal, head }) {
  head ??= h("header.head", {}, h("h1.title", {}, "Comparison"));
  if (!names.length) return h("div.stack", {}, head, h("p.note", {}, "Tick filters in the list to compare them."));

  const board = new Board(signal);
  const rows = names.slice(0, MOST_COMPARED).map((name, index) => row(name, `series-${index}`));

  poll(signal, 400, async () => {
    const views = await Promise.all(rows.map(({ name, view }) => look(name, board.output, view, signal)));
    rows.forEach((one, index) => one.show(views[index]));
    board.show(rows.map(({ view }) => view).filter(({ info }) => info));
  });

  const labels = h(
    "tr",
    {},
    ["Filter", ...COLUMNS.map(([label]) => label)].map((label) => h("th", { scope: "col" }, label)),
  );
  const table = h(
    "table",
    {},
    h("thead", {}, labels),
    h(
      "tbody",
      {},
      rows.map(({ element }) => element),
    ),
  );
  return h(
    "div.stack",
    {},
    head,
    h("section.card.table", { "aria-label": "Reports", tabindex: 0 }, table),
    board.element,
  );
}

function row(name, colour) {
  const swatch = h("i.swatch");
  swatch.style.color = `var(--${colour})`;
  const cells = COLUMNS.map(([label]) => h("td", { "data-label": label }));
  return {
    name,
    element: h("tr", {}, h("th", { scope: "row" }, swatch, h("a", { href: filterLink(name) }, name)), cells),
    show(view) {
      this.view = { ...view, colour };
      COLUMNS.forEach(([, cell], index) => fill(cells[index], view.report && cell(view.report)));
      if (view.problem) fill(cells[0], h("span.note", {}, view.problem.message));
    },
  };
}
