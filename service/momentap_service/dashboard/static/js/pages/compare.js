// Several filters side by side in a table, and overlaid in the charts.

import { Board, channelPicker } from "../charts/board.js";
import { CURVES } from "../charts/curves.js";
import { button, fill, h } from "../dom.js";
import { decibels, figure, interval, ratio } from "../format.js";
import { poll, refresh } from "../poll.js";
import { filterLink, linkTo } from "../routes.js";
import { badge, stateOf, tally } from "../states.js";
import { look } from "../watch.js";

/** As many as there are colours that can be told apart. */
export const MOST_COMPARED = 8;

const FIGURES = [
  ["Misadjustment", ({ misadjustment }) => figure(misadjustment.measured)],
  ["95% interval", ({ misadjustment }) => interval(misadjustment)],
  ["Lag", ({ misadjustment }) => figure(misadjustment.lag)],
  ["Predicted jitter", ({ misadjustment }) => figure(misadjustment.predicted)],
  ["Ratio", ({ misadjustment }) => ratio(misadjustment)],
  ["Reduction", (report) => decibels(report.reduction_db)],
];

export function comparePage({ names, signal }) {
  const [shown, left] = [names.slice(0, MOST_COMPARED), names.slice(MOST_COMPARED)];
  const remove = (name) => (location.hash = linkTo(names.filter((other) => other !== name)));
  return h(
    "div.stack",
    {},
    h("header.head", {}, h("h1.title", {}, "Comparison")),
    left.length > 0 && h("p.alert", {}, `Only ${MOST_COMPARED} can be compared. Left out: ${left.join(", ")}.`),
    shown.length ? comparison(shown, signal, { remove }) : h("p.note", {}, "Tick filters in the list to compare them."),
  );
}

/** With `remove`, each row has a button that calls it. `clocks` resolves to each filter's clock for the Board. */
export function comparison(names, signal, { remove, clocks }) {
  const [board, output] = [new Board(signal, CURVES), channelPicker("output d", refresh)];
  board.pickers.append(output.element);
  const rows = names.map((name, index) => row(name, `series-${index}`, remove));

  poll(signal, 400, async () => {
    const views = await Promise.all(rows.map(({ name, view }) => look(name, output.read(), view, signal)));
    const clockOf = await clocks?.();
    rows.forEach((one, index) => one.show({ ...views[index], clock: clockOf?.get(one.name) }));
    const found = rows.map(({ view }) => view).filter(({ info }) => info);
    output.limit(Math.max(1, ...found.map(({ reports }) => reports.length)));
    board.show(found);
  });

  const labels = ["Filter", "Verdict", ...FIGURES.map(([label]) => label)];
  const heads = labels.map((label) => h("th", { scope: "col" }, label));
  const lines = rows.map(({ element }) => element);
  const table = h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, lines));
  return [h("section.card.table", { "aria-label": "Reports", tabindex: 0 }, table), board.element];
}

function row(name, colour, remove) {
  const swatch = h("i.swatch");
  swatch.style.color = `var(--${colour})`;
  const cross = remove && button(".remove", "×", () => remove(name), { "aria-label": `Stop comparing ${name}` });
  const title = h("div", {}, swatch, h("a", { href: filterLink(name), title: name }, name), cross);
  const [verdict, cells] = [h("td"), FIGURES.map(([label]) => h("td", { "data-label": label }))];
  return {
    name,
    element: h("tr", {}, h("th", { scope: "row" }, title), verdict, cells),
    show(view) {
      this.view = { ...view, colour };
      fill(verdict, verdictOf(view));
      FIGURES.forEach(([, cell], index) => fill(cells[index], view.report ? cell(view.report) : "–"));
    },
  };
}

function verdictOf({ problem, reports, info }) {
  if (problem) return h("span.note", {}, problem.code === "not_found" ? "No such filter now." : problem.message);
  return reports.length > 1 ? tally(reports, info.config) : badge(stateOf(reports[0], info.config));
}
