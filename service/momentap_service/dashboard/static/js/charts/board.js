// The charts of one or several filters, and the choice of the span and the input that they show.

import { button, h } from "../dom.js";
import { labelled } from "../forms/fields.js";
import { asHistory, withoutStub } from "../trail.js";
import { Chart } from "./chart.js";

export class Board {
  #charts;
  #views = [];
  #lately = false;
  #spans = ["Whole run", "Lately"].map((label, index) =>
    button("", label, () => this.#chooseSpan(index), { "aria-pressed": String(!index) }),
  );
  #input = channelPicker("input x", () => this.#draw());

  /** A page may add a card to `lead`, beside the first chart, and a picker to `pickers`. */
  constructor(signal, kinds) {
    this.#charts = kinds.map((kind) => new Chart(kind, signal));
    const [first, ...rest] = this.#charts;
    if (kinds[0].overTime) first.tools.append(h("div", { role: "group", "aria-label": "Time span" }, this.#spans));
    this.pickers = h("div.pickers", {}, this.#input.element);
    this.lead = h("div.lead", {}, first.element);
    const others = rest.map(({ element }) => element);
    this.element = h("div.stack", {}, this.pickers, this.lead, h("div.charts", {}, others));
  }

  /** A view may have a `clock`, which turns its positions into those of an axis that all share. */
  show(views) {
    const old = this.#views;
    this.#views = views;
    const isDrawn = ({ weights, clock }, index) => weights === old[index].weights && clock === old[index].clock;
    if (views.length && views.length === old.length && views.every(isDrawn)) return;
    this.#input.limit(Math.max(1, ...views.map(({ info: { config } }) => (config.taps > 1 ? config.inputs : 1))));
    this.#draw();
  }

  #chooseSpan(chosen) {
    this.#lately = Boolean(chosen);
    this.#spans.forEach((one, index) => (one.ariaPressed = index === chosen));
    this.#draw();
  }

  #draw() {
    // The last point of a filter that has diverged may be the only one that shows it.
    const whole = ({ details, report }) =>
      report.state === "diverged" ? details.history : withoutStub(details.history);
    const history = (view) => view.details && (this.#lately ? asHistory(view.trail) : whole(view));
    const views = this.#views.map((view) => ({ ...view, history: history(view) }));
    for (const chart of this.#charts) chart.show(views, this.#input.read());
  }
}

/** A field for a number from 1, which reads from 0 and hides while there is no choice. */
export function channelPicker(label, oninput) {
  const input = h("input", { type: "number", min: 1, max: 1, value: 1, oninput });
  const element = Object.assign(labelled(label, input), { hidden: true });
  return {
    element,
    read: () => Math.min(Math.max(Math.round(input.valueAsNumber) || 1, 1), Number(input.max)) - 1,
    limit(count) {
      input.max = count;
      element.hidden = count === 1;
    },
  };
}
