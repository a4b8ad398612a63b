// Figures as people read them.

export const NONE = "–";
const NO_BOUND = 1000; // An interval that reaches so high a misadjustment says nothing.

/** Three significant digits, or a dash for a figure that cannot be given. */
export function number(value) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size >= 999.5 && size < 1e7) return count(value);
  const rounded = Number(value.toPrecision(3));
  return size && (size < 1e-3 || size >= 1e7) ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

/** The same with its trailing zeros, for a figure that changes in place or stands in a column. */
export function figure(value) {
  const size = Math.abs(value);
  if (!value || (size >= 999.5 && size < 1e7)) return number(value);
  return size < 1e-3 || size >= 1e7 ? value.toExponential(2).replace("e+", "e") : value.toPrecision(3);
}

export const count = (value) => Math.round(value).toLocaleString("en-US");

export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const decibels = (value) => (value == null ? NONE : `${value.toFixed(1).replace("-0.0", "0.0")} dB`);

const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 });

export const compact = (value) =>
  Math.abs(value) >= 1000 && Math.abs(value) < 1e15 ? COMPACT.format(value) : number(value);

/** A span of samples, as a time. */
export function duration(samples, rate) {
  if (samples == null) return NONE;
  const seconds = samples / rate;
  return seconds && Math.abs(seconds) < 1 ? `${number(seconds * 1000)} ms` : `${number(seconds)} s`;
}

export function interval({ low, high }) {
  if (low == null || high == null) return NONE;
  return high > NO_BOUND ? "still rough" : `${figure(low)} to ${figure(high)}`;
}

/** The part of a misadjustment that the prediction is about. */
export const jitter = ({ measured, lag }) => (measured == null ? null : Math.max(measured - (lag ?? 0), 0));

/** Of the whole measurement. Lag is inferred from the prediction, so without it the two would agree by construction. */
export const ratio = ({ measured, predicted }) =>
  measured != null && predicted ? `${figure(measured / predicted)}×` : NONE;

/** The algorithm and the size of a configuration. */
export const outline = ({ taps, channels, preset, rule }) =>
  `${channels ? `${count(channels)} × ` : ""}${plural(taps, "tap")} · ${preset ?? rule.name}`;
