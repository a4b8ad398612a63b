// Every channel of a bank, or every output of a filter, at a glance. One of them is chosen for the rest of the page.

import { fill, h } from "../dom.js";
import { decibels } from "../format.js";
import { refresh } from "../poll.js";
import { stateOf, tally, tone } from "../states.js";

export class Outputs {
  /** From 0. */
  chosen = 0;
  #reports;
  #cells = [];
  #title = h("h2");
  #tally = h("div.buttons");
  #grid = h("div.cells", { role: "radiogroup" });
  #note = h("p.note");
  element = h("section.card.outputs", {}, h("div.buttons", {}, this.#title, this.#tally), this.#grid, this.#note);

  show({ reports, output, info: { config } }) {
    this.element.hidden = reports.length === 1;
    if (this.element.hidden || reports === this.#reports) return;
    this.#reports = reports;
    const noun = config.channels ? "Channel" : "Output";
    this.element.ariaLabel = this.#grid.ariaLabel = `${noun}s`;
    fill(this.#title, `${noun}s`);
    fill(this.#tally, tally(reports, config));
    fill(this.#note, `${noun} ${output + 1} is shown below. Settings are shared by all.`);
    if (reports.length !== this.#cells.length) {
      this.chosen = output;
      this.#cells = reports.map((_, index) => this.#cell(index));
      this.#grid.replaceChildren(...this.#cells.map(({ element }) => element));
    }
    reports.forEach((report, index) => {
      const [{ element, words, reduction }, state] = [this.#cells[index], stateOf(report, config)];
      element.dataset.tone = tone(state);
      fill(words, state);
      fill(reduction, report.reduction_db != null && decibels(report.reduction_db));
    });
  }

  #cell(index) {
    const onchange = () => {
      this.chosen = index;
      refresh();
    };
    const radio = h("input", { type: "radio", name: "output", checked: index === this.chosen, onchange });
    const [words, reduction] = [h("span"), h("small", { title: "Reduction" })];
    return { element: h("label", {}, radio, h("b", {}, index + 1), " ", reduction, " ", words), words, reduction };
  }
}
