// The form for a new filter. Its fields are those of the service's schema.

import { call, filterPath } from "../api.js";
import { h, select } from "../dom.js";
import { refresh } from "../poll.js";
import { filterLink } from "../routes.js";
import { openDialog } from "./dialog.js";
import { group, labelled, textInput } from "./fields.js";
import { summary } from "./schema.js";

export function openCreate({ config, presets }) {
  const name = textInput({ required: true });
  const choices = [["", "none"], ...Object.keys(presets).map((key) => [key, key])];
  const preset = select(choices, { onchange: build });
  const presetField = labelled("preset", preset, " ");
  const settings = h("div.stack");
  let groups;

  function build() {
    const chosen = presets[preset.value];
    const own = Object.entries(chosen?.properties ?? {});
    const blank = chosen && "the preset's";
    const first = chosen ? ["rate"] : ["taps", "rate", "rule"];
    const shared = Object.entries(config.properties).filter(([key]) => key !== "preset" && !chosen?.properties[key]);
    const main = first.flatMap((key) => shared.filter(([other]) => other === key));
    groups = [
      group(main, config, chosen && ""),
      group(own, chosen),
      group(
        shared.filter(([key]) => !first.includes(key)),
        config,
        blank,
      ),
    ];
    groups[0].fields.get("taps")?.write(64);
    groups[0].element.append(...groups[1].element.children);
    presetField.querySelector("small").textContent = chosen ? summary(chosen) : "Ready settings for a common job.";
    settings.replaceChildren(groups[0].element, h("details", {}, h("summary", {}, "More settings"), groups[2].element));
  }

  async function submit() {
    const body = Object.assign(preset.value ? { preset: preset.value } : {}, ...groups.map((one) => one.read()));
    const chosen = name.value.trim();
    await call("PUT", filterPath(chosen), { body });
    location.hash = filterLink(chosen);
    refresh();
  }

  build();
  const head = h("div.fields", {}, labelled("name", name, "Letters, digits, _, - and ."), presetField);
  return openDialog({ title: "New filter", content: [head, settings], action: "Create", submit });
}
