// What each chart draws. A chart is given `views`, the looks at one filter or at several, and one input.
//
// A line is {x, y, name, colour, dashed}; lines with one name share an entry in the legend.
// A band is a line with `high` as well, filled down to `y`.

import { decibels, number } from "../format.js";
import { frequencyResponse } from "./spectrum.js";
import { ofInput, response } from "./weights.js";

const MONITOR_OFF = "The monitor is off.";

/** Alone, a filter's lines are told apart by colour; in company, the colour is the filter's. */
function styler(views, view) {
  if (views.length === 1) return (name, colour, dashed = false) => ({ name, colour, dashed });
  return (_name, _colour, dashed = false) => ({ name: view.name, colour: view.colour, dashed });
}

/** The rate, if all the filters have one and the same. */
function sharedRate(views) {
  const [rate, ...others] = new Set(views.map(({ info }) => info.config.rate));
  return others.length ? null : rate;
}

const hasRun = ({ history }) => history.position.length > 0;

function overTime(views, linesOf) {
  const rate = sharedRate(views);
  const at = (positions) => positions.map((position) => position / (rate ?? 1));
  const monitored = views.filter((view) => view.details);
  return {
    unit: rate ? "seconds" : "samples",
    lines: monitored.flatMap((view) => linesOf(view, styler(views, view), at(view.history.position))),
    empty: !monitored.length
      ? MONITOR_OFF
      : monitored.some(hasRun)
        ? "Nothing to measure yet."
        : "Waiting for samples.",
  };
}

const indices = (values) => values.map((_, index) => index);
const tapUnit = (views) =>
  views.every(({ info: { config } }) => config.taps === 1 && config.inputs > 1) ? "input" : "tap";
const power = (values) => values.map((value) => (value > 0 ? 10 * Math.log10(value) : null));

export const CURVES = [
  {
    title: "Misadjustment",
    about: "Excess error over the least possible. Dashed: predicted. Shaded: 95%.",
    log: true,
    format: number,
    draw: (views) =>
      overTime(views, ({ history }, style, x) => [
        { x, y: history.measured, ...style("measured", "series-0") },
        { x, y: history.predicted, ...style("predicted", "series-1", true) },
        { x, y: history.low, high: history.high, ...style("95% interval", "series-0") },
      ]),
  },
  {
    title: "Error power",
    about: "The learning curve, in dB.",
    format: decibels,
    draw: (views) =>
      overTime(views, ({ history }, style, x) => [
        { x, y: power(history.error_power), ...style("error e", "series-0") },
        ...(views.length === 1 ? [{ x, y: power(history.desired_power), ...style("signal d", "muted") }] : []),
      ]),
  },
  {
    title: "Impulse response",
    about: "The weights as they are now.",
    format: number,
    draw: (views, input) => ({
      unit: tapUnit(views),
      lines: views.flatMap((view) => {
        const { re, im } = response(view.weights, view.info.config, input, view.output);
        const [x, style] = [indices(re), styler(views, view)];
        if (!im) return [{ x, y: re, ...style("weight", "series-0") }];
        return [
          { x, y: re, ...style("real", "series-0") },
          { x, y: im, ...style("imaginary", "series-1", true) },
        ];
      }),
    }),
  },
  {
    title: "Frequency response",
    about: "The gain of the weights, in dB.",
    format: decibels,
    draw(views, input) {
      const rate = sharedRate(views);
      const long = views.filter(({ info }) => info.config.taps > 1);
      return {
        unit: rate ? "Hz" : "cycles a sample",
        empty: long.length ? "The weights are all zero." : "A filter with one tap has no frequency response.",
        lines: long.map((view) => {
          const { cycles, gain } = frequencyResponse(response(view.weights, view.info.config, input, view.output));
          return { x: cycles.map((f) => f * (rate ?? 1)), y: gain, ...styler(views, view)("gain", "series-0") };
        }),
      };
    },
  },
  {
    title: "Variance per tap",
    about: "How much each weight jitters. Dashed: predicted.",
    log: true,
    format: number,
    draw(views, input) {
      const monitored = views.filter((view) => view.details);
      const line = (view, key, colour, dashed) => {
        const y = ofInput(view.details.variance[key] ?? [], view.info.config, input);
        return { x: indices(y), y, ...styler(views, view)(key, colour, dashed) };
      };
      return {
        unit: tapUnit(views),
        empty: monitored.length ? "Shown once the weights have settled." : MONITOR_OFF,
        lines: monitored.flatMap((view) => [
          line(view, "measured", "series-0"),
          line(view, "predicted", "series-1", true),
        ]),
      };
    },
  },
];
