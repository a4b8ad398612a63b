// Following one filter: its description, report, history and weights.

import { Problem, filterPath, get } from "./api.js";
import { extendTrail } from "./trail.js";

/** Differs whenever anything that is drawn could. */
export const stamp = (info) => JSON.stringify([info.epoch, info.position, info.config]);

/**
 * `{name, output, info, report, details, weights, trail}`, or `{name, problem}` for a filter that cannot be shown.
 * While the filter stands still, only its description is fetched and the rest is taken from `last`.
 *
 * A replica that is not the stream's own answers from the last checkpoint, so answers can be older than earlier ones.
 */
export async function look(name, wantedOutput, last, signal) {
  try {
    const info = await get(filterPath(name), {}, signal);
    const output = Math.min(wantedOutput, info.config.outputs - 1);
    const isSame = last?.info?.epoch === info.epoch && last.output === output;
    if (isSame && last.stamp === stamp(info)) return { ...last, info };
    const answers = await Promise.all([
      get(filterPath(name, "/report"), { output }, signal),
      info.config.monitor ? get(filterPath(name, "/details"), { output }, signal) : null,
      get(filterPath(name, "/weights"), {}, signal),
    ]);
    const [report, details, { weights }] = answers;
    const position = Math.min(...answers.filter(Boolean).map((answer) => answer.position));
    if (isSame && info.streaming && position < last.position) return last;
    const view = { name, output, info, report, details, weights, position, stamp: stamp({ ...info, position }) };
    return { ...view, trail: extendTrail(last, view) };
  } catch (error) {
    if (error instanceof Problem && !error.retryable) return { name, problem: error };
    throw error;
  }
}
