// A report's state, as a badge and in words.

import { h } from "./dom.js";

const STATES = {
  idle: ["quiet", "There is nothing to learn from at present."],
  converging: ["busy", "The weights are still on their way."],
  steady: ["good", "The weights have settled."],
  changed: ["warn", "The system changed, and the filter is following."],
  diverging: ["bad", "The error is growing."],
  unrelated: ["bad", "x explains next to nothing of d."],
};

export const badge = (state) => h("span.badge", { "data-tone": STATES[state]?.[0] ?? "bad" }, state);

export const meaning = (state) => STATES[state]?.[1];
