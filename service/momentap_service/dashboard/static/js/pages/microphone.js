// Identifying the path from the visitor's loudspeaker to their microphone, with a filter in the service.

import { microphones, openDuplex } from "../audio/duplex.js";
import { Measurement } from "../audio/measurement.js";
import { Meter } from "../audio/meter.js";
import { alertBox, button, fill, h, select } from "../dom.js";
import { labelled } from "../forms/fields.js";
import { roomPanel } from "../panels/room.js";

const LENGTHS_MS = [32, 64, 128, 256, 512];
const MOST_BEHIND_SECONDS = 40; // More than the client tries to reconnect for, so that its own error comes first.
const ABOUT =
  "Plays a soft hiss and learns how it reaches your microphone: the response of the loudspeaker, the room and the " +
  "microphone together. Take headphones off, and keep still while it listens.";
const KEPT =
  "The sound goes to this service. Leaving this page or starting again deletes the result, unless you keep it.";
const TAKEN = ["epoch_changed", "not_found", "superseded"];

export function microphonePage({ catalogue, signal }) {
  const device = select([["", "default"]]);
  const length = Object.assign(select(LENGTHS_MS.map((ms) => [ms, `${ms} ms`])), { value: 128 });
  const level = h("input", { type: "range", min: -50, max: -12, value: -30, oninput: setLevel });
  const heard = h("meter", { min: -80, max: 0, low: -65, high: -6, optimum: -30, value: -80 });
  const [levelField, heardField] = [labelled("Level played", level, " "), labelled("Level heard", heard, " ")];
  const toggle = button(".primary", "Start", () => (session ? stop() : start()));
  const [status, warning, alert] = [h("span.note", { role: "status" }), h("p.warning", { role: "status" }), alertBox()];
  const result = h("div");
  // `session` holds the devices, and `shown` the filter, which stays after Stop.
  let session, shown, duplex;

  async function start() {
    shown?.abort();
    result.replaceChildren();
    const own = (session = new AbortController());
    const lasting = (shown = new AbortController()).signal;
    const fail = (error) => own === session && stop(error);
    showRunning("Opening the microphone…");
    try {
      const opened = await openDuplex(device.value, own.signal, fail);
      listMicrophones();
      fill(status, "Preparing the filter, which is slow only the first time…");
      const [measurement, { rate }] = [new Measurement(), opened];
      const config = { taps: Math.round((rate * length.value) / 1000), rate, align: true, dtype: "float32" };
      let isConnected = true;
      const onstatus = (state) => (isConnected = state === "connected");
      await measurement.open({ config, stored: catalogue.replicated, onstatus, signal: lasting });
      if (own.signal.aborted) return;
      stream(opened, measurement.filter, fail, () => fill(status, isConnected ? "Listening." : "Reconnecting…"));
      result.replaceChildren(roomPanel(measurement, lasting));
    } catch (error) {
      fail(error);
    }
  }

  function stream(opened, filter, fail, onframe) {
    const meter = new Meter(opened.rate);
    const stubborn =
      opened.stillOn.length > 0 &&
      `This browser keeps its ${opened.stillOn.join(" and ")} on, which spoils the result.`;
    opened.listen((frame) => {
      onframe();
      filter.send(frame).catch(fail);
      meter.add(frame);
      showHeard(meter.decibels, meter.warning ?? stubborn);
      if (filter.pending > MOST_BEHIND_SECONDS * opened.rate)
        fail(new Error("The service cannot keep up. Try a shorter response."));
    });
    duplex = opened;
    setLevel();
  }

  function stop(error) {
    session?.abort();
    session = duplex = null;
    if (!result.firstChild) shown?.abort();
    showRunning(result.firstChild && "Stopped.");
    showHeard(-Infinity);
    const isTaken = TAKEN.includes(error?.code);
    fill(alert, isTaken ? "Someone else has reset or deleted this measurement. Start again." : error?.message);
  }

  function setLevel() {
    fill(levelField.lastChild, `${level.value} dB of full scale`);
    duplex?.play(level.valueAsNumber);
  }

  function showRunning(words) {
    device.disabled = length.disabled = Boolean(session);
    fill(toggle, session ? "Stop" : "Start");
    fill(status, words);
    fill(alert);
  }

  function showHeard(decibels, trouble) {
    heard.value = Math.max(decibels, heard.min);
    fill(heardField.lastChild, Number.isFinite(decibels) ? `${Math.round(decibels)} dB of full scale` : "nothing");
    fill(warning, trouble);
  }

  async function listMicrophones() {
    const chosen = device.value;
    const found = (await microphones()).filter(([id]) => id !== "default");
    device.replaceChildren(...select([["", "default"], ...found]).options);
    device.value = found.some(([id]) => id === chosen) ? chosen : "";
  }

  signal.addEventListener("abort", () => (stop(), shown?.abort()));
  listMicrophones();
  setLevel();
  showHeard(-Infinity);

  const fields = [
    labelled("Microphone", device),
    labelled("Response length", length, "Longer for a room that echoes."),
    levelField,
    heardField,
  ];
  return h(
    "div.stack",
    {},
    h("header.head", {}, h("div", {}, h("h1.title", {}, "Measure this room"), h("p.note", {}, ABOUT))),
    h(
      "section.card.listen",
      { "aria-label": "Measurement" },
      h("div.fields", {}, fields),
      warning,
      alert,
      h("div.buttons", {}, toggle, status, h("small", {}, KEPT)),
    ),
    result,
  );
}
