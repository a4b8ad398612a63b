// What the Microphone page has measured, in the words of someone who has a loudspeaker and not an x and a d.

import { Board } from "../charts/board.js";
import { COHERENCE, FREQUENCY_RESPONSE, IMPULSE_RESPONSE } from "../charts/curves.js";
import { alertBox, attempt, button, fill, h } from "../dom.js";
import { decibels, duration } from "../format.js";
import { openDownload } from "../forms/actions.js";
import { poll } from "../poll.js";
import { filterLink } from "../routes.js";
import { look } from "../watch.js";
import { delay, tile } from "./tiles.js";
import { inWords } from "./verdict.js";

/** Below this reduction, the room's own noise shows in the response. */
const CLEAN_DB = 15;
const MEANINGS = {
  idle: "Nothing has been heard yet.",
  converging: "The response is still taking shape.",
  steady: "The response has settled.",
  tracking: "Something in the room keeps moving.",
  changed: "Something in the room moved.",
  unrelated: "The microphone does not hear the hiss.",
};
const LOUDER = "Turn the volume up, or move the microphone nearer to the loudspeaker.";

function advise({ state, reduction_db: reduction, advice }) {
  if (state === "unrelated") return ["Unplug any headphones, and check that the loudspeaker is not muted.", LOUDER];
  return [
    ["changed", "tracking"].includes(state) && "Keep still, and leave the volume as it is.",
    state === "steady" && reduction < CLEAN_DB && `The hiss is not far above the room's own noise. ${LOUDER}`,
    advice.some((sentence) => sentence.includes("longer than the filter")) &&
      "The room echoes for longer than this. Start again with a longer response.",
  ].filter(Boolean);
}

/** Follows the filter of a `Measurement` until `signal` aborts. */
export function roomPanel(measurement, signal) {
  const board = new Board(signal, [IMPULSE_RESPONSE, FREQUENCY_RESPONSE, COHERENCE]);
  const [words, figures] = [h("div.verdict", { role: "status" }), h("dl.tiles")];
  const [kept, alert, gone] = [h("span.note", { role: "status" }), alertBox(), alertBox()];
  let view;

  async function keep() {
    const name = await measurement.keep();
    fill(kept, "Kept as ", h("a", { href: filterLink(name) }, name), ".");
  }

  const download = button("", "Download", () => openDownload(view.info, 0));
  const actions = h(
    "div.buttons",
    {},
    button("", "Keep", () => attempt(alert, keep)),
    download,
    kept,
  );
  const summary = h("section.card.result", { "aria-label": "Result" }, words, figures, actions, alert);
  board.lead.append(summary);
  board.element.hidden = true;

  poll(signal, 400, async () => {
    view = await look(measurement.name, 0, view, signal);
    const { info, report, problem } = view;
    board.element.hidden = !info;
    fill(gone, problem && (problem.code === "not_found" ? "The service no longer has this result." : problem.message));
    if (!info) return;
    const { rate } = info.config;
    fill(words, inWords(report.state, MEANINGS[report.state] ?? "The measurement is starting over.", advise(report)));
    fill(
      figures,
      tile("Round trip", duration(delay(view), rate), "from playing to hearing"),
      tile("Above the noise", decibels(report.reduction_db), "all heard, over what is left"),
      tile("Listened for", duration(info.position, rate)),
    );
    board.show([view]);
  });
  return h("div", {}, gone, board.element);
}
