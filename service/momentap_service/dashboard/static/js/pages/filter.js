// One filter: its verdict, figures, charts and controls.

import { Board } from "../charts/board.js";
import { alertBox, button, fill, h } from "../dom.js";
import { duration, plural } from "../format.js";
import { openDelete, openDownload, openReset } from "../forms/actions.js";
import { RetuneForm } from "../forms/retune.js";
import { poll } from "../poll.js";
import { look } from "../watch.js";
import { tiles, verdict } from "./figures.js";

export function filterPage({ names: [name = ""], catalogue, signal, heading = "h1" }) {
  const retune = new RetuneForm(catalogue.config);
  const board = new Board(signal, retune.element);
  const [facts, words, figures, alert] = [
    h("p.note.facts"),
    h("div.verdict", { role: "status" }),
    h("dl.tiles"),
    alertBox(),
  ];
  const body = h(
    "div.stack",
    { hidden: true },
    h("section.card", { "aria-label": "Report" }, words, figures),
    board.element,
  );
  let view;
  let deleted = false;

  function leave() {
    deleted = true;
    location.hash = "#/";
  }

  const download = button("", "Download", () => openDownload(view.info, view.output));
  const reset = button("", "Reset", () => openReset(view.info));
  const remove = button("", "Delete", () => openDelete(view.info ?? { name }, leave));
  download.hidden = reset.hidden = remove.hidden = true;

  poll(signal, 400, async () => {
    if (deleted) return;
    view = await look(name, board.output, view, signal);
    const { info, report, problem } = view;
    fill(alert, problem?.message);
    fill(facts, info && describe(info));
    body.hidden = download.hidden = reset.hidden = !info;
    remove.hidden = ["not_found", "invalid_name"].includes(problem?.code);
    if (!info) return;
    fill(words, verdict(report, info.config));
    fill(figures, tiles(report, info.config));
    retune.update(info, report);
    board.show([view]);
  });

  const title = h("div", {}, h(`${heading}.title`, {}, name), facts);
  return h("div.stack", {}, h("header.head", {}, title, h("div.buttons", {}, download, reset, remove)), alert, body);
}

function describe({ config, position, streaming }) {
  const { preset, rule, taps, inputs, outputs, dtype, rate } = config;
  return [
    preset && `${preset} preset`,
    rule.name,
    plural(taps, "tap"),
    inputs > 1 && plural(inputs, "input"),
    outputs > 1 && plural(outputs, "output"),
    dtype,
    rate && `${rate.toLocaleString("en-US")} Hz`,
    plural(position, "sample") + (rate && position ? ` (${duration(position, rate)})` : ""),
    streaming && "streaming",
  ]
    .filter(Boolean)
    .join(" · ");
}
