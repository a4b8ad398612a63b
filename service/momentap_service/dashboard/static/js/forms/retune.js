// The form that changes a running filter's parameters. Its fields are those of the rule's schema.

import { call, filterPath } from "../api.js";
import { alertBox, attempt, fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { refresh } from "../poll.js";
import { group } from "./fields.js";
import { alternatives, settable, tag } from "./schema.js";

export class RetuneForm {
  #schema;
  #info;
  #group;
  #alert = alertBox();
  #done = h("span.note", { role: "status" });
  element = h("form.card.retune", { "aria-label": "Retune", onsubmit: (event) => this.#submit(event) });

  constructor(schema) {
    this.#schema = schema;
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
    this.#info = info;
  }

  #build(name) {
    const rules = alternatives(this.#schema.properties.rule, this.#schema);
    const rule = rules.find((one) => tag(one)[1] === name);
    this.#group = group(rule ? settable(rule) : [], this.#schema);
    for (const { element } of this.#group.fields.values())
      element.title = element.querySelector("small")?.textContent ?? "";
    const hint = h("p.note", {}, "What is left blank, the filter chooses or works out. The weights are kept.");
    const footer = h("div.row", {}, this.#done, h("button.primary", {}, "Apply"));
    this.element.replaceChildren(h("h2", {}, "Retune"), this.#group.element, hint, this.#alert, footer);
  }

  #submit(event) {
    event.preventDefault();
    fill(this.#done);
    attempt(this.#alert, async () => {
      // Only what was changed is sent: the rule then knows which of step, momentum and c to hold.
      const edited = [...this.#group.fields].filter(([, field]) => isEdited(field));
      if (!edited.length) return fill(this.#done, "Nothing has been changed.");
      const body = Object.fromEntries(edited.map(([key, field]) => [key, field.read() ?? field.usual ?? null]));
      const info = await (await call("PATCH", filterPath(this.#info.name), { body })).json();
      for (const [key, field] of this.#group.fields) show(field, info.config.rule[key]);
      fill(this.#done, `Applied at sample ${count(info.position)}.`);
      refresh();
    });
  }
}

function show(field, value) {
  if (!field.write) return;
  // A value that the service derived has 17 digits. It is never sent back unless it is edited.
  field.write(typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(10)) : value);
  field.shown = field.input.value;
}

const isEdited = (field) => Boolean(field.input) && field.input.value !== field.shown;
