// A report's state, as a badge and in words.

import { h } from "./dom.js";

const STATES = {
  idle: ["quiet", "There is nothing to learn from at present."],
  converging: ["busy", "The weights are still on their way."],
  steady: ["good", "The weights have settled."],
  tracking: ["good", "The system keeps moving, and the filter follows."],
  changed: ["warn", "The system changed, and the filter is following."],
  diverging: ["bad", "The error is growing."],
  diverged: ["bad", "The filter refuses samples that make it run away."],
  unrelated: ["bad", "x explains next to nothing of d."],
  unmonitored: ["quiet", "The monitor is off, so there is no verdict."],
};

const OF_AN_EQUALISER = {
  converging: "The equaliser has not locked yet.",
  steady: "The equaliser is locked.",
  changed: "The equaliser has lost its lock.",
  unrelated: "The equaliser cannot lock.",
};

/** With the monitor off a report says `idle`, whatever the filter does. An equaliser judges itself. */
export const stateOf = ({ state }, { monitor, constellation }) =>
  monitor || constellation || state === "diverged" ? state : "unmonitored";

export const tone = (state) => STATES[state]?.[0] ?? "bad";

export const badge = (state, label = state) => h("span.badge", { "data-tone": tone(state) }, label);

export const meaning = (state, { constellation }) => (constellation && OF_AN_EQUALISER[state]) || STATES[state]?.[1];

/** A badge with a count for each state that these reports are in. */
export function tally(reports, config) {
  const states = reports.map((report) => stateOf(report, config));
  const count = (state) => states.filter((other) => other === state).length;
  return [...new Set(states)].sort().map((state) => badge(state, `${count(state)} ${state}`));
}
