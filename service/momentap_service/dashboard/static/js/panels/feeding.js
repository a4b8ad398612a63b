// The lines that send samples to a filter of this service.

import { serviceUrl } from "../api.js";
import { outputCount } from "../charts/weights.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { savedToken } from "../token.js";

const URL_AS_TYPED = serviceUrl.replace(/\/$/, "");

const forShell = (word) => (/^[\w.:/%-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const code = (text) => h("pre", { tabindex: 0 }, text);

/** Without `--name`, the command would delete its filter when it ends. */
export function command(name, files = "x.wav d.wav -o e.wav") {
  return [
    code(`momentap run ${files} --server ${forShell(URL_AS_TYPED)} --name ${name}`),
    savedToken() && h("p.note", {}, "Put the token in the variable MOMENTAP_TOKEN first."),
  ];
}

export function feeding({ name, config, x_channels: xChannels }) {
  const signals = xChannels ? ["x", "d"] : ["d"];
  const type = config.dtype.startsWith("complex") ? "npy" : "wav";
  const files = `${signals.map((signal) => `${signal}.${type}`).join(" ")} -o ${config.constellation ? "y" : "e"}.${type}`;
  const widths = [
    xChannels && `x has ${plural(xChannels, "channel")}`,
    `d has ${plural(outputCount(config), "channel")}`,
  ];
  const shape = widths.filter(Boolean).join(" and ") + (config.rate ? `, at ${count(config.rate)} Hz` : "");
  const connect = `momentap_client.connect(${JSON.stringify(URL_AS_TYPED)}, "${name}")`;
  return [
    h("h2", {}, "Send it samples"),
    h("p.note", {}, `${shape}.`),
    !config.channels && command(name, files), // The command line has no banks.
    code(`# In Python\nimport momentap_client\n\nwith ${connect} as f:\n    y, e = f.process(${signals.join(", ")})`),
  ];
}
