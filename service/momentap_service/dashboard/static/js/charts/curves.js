// What each chart draws. A chart is given `views`, the looks at one filter or at several, and one input.
//
// A line is {x, y, name, colour, dashed}; lines with one name share an entry in the legend.
// A band is a line with `high` as well, filled down to `y`.
// A line may have `ranAway(index)`, and the points of which that is true may leave the chart.

import { decibels, number } from "../format.js";
import { frequencyResponse, measuredResponse } from "./spectrum.js";
import { ofInput, response } from "./weights.js";

const MONITOR_OFF = "The monitor is off.";
const WAITING = "Waiting for samples.";
const ONE_TAP = "A filter with one tap has no frequency response.";
/** An error this far above d is no longer learning: the worst change of a system brings 6 dB. */
const RUNAWAY_DB = 7;
/** The least that an axis spans, so that rounding does not fill a chart. */
const LEAST_SPAN = { decades: 0.6, decibels: 6 };

/**
 * Alone, a filter's lines are told apart by colour. In company the colour is the filter's, and one that has run away
 * must not flatten the others.
 */
function styler(views, view, ranAway = () => view.report.reduction_db < -RUNAWAY_DB) {
  if (views.length === 1) return (name, colour, dashed = false) => ({ name, colour, dashed });
  return (_name, _colour, dashed = false) => ({ name: view.name, colour: view.colour, dashed, ranAway });
}

/** The rate, if all the filters have one and the same. */
function sharedRate(views) {
  const [rate, ...others] = new Set(views.map(({ info }) => info.config.rate));
  return others.length ? null : rate;
}

const hasRun = ({ position }) => position > 0;

/** Why a chart that comes from the monitor is empty. */
function whyEmpty(views, otherwise) {
  if (views.length && !views.some((view) => view.details)) return MONITOR_OFF;
  return views.some(hasRun) ? otherwise : WAITING;
}

function overTime(views, linesOf) {
  const rate = sharedRate(views);
  const own = (view) => {
    const { position, error_power: error, desired_power: desired } = view.history;
    const ranAway = (index) => error[index] > desired[index] * 10 ** (RUNAWAY_DB / 10);
    const x = position.map((one) => (view.clock?.(one) ?? one) / (rate ?? 1));
    return linesOf(view, styler(views, view, ranAway), x);
  };
  return {
    unit: rate ? "seconds" : "samples",
    lines: views.filter((view) => view.details).flatMap(own),
    empty: whyEmpty(views, "Nothing to measure yet."),
  };
}

const indices = (values) => values.map((_, index) => index);
const tapUnit = (views) =>
  views.every(({ info: { config } }) => config.taps === 1 && config.inputs > 1) ? "input" : "tap";
const power = (values) => values.map((value) => (value > 0 ? 10 * Math.log10(value) : null));

/** The unit of a chart over frequency, and what turns cycles a sample into it. */
function frequencyAxis(views) {
  const rate = sharedRate(views);
  return [rate ? "Hz" : "cycles a sample", (cycles) => cycles.map((value) => value * (rate ?? 1))];
}

const MISADJUSTMENT = {
  title: "Misadjustment",
  about: "Excess error. Dashed: predicted jitter. Shaded: 95%.",
  overTime: true,
  log: true,
  leastSpan: LEAST_SPAN.decades,
  format: number,
  draw: (views) =>
    overTime(views, ({ history }, style, x) => [
      { x, y: history.measured, ...style("measured", "series-0") },
      { x, y: history.predicted, ...style("predicted", "series-1", true) },
      { x, y: history.low, high: history.high, ...style("95% interval", "series-0") },
    ]),
};

const ERROR_POWER = {
  title: "Error power",
  about: "The learning curve, in dB.",
  overTime: true,
  leastSpan: LEAST_SPAN.decibels,
  format: decibels,
  draw: (views) =>
    overTime(views, ({ history }, style, x) => [
      { x, y: power(history.error_power), ...style("error e", "series-0") },
      ...(views.length === 1 ? [{ x, y: power(history.desired_power), ...style("signal d", "muted") }] : []),
    ]),
};

export const IMPULSE_RESPONSE = {
  title: "Impulse response",
  about: "The weights as they are now.",
  format: number,
  draw(views, input) {
    // Under alignment a tap's number depends on the delay that was taken out, and its time does not.
    const isTimed = views.some(({ info }) => info.config.align) && views.every(({ info }) => info.config.rate);
    return {
      unit: isTimed ? "ms" : tapUnit(views),
      lines: views.flatMap((view) => {
        const { re, im } = response(view.weights, view.info.config, input, view.output);
        const time = (tap) => (1000 * (tap + (view.info.config.align ? view.report.delay : 0))) / view.info.config.rate;
        const [x, style] = [isTimed ? indices(re).map(time) : indices(re), styler(views, view)];
        if (!im) return [{ x, y: re, ...style("weight", "series-0") }];
        return [
          { x, y: re, ...style("real", "series-0") },
          { x, y: im, ...style("imaginary", "series-1", true) },
        ];
      }),
    };
  },
};

export const FREQUENCY_RESPONSE = {
  title: "Frequency response",
  about: "The gain in dB. Dashed: not excited, so unknown.",
  leastSpan: LEAST_SPAN.decibels,
  format: decibels,
  draw(views, input) {
    const [unit, along] = frequencyAxis(views);
    const long = views.filter(({ info }) => info.config.taps > 1);
    function lines(view) {
      const { config } = view.info;
      const { cycles, gain, unknown, low, high } = view.spectrum
        ? measuredResponse(view.spectrum, config, input)
        : frequencyResponse(response(view.weights, config, input, view.output));
      const [x, style] = [along(cycles), styler(views, view)];
      return [
        { x, y: gain, ...style("gain", "series-0") },
        unknown && { x, y: unknown, ...style("not excited", "muted", true) },
        low && views.length === 1 && { x, y: low, high, ...style("95% interval", "series-0") },
      ].filter(Boolean);
    }
    const empty = views.length && !long.length ? ONE_TAP : views.some(hasRun) ? "The weights are all zero." : WAITING;
    return { unit, empty, lines: long.flatMap(lines) };
  },
};

export const COHERENCE = {
  title: "Coherence",
  about: "The share of the signal that the response explains.",
  range: [0, 1.05],
  format: number,
  draw(views, input) {
    const [unit, along] = frequencyAxis(views);
    const lines = views
      .filter((view) => view.spectrum && hasRun(view))
      .map((view) => {
        const { cycles, coherence } = measuredResponse(view.spectrum, view.info.config, input);
        return { x: along(cycles), y: coherence, ...styler(views, view)("coherence", "series-0") };
      });
    return { unit, lines, empty: whyEmpty(views, ONE_TAP) };
  },
};

const VARIANCE = {
  title: "Variance per tap",
  about: "How much each weight jitters. Dashed: predicted.",
  log: true,
  leastSpan: LEAST_SPAN.decades,
  format: number,
  draw(views, input) {
    const line = (view, key, colour, dashed) => {
      const y = ofInput(view.details.variance[key] ?? [], view.info.config, input);
      return { x: indices(y), y, ...styler(views, view)(key, colour, dashed) };
    };
    return {
      unit: tapUnit(views),
      empty: whyEmpty(views, "Shown once the weights have settled."),
      lines: views
        .filter((view) => view.details)
        .flatMap((view) => [line(view, "measured", "series-0"), line(view, "predicted", "series-1", true)]),
    };
  },
};

export const CURVES = [MISADJUSTMENT, ERROR_POWER, IMPULSE_RESPONSE, FREQUENCY_RESPONSE, COHERENCE, VARIANCE];
