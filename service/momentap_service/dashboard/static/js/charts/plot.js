// uPlot's options for a set of lines. A logarithmic chart is given logarithms, and only labels them as powers.

import { compact, number } from "../format.js";
import { ink } from "../theme.js";

const FONT = "12px system-ui, sans-serif";
const MOST_DOTTED = 48;

/** `columns` are the lines as drawn: a band is two of them, the upper one first. `fit` may narrow the range of y. */
export function plotOptions(columns, { unit, log, range, leastSpan = 0, fit }) {
  const axis = {
    stroke: ink("muted"),
    font: FONT,
    grid: { stroke: ink("grid"), width: 1 },
    ticks: { show: false },
    gap: 6,
  };
  const whole = unit === "tap" || unit === "input";
  const logAxis = { splits: decades, values: (_, splits) => splits.map(powerOfTen) };
  return {
    legend: { show: false },
    padding: [10, 16, 0, 0],
    cursor: { y: false, points: { show: false }, drag: { setScale: false } },
    scales: { x: { time: false }, y: { range: (_, low, high) => range ?? padded(...fit(low, high), leastSpan) } },
    axes: [
      {
        ...axis,
        size: 24,
        space: 70,
        label: unit,
        labelFont: FONT,
        labelSize: 18,
        values: labels,
        filter: whole ? integers : undefined,
      },
      { ...axis, size: 54, ...(log ? logAxis : { splits: evenly, values: labels }) },
    ].map((one) => Object.fromEntries(Object.entries(one).filter(([, value]) => value !== undefined))),
    series: [{}, ...columns.map((column) => series(column, whole))],
    bands: columns.flatMap(({ edge, colour }, index) =>
      edge === "high" ? [{ series: [index + 1, index + 2], fill: translucent(ink(colour)) }] : [],
    ),
  };
}

function series({ colour, dashed, edge }, whole) {
  const dotted = (plot) => !edge && !dashed && plot.data[0].length <= (whole ? MOST_DOTTED : 2);
  return {
    stroke: edge ? "transparent" : ink(colour),
    width: dashed ? 1.75 : 1.5,
    dash: dashed ? [6 * devicePixelRatio, 4 * devicePixelRatio] : [],
    points: { show: dotted, size: 5, fill: ink(colour) },
  };
}

const translucent = (rgb) => rgb.replace("rgb(", "rgba(").replace(")", ", 0.2)");

const integers = (_, splits) => splits.map((value) => (Number.isInteger(value) ? value : null));

/** Short labels, unless a deep zoom would make two of them the same. */
function labels(_, splits) {
  const short = splits.filter((value) => value != null).map(compact);
  const write = new Set(short).size === short.length ? compact : (value) => String(Number(value.toPrecision(12)));
  return splits.map((value) => (value == null ? "" : write(value)));
}

function padded(low, high, leastSpan) {
  if (low == null) return [0, 1];
  const span = Math.max(high - low, leastSpan, 1e-3 * Math.abs(high)) || 1;
  return [(low + high) / 2 - 0.55 * span, (low + high) / 2 + 0.55 * span];
}

function powerOfTen(exponent) {
  const value = 10 ** exponent;
  return value > 99_999 ? value.toExponential(0).replace("e+", "e") : number(value);
}

/** About four round values. uPlot's own give out at the sizes that weights reach when they run away. */
function evenly(_plot, _axis, low, high) {
  const least = (high - low) / 6;
  const stride = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((one) => one >= least);
  const first = Math.ceil(low / stride);
  return Array.from({ length: Math.floor(high / stride) - first + 1 }, (_, index) => (first + index) * stride);
}

/** About six round values between two logarithms. */
function decades(_plot, _axis, low, high) {
  const span = high - low;
  const within = span < 2.2 ? [1, 2, 5] : span < 3.2 ? [1, 3] : [1];
  const stride = Math.ceil(span / 7);
  const splits = [];
  for (let power = Math.floor(low / stride) * stride; power <= high; power += stride) {
    splits.push(...within.map((digit) => power + Math.log10(digit)));
  }
  return splits.filter((value) => value >= low && value <= high);
}
