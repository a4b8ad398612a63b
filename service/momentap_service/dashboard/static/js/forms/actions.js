// Retune, reset, delete and download.

import { call, filterPath, get } from "../api.js";
import { weightsCsv } from "../charts/weights.js";
import { alertBox, attempt, button, h } from "../dom.js";
import { refresh } from "../poll.js";
import { openDialog } from "./dialog.js";

const WRITER = " A stream is writing to it, and will be closed.";

// Each change gives the epoch, so that it cannot hit a filter that has replaced the one on the screen.

/** Resolves to the filter's new description. */
export async function retune({ name, epoch }, changes) {
  const info = await (await call("PATCH", filterPath(name), { query: { epoch }, body: changes })).json();
  refresh();
  return info;
}

export function openReset({ name, epoch, streaming }) {
  return openDialog({
    title: `Reset ${name}?`,
    content: h("p", {}, "It forgets its weights and history, and keeps its settings.", streaming && WRITER),
    action: "Reset",
    danger: true,
    submit: () => call("POST", filterPath(name, "/reset"), { query: { epoch, force: streaming } }).then(refresh),
  });
}

export function openDelete({ name, epoch, streaming }, onDeleted) {
  const query = epoch ? { epoch } : {};
  return openDialog({
    title: `Delete ${name}?`,
    content: h("p", {}, "Its weights and settings are removed for good.", streaming && WRITER),
    action: "Delete",
    danger: true,
    submit: () => call("DELETE", filterPath(name), { query }).then(onDeleted).then(refresh),
  });
}

export function openDownload({ name, config }, output) {
  const file = async (rest, query) => (await call("GET", filterPath(name, rest), { query })).blob();
  const weights = async () => new Blob([weightsCsv((await get(filterPath(name, "/weights"))).weights, config)]);
  const kinds = [
    ["Weights", `${name}-weights.csv`, weights, "The impulse response as CSV, one tap to a row."],
    ["Report", `${name}-report.json`, () => file("/report", { output }), "The verdict and its figures, as JSON."],
    ["Snapshot", `${name}.snapshot`, () => file("/snapshot"), "The whole state, for Filter.restore."],
  ];
  const alert = alertBox();
  const rows = kinds.map(([label, filename, fetchFile, about]) => [
    button("", label, () => attempt(alert, async () => save(await fetchFile(), filename))),
    h("span.note", {}, about),
  ]);
  return openDialog({ title: `Download ${name}`, content: [h("div.downloads", {}, rows), alert] });
}

/** A plain link could not carry the token, so the file is fetched first. */
function save(blob, filename) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
