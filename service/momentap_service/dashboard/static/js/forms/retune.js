// The form that changes a running filter's parameters. Its fields are those of the rule's schema.

import { alertBox, fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { tone } from "../states.js";
import { retune } from "./actions.js";
import { clearFaults, submitForm } from "./faults.js";
import { group } from "./fields.js";
import { alternatives, settable, tag } from "./schema.js";

export class RetuneForm {
  #catalogue;
  #info;
  #state;
  #group;
  /** The settings that the message in `#done` is about. */
  #applied;
  #alert = alertBox();
  #done = h("span.note", { role: "status" });
  element = h("form.card.retune", {
    "aria-label": "Retune",
    onsubmit: (event) => this.#submit(event),
    oninput: () => fill(this.#done),
  });

  constructor(catalogue) {
    this.#catalogue = catalogue;
  }

  /** Show the filter's present values, except in fields that the visitor has changed. */
  update(info, report) {
    const { rule } = info.config;
    const old = this.#info?.config.rule;
    if (old?.name !== rule.name) this.#build(rule.name);
    for (const [key, field] of this.#group.fields) {
      // A parameter that follows from the others, as c does, shows its value in grey.
      if (field.input && Number.isFinite(report[key])) field.input.placeholder = number(report[key]);
      if (old?.name === rule.name && (isEdited(field) || old[key] === rule[key])) continue;
      show(field, rule[key]);
    }

    const hasMovedOn = this.#info && ![settings(this.#info), this.#applied].includes(settings(info));
    const hasFailed = report.state !== this.#state && tone(report.state) === "bad";
    if (hasMovedOn) clearFaults(this.element, this.#alert);
    if (hasMovedOn || hasFailed) fill(this.#done);
    [this.#info, this.#state] = [info, report.state];
  }

  #build(name) {
    const { config, fixed } = this.#catalogue;
    const rule = alternatives(config.properties.rule, config).find((one) => tag(one)[1] === name);
    const free = rule ? settable(rule).filter(([key]) => !fixed[name].includes(key)) : [];
    this.#group = group(free, { root: config });
    for (const { element } of this.#group.fields.values())
      element.title = element.querySelector("small")?.textContent ?? "";
    const hint = h("p.note", {}, "What is left blank, the filter chooses or works out. The weights are kept.");
    const footer = h("div.row", {}, this.#done, h("button.primary", {}, "Apply"));
    const controls = [this.#group.element, hint, this.#alert, footer];
    const nothing = h("p.note", {}, `The ${name} rule has nothing that can be changed while it runs.`);
    this.element.replaceChildren(h("h2", {}, "Retune"), ...(free.length ? controls : [nothing]));
  }

  #submit(event) {
    event.preventDefault();
    fill(this.#done);
    submitForm(this.element, this.#alert, async () => {
      // Only what was changed is sent: the rule then knows which of step, momentum and c to hold.
      const edited = [...this.#group.fields].filter(([, field]) => isEdited(field));
      if (!edited.length) return fill(this.#done, "Nothing has been changed.");
      const changes = Object.fromEntries(edited.map(([key, field]) => [key, field.read() ?? field.usual ?? null]));
      const info = await retune(this.#info, changes);
      for (const [key, field] of this.#group.fields) show(field, info.config.rule[key]);
      this.#applied = settings(info);
      fill(this.#done, `Applied at sample ${count(info.position)}.`);
    });
  }
}

const settings = ({ epoch, config }) => JSON.stringify([epoch, config.rule]);

function show(field, value) {
  if (!field.write) return;
  // A value that the service derived has 17 digits. It is never sent back unless it is edited.
  field.write(typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(10)) : value);
  field.shown = field.input.value;
}

const isEdited = (field) => Boolean(field.input) && field.input.value !== field.shown;
