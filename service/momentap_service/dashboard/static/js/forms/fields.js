// Inputs made from a JSON schema. A field is `{element, read()}`, and a blank one reads as undefined.

import { h, select } from "../dom.js";
import { alternatives, settable, summary, tag } from "./schema.js";

let serial = 0;

/**
 * A field for each `[name, schema]`; reads as an object of those that are not blank. The `form` has the `root` schema,
 * and may have words for what a `blank` field means, the values `typed` before, and the `prefix` of its fields' paths.
 */
export function group(properties, form) {
  const fields = new Map(properties.map(([name, schema]) => [name, field(name, schema, form)]));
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

function field(name, schema, form) {
  const kinds = alternatives(schema, form.root);
  if (kinds.every((kind) => kind.properties)) return modelField(name, schema, kinds, form);

  const [path, usual] = [`${form.prefix ?? ""}${name}`, schema.default];
  const placeholder = form.blank ?? (usual == null ? "" : asText(usual));
  const listed = kinds.map(
    (kind) => kind.enum ?? ("const" in kind ? [kind.const] : kind.type === "boolean" && [true, false]),
  );
  const named = listed.filter(Boolean).flat();
  const options = named.map((choice) => [asText(choice), asText(choice)]);
  const blank = ["", form.blank ?? `default${placeholder && ` (${placeholder})`}`];
  const input = listed.every(Boolean) ? select([blank, ...options]) : textInput({ placeholder });
  const element = labelled(name, input, summary(schema));
  if (input.type === "text" && named.length) {
    input.setAttribute("list", `${input.id}-names`);
    element.append(h("datalist", { id: `${input.id}-names` }, [...select(options).options]));
  }
  input.name = path;
  input.value = form.typed?.get(path) ?? "";

  function read() {
    const text = input.value.trim();
    return text ? (named.find((choice) => asText(choice) === text) ?? parse(text, kinds, path)) : undefined;
  }

  const write = (value) => (input.value = value == null ? "" : asText(value));
  return { element, input, usual, read, write };
}

function parse(text, kinds, path) {
  const allows = (...types) => kinds.some(({ type }) => types.includes(type));
  if (allows("number", "integer") && Number.isFinite(Number(text))) return Number(text);
  if (allows("string") && !/^[[{]/.test(text)) return text;
  if (!allows("array", "object")) throw new Error(`${path}: “${text}” is not a number. Write it like 0.001 or 1e-3.`);
  // A comma with no space after it may be a decimal comma, so it parts numbers only between brackets.
  const numbers = text.split(/,?\s+/).map(Number);
  try {
    return numbers.every(Number.isFinite) ? numbers : JSON.parse(text);
  } catch {
    throw new Error(`${path}: this is not a list of numbers. Write it like 1, 0.5, -0.25.`);
  }
}

/** A choice between models, such as the rules, with the fields of the one that is chosen. */
function modelField(name, schema, models, { root, blank, typed }) {
  const label = (model) => tag(model)?.[1] ?? model.title;
  const usual = !blank && models.find((model) => tag(model) && schema.default?.[tag(model)[0]] === label(model));
  const options = models.map((model) => [label(model), label(model)]);
  const input = select(usual ? options : [["", blank ?? "none"], ...options], { name, onchange: choose });
  const head = labelled(name, input, " ");
  const element = h("div.model", {}, head);
  let model, inner;

  function choose() {
    model = models.find((one) => label(one) === input.value);
    inner?.element.remove();
    inner = model && group(settable(model), { root, typed, prefix: `${name}.` });
    head.querySelector("small").textContent = summary(model ?? schema);
    if (inner) element.append(inner.element);
  }

  // A parameter that was typed belongs to the model that was showing, even if nobody chose that.
  element.addEventListener("input", () => typed?.set(name, input.value));
  input.value = typed?.get(name) || (usual ? label(usual) : "");
  choose();
  return { element, read: () => inner && { ...Object.fromEntries([tag(model)].filter(Boolean)), ...inner.read() } };
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
