// A report's verdict, advice and figures.

import { h } from "../dom.js";
import { decibels, duration, figure, interval, number, ratio } from "../format.js";
import { badge, meaning } from "../verdict.js";

export function verdict({ state, advice }, { monitor }) {
  return [
    monitor && h("p", {}, badge(state), " ", h("strong", {}, meaning(state))),
    advice.length > 0 &&
      h(
        "ul",
        {},
        advice.map((sentence) => h("li", {}, sentence)),
      ),
  ];
}

export function tiles(report, { rate }) {
  const { misadjustment, covariance, c, delay, drift_ppm: drift } = report;
  const hasMomentum = c != null && c !== report.effective_step;
  const span = (label, samples, note) =>
    rate ? tile(label, duration(samples, rate), note) : tile(label, number(samples), `samples, ${note}`);
  return [
    tile("Misadjustment", figure(misadjustment.measured), `95%: ${interval(misadjustment)}`),
    tile("Predicted", figure(misadjustment.predicted), `measured is ${ratio(misadjustment)}`),
    tile("Reduction", decibels(report.reduction_db), "power of d over e"),
    tile("Covariance", figure(covariance.measured), `predicted ${figure(covariance.predicted)}`),
    tile("Effective step", figure(report.effective_step), hasMomentum ? `c = ${figure(c)}` : "μ/(1−γ)"),
    span("Time constant", report.time_constant, "average mode"),
    delay != null && span("Delay", delay, drift ? `drift ${figure(drift)} ppm` : "no clock drift"),
  ];
}

const tile = (label, value, note) =>
  h("div", {}, h("dt", {}, label), h("dd", {}, h("b", {}, value), h("small", {}, note)));
