// Keeping the page current. Short requests need no reconnecting, and any replica can answer them.

import { Problem } from "./api.js";

const SLOWEST_MS = 5000;
/** A loop rests this many times as long as it worked, so that a large filter or a busy service is asked less. */
const REST = 3;

const sleepers = new Set();

/** Run `task` now, and again every `ms` until `signal` aborts. Nothing runs while the tab is hidden. */
export async function poll(signal, ms, task) {
  let failures = 0;
  while (!signal.aborted) {
    const started = performance.now();
    try {
      await task();
      failures = 0;
    } catch (error) {
      if (!(error instanceof Problem)) reportError(error);
      failures += 1;
    }
    await sleep(Math.min(Math.max(ms * 2 ** failures, REST * (performance.now() - started)), SLOWEST_MS));
    while (document.hidden && !signal.aborted) await sleep(SLOWEST_MS);
  }
}

/** Make every loop run now, after a change that it should show. */
export function refresh() {
  for (const wake of sleepers) wake();
}

function sleep(ms) {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, ms);
    function wake() {
      clearTimeout(timer);
      sleepers.delete(wake);
      resolve();
    }
    sleepers.add(wake);
  });
}

document.addEventListener("visibilitychange", refresh);
window.addEventListener("online", refresh);
