// All the charts of one or several filters, and the choice of the span, input and output that they show.

import { button, h } from "../dom.js";
import { labelled } from "../forms/fields.js";
import { refresh } from "../poll.js";
import { asHistory, withoutStub } from "../trail.js";
import { Chart } from "./chart.js";
import { CURVES } from "./curves.js";

export class Board {
  #charts;
  #views = [];
  #lately = false;
  #spans = ["Whole run", "Lately"].map((label, index) =>
    button("", label, () => this.#chooseSpan(index), { "aria-pressed": String(!index) }),
  );
  #input = channelPicker("input x", () => this.#draw());
  #output = channelPicker("output d", refresh);

  /** `beside` goes next to the first chart. */
  constructor(signal, beside) {
    this.#charts = CURVES.map((kind) => new Chart(kind, signal));
    const [first, ...rest] = this.#charts.map(({ element }) => element);
    first
      .querySelector("figcaption")
      .append(h("div.switch", { role: "group", "aria-label": "Time span" }, this.#spans));
    this.element = h(
      "div.stack",
      {},
      h("div.channels", {}, this.#input.element, this.#output.element),
      h("div.lead", {}, first, beside),
      h("div.charts", {}, rest),
    );
  }

  /** The output to look at, from 0. */
  get output() {
    return this.#output.read();
  }

  show(views) {
    const old = this.#views;
    this.#views = views;
    if (views.length === old.length && views.every((view, index) => view.weights === old[index].weights)) return;
    const most = (count) => Math.max(1, ...views.map(({ info }) => count(info.config)));
    this.#input.limit(most(({ taps, inputs }) => (taps > 1 ? inputs : 1)));
    this.#output.limit(most(({ outputs }) => outputs));
    this.#draw();
  }

  #chooseSpan(chosen) {
    this.#lately = Boolean(chosen);
    this.#spans.forEach((one, index) => (one.ariaPressed = index === chosen));
    this.#draw();
  }

  #draw() {
    const history = ({ details, trail }) => details && (this.#lately ? asHistory(trail) : withoutStub(details.history));
    const views = this.#views.map((view) => ({ ...view, history: history(view) }));
    for (const chart of this.#charts) chart.show(views, this.#input.read());
  }
}

function channelPicker(label, oninput) {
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
