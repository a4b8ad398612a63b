// Following one filter: its description, reports, history, weights and frequency response.

import { Problem, filterPath, get } from "./api.js";
import { outputCount } from "./charts/weights.js";
import { extendTrail } from "./trail.js";

/** Differs whenever anything that is drawn could. A call that diverges moves nothing but the report's state. */
const stamp = ({ epoch, config }, position, { state, exact }) =>
  JSON.stringify([epoch, config, position, state, exact]);

/**
 * `{name, output, info, report, reports, details, spectrum, weights, trail}`, or `{name, problem}` for a filter that
 * cannot be shown. While the filter stands still, all but its description is taken from `last`.
 *
 * A replica that is not the stream's own answers from the last checkpoint, so answers can be older than earlier ones.
 */
export async function look(name, wantedOutput, last, signal) {
  const read = (rest, query) => get(filterPath(name, rest), query, signal);
  try {
    const info = await read("");
    const { config } = info;
    const output = Math.min(wantedOutput, outputCount(config) - 1);
    const report = await read("/report", { output });
    const isSame = last?.info?.epoch === info.epoch && last.output === output;
    if (isSame && last.stamp === stamp(info, info.position, report)) return { ...last, info };

    const answers = await Promise.all([
      read("/weights"),
      outputCount(config) > 1 ? read("/reports") : null,
      config.monitor ? read("/details", { output }) : null,
      config.monitor && config.taps > 1 ? read("/response", { output }) : null,
    ]);
    const [{ weights }, every, details, spectrum] = answers;
    const position = Math.min(...[report, ...answers].filter(Boolean).map((answer) => answer.position));
    if (isSame && info.streaming && position < last.position) return last;
    const reports = every?.reports.with(output, report) ?? [report];
    const view = { name, output, info, report, reports, details, spectrum, weights, position };
    return { ...view, stamp: stamp(info, position, report), trail: extendTrail(last, view) };
  } catch (error) {
    if (error instanceof Problem && !error.retryable) return { name, problem: error };
    throw error;
  }
}
