// A filter over time. The service's history spans the whole run, so it grows coarse; the trail is the last minute or so.

const MOST_POINTS = 150;

/** The trail of the look `last`, with a point for the look `now`. */
export function extendTrail(last, now) {
  if (!last?.details || !now.details || last.info.epoch !== now.info.epoch || last.output !== now.output) return [];
  const [before, after] = [last.details.history, now.details.history];
  const [from, to] = [before.position.at(-1) ?? 0, after.position.at(-1) ?? 0];
  if (to <= from) return last.trail.filter(({ position }) => position <= to);

  // Points are only ever merged, so both histories have a boundary here, and agree on all that is before it.
  const shared = after.position.findLast((position) => position < from) ?? 0;
  const power = (key) =>
    (energySince(shared, after, after[key]) - energySince(shared, before, before[key])) / (to - from);
  const point = { position: to, error_power: power("error_power"), desired_power: power("desired_power") };
  return [...last.trail.slice(1 - MOST_POINTS), { ...point, ...now.report.misadjustment }];
}

/** A history without a newest point that has only just begun, and so would make the curve's end flicker. */
export function withoutStub(history) {
  const [span] = history.position;
  const [before, end] = history.position.slice(-2);
  if (!(history.position.length > 16 && end - before < span / 2)) return history;
  return Object.fromEntries(Object.entries(history).map(([key, column]) => [key, column.slice(0, -1)]));
}

/** A trail as columns, which is how a history comes. */
export function asHistory(trail) {
  const keys = ["position", "error_power", "desired_power", "measured", "predicted", "low", "high"];
  return Object.fromEntries(keys.map((key) => [key, trail.map((point) => point[key])]));
}

function energySince(start, { position }, powers) {
  return position.reduce((sum, end, i) => (end > start ? sum + powers[i] * (end - (position[i - 1] ?? 0)) : sum), 0);
}
