// One filter: its verdict, figures, charts and controls.

import { Board } from "../charts/board.js";
import { CURVES } from "../charts/curves.js";
import { alertBox, button, fill, h } from "../dom.js";
import { duration, plural } from "../format.js";
import { openDelete, openDownload, openReset } from "../forms/actions.js";
import { RetuneForm } from "../forms/retune.js";
import { feeding } from "../panels/feeding.js";
import { Outputs } from "../panels/outputs.js";
import { tiles } from "../panels/tiles.js";
import { Verdict } from "../panels/verdict.js";
import { poll } from "../poll.js";
import { look } from "../watch.js";

/** `onGone` is called when the filter has been deleted, by anyone. Without it, the page says so and waits. */
export function filterPage({ names: [name = ""], catalogue, signal, onGone }) {
  const [verdict, outputs, retune] = [new Verdict(), new Outputs(), new RetuneForm(catalogue)];
  const board = new Board(signal, CURVES);
  board.lead.append(retune.element);
  const [facts, figures, alert] = [h("p.note.facts", {}, "Loading…"), h("dl.tiles"), alertBox()];
  const firstSteps = h("section.card.feeding", { "aria-label": "Send it samples" });
  const summary = h("section.card", { "aria-label": "Report" }, verdict.element, figures);
  const body = h("div.stack", { hidden: true }, firstSteps, outputs.element, summary, board.element);
  let view;

  const leave = () => signal.aborted || (onGone ? onGone() : (location.hash = "#/"));
  const download = button("", "Download", () => openDownload(view.info, view.output));
  const reset = button("", "Reset", () => openReset(view.info));
  const remove = button("", "Delete", () => openDelete(view.info ?? { name }, leave));
  download.hidden = reset.hidden = remove.hidden = true;

  poll(signal, 400, async () => {
    view = await look(name, outputs.chosen, view, signal);
    const { info, report, problem } = view;
    const isGone = problem?.code === "not_found";
    if (isGone && onGone) return leave();
    const gone = ["There is no filter with this name now. ", h("a", { href: "#/" }, "Show the others")];
    fill(alert, isGone ? gone : problem?.message);
    fill(facts, info && describe(info));
    body.hidden = download.hidden = reset.hidden = !info;
    remove.hidden = isGone || problem?.code === "invalid_name";
    if (!info) return;

    firstSteps.hidden = info.position > 0 || info.streaming;
    if (!firstSteps.hidden) fill(firstSteps, feeding(info));
    figures.hidden = !info.position;
    outputs.show(view);
    verdict.show(view);
    fill(figures, tiles(view));
    retune.update(info, report);
    board.show([view]);
  });

  const title = h("div", {}, h("h1.title", {}, name), facts);
  return h("div.stack", {}, h("header.head", {}, title, h("div.buttons", {}, download, reset, remove)), alert, body);
}

function describe({ config, position, streaming, keep }) {
  const { preset, rule, taps, inputs, outputs, channels, dtype, rate } = config;
  return [
    preset && `${preset} preset`,
    channels && `bank of ${channels.toLocaleString("en-US")}`,
    rule.name,
    plural(taps, "tap"),
    inputs > 1 && plural(inputs, "input"),
    outputs > 1 && plural(outputs, "output"),
    config.secondary_path && "filtered-x",
    dtype,
    rate && `${rate.toLocaleString("en-US")} Hz`,
    plural(position, "sample") + (rate && position ? ` (${duration(position, rate)})` : ""),
    !keep && "not stored",
    streaming && "streaming",
  ]
    .filter(Boolean)
    .join(" · ");
}
