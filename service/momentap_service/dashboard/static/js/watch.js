// Following one filter: its description, report, history and weights.

import { Problem, filterPath, get } from "./api.js";

/** Differs whenever anything that is drawn could. */
export const stamp = (info) => JSON.stringify([info.epoch, info.position, info.config]);

/**
 * `{name, output, info, report, details, weights}`, or `{name, problem}` for a filter that cannot be shown.
 * While the filter stands still, only its description is fetched and the rest is taken from `last`.
 */
export async function look(name, wantedOutput, last, signal) {
  try {
    const info = await get(filterPath(name), {}, signal);
    const output = Math.min(wantedOutput, info.config.outputs - 1);
    if (last?.info && last.output === output && stamp(last.info) === stamp(info)) return { ...last, info };
    const [report, details, { weights }] = await Promise.all([
      get(filterPath(name, "/report"), { output }, signal),
      info.config.monitor ? get(filterPath(name, "/details"), { output }, signal) : null,
      get(filterPath(name, "/weights"), {}, signal),
    ]);
    return { name, output, info, report, details, weights };
  } catch (error) {
    if (error instanceof Problem && !error.retryable) return { name, problem: error };
    throw error;
  }
}
