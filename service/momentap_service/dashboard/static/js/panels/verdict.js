// A report's verdict and advice, with the buttons that follow the advice.

import { alertBox, attempt, button, fill, h } from "../dom.js";
import { openReset, retune } from "../forms/actions.js";
import { badge, meaning, stateOf } from "../states.js";

const RUNNING_AWAY = ["diverging", "diverged"];

/** A state, what it means, and a list of sentences. */
export function inWords(state, words, advice) {
  const items = advice.map((sentence) => h("li", {}, sentence));
  return [h("p", {}, badge(state), " ", h("strong", {}, words)), items.length > 0 && h("ul", {}, items)];
}

export class Verdict {
  #view;
  #words = h("div", { role: "status" });
  #alert = alertBox();
  // The buttons outlast each report, or a click could land between two of them.
  #apply = button(".primary", "", () => attempt(this.#alert, () => this.#applySuggestion()));
  #reset = button("", "Reset the weights", () => openReset(this.#view.info));
  #remedies = h("div.buttons", {}, this.#apply, this.#reset);
  element = h("div.verdict", {}, this.#words, this.#remedies, this.#alert);

  show(view) {
    this.#view = view;
    const { report, info } = view;
    const state = stateOf(report, info.config);
    fill(this.#words, inWords(state, meaning(state, info.config), state === "unmonitored" ? [] : report.advice));

    const changes = Object.entries(report.suggestion?.changes ?? {}).map(([key, value]) => `${key} to ${value}`);
    const label = changes.length ? `Set ${changes.join(" and ")}` : "";
    if (label !== this.#apply.textContent) fill(this.#alert);
    fill(this.#apply, label);
    this.#apply.hidden = !label;
    this.#reset.hidden = !RUNNING_AWAY.includes(state);
    this.#remedies.hidden = this.#apply.hidden && this.#reset.hidden;
  }

  #applySuggestion() {
    return retune(this.#view.info, this.#view.report.suggestion.changes);
  }
}
