// The form for a new filter. Its fields are those of the service's schema.

import { call, filterPath } from "../api.js";
import { h, select } from "../dom.js";
import { refresh } from "../poll.js";
import { filterLink } from "../routes.js";
import { openDialog } from "./dialog.js";
import { group, labelled, textInput } from "./fields.js";
import { summary } from "./schema.js";

const FIRST_TAPS = 64;
/** Settings that a preset can only guess, and which are therefore shown beside its own options. */
const GUESSED = { equalize: ["constellation"] };

export function openCreate({ config, presets }) {
  const name = textInput({ name: "name", required: true });
  const choices = [["", "none"], ...Object.keys(presets).map((key) => [key, key])];
  const preset = select(choices, { name: "preset", onchange: build });
  const presetField = labelled("preset", preset, " ");
  /** What the visitor has put in each field, by its name, so that it outlasts the field. */
  const typed = new Map();
  const settings = h("div.stack", { oninput: ({ target }) => typed.set(target.name, target.value) });
  const more = h("details");
  let groups;

  function build() {
    const chosen = presets[preset.value];
    const { taps, rate, rule, preset: _, ...others } = config.properties;
    const shared = (properties) => Object.entries(properties).filter(([key]) => !chosen?.properties[key]);
    const ofConfig = (properties) =>
      group(shared(properties), { root: config, blank: chosen && "the preset's", typed });
    const main = ofConfig({ taps, rate });
    const own = group(Object.entries(chosen?.properties ?? {}), { root: chosen, typed });
    const [algorithm, rest] = [ofConfig({ rule }), ofConfig(others)];
    groups = [main, own, algorithm, rest];

    if (!chosen && !typed.has("taps")) main.fields.get("taps").write(FIRST_TAPS);
    main.fields.get("rate").input.placeholder = ""; // No preset knows it.
    const guessed = (GUESSED[preset.value] ?? []).map((key) => rest.fields.get(key).element);
    main.element.append(...guessed, ...own.element.children, ...algorithm.element.children);
    presetField.querySelector("small").textContent = chosen ? summary(chosen) : "Ready settings for a common job.";
    more.replaceChildren(h("summary", {}, "More settings"), rest.element);
    settings.replaceChildren(main.element, more);
  }

  async function submit() {
    const body = Object.assign(preset.value ? { preset: preset.value } : {}, ...groups.map((one) => one.read()));
    const chosen = name.value.trim();
    const isNew = await call("PUT", filterPath(chosen), { body }).then(
      (response) => response.status === 201,
      (error) => (error.code === "config_conflict" ? false : Promise.reject(error)),
    );
    if (!isNew) throw taken(chosen);
    location.hash = filterLink(chosen);
    refresh();
  }

  build();
  const head = h("div.fields", {}, labelled("name", name, "Letters, digits, _, - and ."), presetField);
  return openDialog({ title: "New filter", content: [head, settings], action: "Create", submit });
}

function taken(name) {
  const onclick = ({ target }) => target.closest("dialog").close();
  const link = h("a", { href: filterLink(name), onclick }, `Open ${name}`);
  return Object.assign(new Error(`name: “${name}” is taken, so nothing was created. Choose another.`), { link });
}
