// A report's figures.

import { response, strongestTap } from "../charts/weights.js";
import { h } from "../dom.js";
import { NONE, decibels, duration, figure, interval, jitter, number, ratio } from "../format.js";

/** With less reduction than this, the strongest tap may be noise. */
const LEAST_REDUCTION_DB = 0.5;

export function tiles(view) {
  const { report, info } = view;
  if (info.config.constellation) return equaliserTiles(report, info.config);
  const { misadjustment, covariance, c, drift_ppm: drift } = report;
  const { rate, monitor } = info.config;
  const hasMomentum = c != null && c !== report.effective_step;
  const span = (samples) => (rate || samples == null ? duration(samples, rate) : `${number(samples)} samples`);
  const monitored = [
    tile("Misadjustment", figure(misadjustment.measured), note("95%:", interval(misadjustment))),
    tile("Jitter", figure(jitter(misadjustment)), "the part from noise"),
    tile("Lag", figure(misadjustment.lag), "the part from falling behind"),
    tile(
      "Predicted jitter",
      figure(misadjustment.predicted),
      note("misadjustment is", ratio(misadjustment)),
      note("small-step theory", figure(misadjustment.small_step)),
    ),
    tile("Reduction", decibels(report.reduction_db), "power of d over e"),
    tile("Covariance", figure(covariance.measured), note("predicted", figure(covariance.predicted))),
    tile("Effective step", figure(report.effective_step), hasMomentum ? `c = ${figure(c)}` : "μ/(1−γ)"),
    tile("Time constant", span(report.time_constant), "of an average mode"),
  ];
  return [
    monitor && monitored,
    report.delay != null &&
      tile("Delay", span(delay(view)), "to the strongest tap", Boolean(drift) && `drift ${figure(drift)} ppm`),
  ];
}

function equaliserTiles({ evm, carrier_offset: offset, delay: symbols }, { rate }) {
  return [
    tile("EVM", evm == null ? NONE : `${figure(100 * evm)}%`, Boolean(evm) && decibels(20 * Math.log10(evm))),
    tile("Carrier offset", figure(offset && offset * (rate ?? 1)), rate ? "Hz" : "cycles a symbol"),
    tile("Delay", number(symbols), "symbols behind the known ones"),
  ];
}

/** Samples from x to its strongest arrival in d: what alignment took out, and the rest, which is in the weights. */
export function delay({ report, weights, info: { config }, output }) {
  const isFound = !config.monitor || (report.state !== "unrelated" && report.reduction_db > LEAST_REDUCTION_DB);
  return isFound && report.position ? report.delay + strongestTap(response(weights, config, 0, output)) : null;
}

const note = (words, value) => value !== NONE && `${words} ${value}`;

export function tile(label, value, ...notes) {
  const small = notes.map((text) => text && h("small", {}, text));
  return h("div", {}, h("dt", {}, label), h("dd", {}, h("b", {}, value), small));
}
