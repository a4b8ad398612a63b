// Inputs made from a JSON schema. A field is `{element, read()}`, and a blank one reads as undefined.

import { h, select } from "../dom.js";
import { alternatives, settable, summary, tag } from "./schema.js";

let serial = 0;

/** A field for each `[name, schema]`; reads as an object of those that are not blank. `blank` names what that means. */
export function group(properties, root, blank) {
  const fields = new Map(properties.map(([name, schema]) => [name, field(name, schema, root, blank)]));
  const values = () => [...fields].map(([name, one]) => [name, one.read()]);
  return {
    fields,
    element: h(
      "div.fields",
      {},
      [...fields.values()].map(({ element }) => element),
    ),
    read: () => Object.fromEntries(values().filter(([, value]) => value !== undefined)),
  };
}

export function labelled(name, input, help) {
  const id = `field-${++serial}`;
  input.id = id;
  if (help) input.setAttribute("aria-describedby", `${id}-help`);
  return h("div.field", {}, h("label", { for: id }, name), input, help && h("small", { id: `${id}-help` }, help));
}

export const textInput = (attributes) =>
  h("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

function field(name, schema, root, blank) {
  const kinds = alternatives(schema, root);
  if (kinds.every((kind) => kind.properties)) return modelField(name, schema, kinds, root, blank);

  const usual = schema.default;
  const placeholder = blank ?? (usual == null ? "" : asText(usual));
  const listed = kinds.map(
    (kind) => kind.enum ?? ("const" in kind ? [kind.const] : kind.type === "boolean" && [true, false]),
  );
  const choices = listed.every(Boolean) && listed.flat();
  const input = choices
    ? select([
        ["", blank ?? `default${placeholder && ` (${placeholder})`}`],
        ...choices.map((c) => [asText(c), asText(c)]),
      ])
    : textInput({ placeholder });
  const numeric = kinds.every(({ type }) => type === "number" || type === "integer");

  function read() {
    const text = input.value.trim();
    if (!text) return undefined;
    if (choices) return choices.find((choice) => asText(choice) === text);
    if (Number.isFinite(Number(text)) && kinds.some(({ type }) => type !== "string")) return Number(text);
    if (numeric) throw new Error(`${name}: “${text}” is not a number. Write it like 0.001 or 1e-3.`);
    if (kinds.some(({ type }) => type === "string")) return text;
    try {
      return JSON.parse(text);
    } catch {
      throw new Error(`${name}: “${text}” is not JSON. Write a list like [1, 2].`);
    }
  }

  const write = (value) => (input.value = value == null ? "" : asText(value));
  return { element: labelled(name, input, summary(schema)), input, usual, read, write };
}

/** A choice between models, such as the rules, with the fields of the one that is chosen. */
function modelField(name, schema, models, root, blank) {
  const label = (model) => tag(model)?.[1] ?? model.title;
  const usual = !blank && models.findIndex((model) => tag(model) && schema.default?.[tag(model)[0]] === label(model));
  const hasUsual = usual !== false && usual >= 0;
  const options = models.map((model, index) => [index, label(model)]);
  const input = select(hasUsual ? options : [["", blank ?? "none"], ...options], { onchange: choose });
  const head = labelled(name, input, " ");
  const element = h("div.model", {}, head);
  let inner;

  function choose() {
    const model = models[input.value];
    inner?.element.remove();
    inner = model && group(settable(model), root);
    head.querySelector("small").textContent = summary(model ?? schema);
    if (inner) element.append(inner.element);
  }

  if (hasUsual) input.value = usual;
  choose();
  const named = () => Object.fromEntries([tag(models[input.value])].filter(Boolean));
  return { element, read: () => inner && { ...named(), ...inner.read() } };
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
