// Weights as the service sends them: (taps, inputs, outputs) with axes of length one left out, or {re, im}.
// The channels of a bank count as its outputs.

const flat = (values) => values.flat(2);

export const outputCount = ({ channels, outputs }) => channels ?? outputs;

/** The `{re, im}` that leads from one input to one output; `im` is null for a real filter. */
export function response(weights, config, input, output) {
  const pick = (values) =>
    ofInput(
      flat(values).filter((_, i) => i % outputCount(config) === output),
      config,
      input,
    );
  return { re: pick(weights.re ?? weights), im: weights.im ? pick(weights.im) : null };
}

/** One input's share of values in the order (taps, inputs). With a single tap, the inputs are the axis. */
export function ofInput(values, { taps, inputs }, input) {
  return taps === 1 ? values : values.filter((_, i) => i % inputs === Math.min(input, inputs - 1));
}

export function strongestTap({ re, im }) {
  const sizes = re.map((value, tap) => Math.hypot(value, im?.[tap] ?? 0));
  return sizes.reduce((best, size, tap) => (size > sizes[best] ? tap : best), 0);
}

export function weightsCsv(weights, config) {
  const [{ taps, inputs }, outputs] = [config, outputCount(config)];
  const parts = weights.im
    ? [
        ["_re", flat(weights.re)],
        ["_im", flat(weights.im)],
      ]
    : [["", flat(weights)]];
  const paths = Array.from({ length: inputs * outputs }, (_, path) => path);
  const label = (path) =>
    `weight${inputs > 1 ? `_x${Math.floor(path / outputs) + 1}` : ""}${outputs > 1 ? `_d${(path % outputs) + 1}` : ""}`;
  const rows = [["tap", ...paths.flatMap((path) => parts.map(([suffix]) => label(path) + suffix))]];
  for (let tap = 0; tap < taps; tap++) {
    rows.push([tap, ...paths.flatMap((path) => parts.map(([, values]) => values[tap * paths.length + path]))]);
  }
  return rows.map((row) => `${row.join(",")}\n`).join("");
}
