// Identifying the path from the visitor's loudspeaker to their microphone, with a filter in the service.

import { connect } from "../../momentap.js";
import { call, filterPath, serviceUrl } from "../api.js";
import { microphones, openDuplex, whenAborted } from "../audio/duplex.js";
import { Meter } from "../audio/meter.js";
import { alertBox, button, fill, h, select } from "../dom.js";
import { labelled } from "../forms/fields.js";
import { savedToken } from "../token.js";
import { filterPage } from "./filter.js";

const LENGTHS_MS = [32, 64, 128, 256, 512];
const MOST_BEHIND_SECONDS = 40; // More than the client tries to reconnect for, so that its own error comes first.
const ABOUT =
  "Plays a soft hiss and learns how it reaches your microphone: the response of the loudspeaker, the room and the " +
  "microphone together. Take headphones off, and keep still while it listens.";
const KEPT = "The sound goes to this service. The filter stays there, holding its last seconds, until you delete it.";

export function microphonePage({ catalogue, mark, signal }) {
  const device = select([["", "default"]]);
  const length = Object.assign(select(LENGTHS_MS.map((ms) => [ms, `${ms} ms`])), { value: 128 });
  const level = h("input", { type: "range", min: -50, max: -12, value: -30, oninput: setLevel });
  const heard = h("meter", { min: -80, max: 0, low: -65, high: -6, optimum: -30, value: -80 });
  const [levelField, heardField] = [labelled("Level played", level, " "), labelled("Level heard", heard, " ")];
  const toggle = button(".primary", "Start", () => (session ? stop() : start()));
  const [status, warning, alert] = [h("span.note", { role: "status" }), h("p.warning", { role: "status" }), alertBox()];
  const result = h("div");
  let session, duplex, shown;

  async function start() {
    const own = (session = new AbortController());
    const fail = (error) => own === session && stop(error);
    showRunning("Opening the microphone…");
    try {
      const opened = await openDuplex(device.value, own.signal, () =>
        fail(new Error("The microphone was disconnected.")),
      );
      listMicrophones();
      fill(status, "Preparing the filter, which is slow only the first time…");
      const [name, { rate }] = [newName(), opened];
      const config = { taps: Math.round((rate * length.value) / 1000), rate, align: true, dtype: "float32" };
      // Not left to `connect`, which would not wait as long as a first compilation can take.
      await call("PUT", filterPath(name), { body: config });
      own.signal.throwIfAborted();
      const onstatus = (state) =>
        own === session && fill(status, state === "connected" ? "Listening." : "Reconnecting…");
      const filter = await connect(serviceUrl, name, { token: savedToken(), onstatus });
      whenAborted(own.signal, () => filter.close().catch((error) => fill(alert, alert.textContent || error.message)));
      if (own.signal.aborted) return;
      stream(opened, filter, fail);
      showFilter(name);
    } catch (error) {
      fail(error);
    }
  }

  function stream(opened, filter, fail) {
    const meter = new Meter(opened.rate);
    const stubborn =
      opened.stillOn.length > 0 &&
      `This browser keeps its ${opened.stillOn.join(" and ")} on, which spoils the result.`;
    opened.listen((frame) => {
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
    showRunning(shown && "Stopped.");
    showHeard(-Infinity);
    fill(alert, error?.message);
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

  function showFilter(name) {
    shown?.abort();
    shown = new AbortController();
    mark([name]);
    result.replaceChildren(
      filterPage({ names: [name], catalogue, signal: AbortSignal.any([signal, shown.signal]), heading: "h2" }),
    );
  }

  async function listMicrophones() {
    const chosen = device.value;
    const found = (await microphones()).filter(([id]) => id !== "default");
    device.replaceChildren(...select([["", "default"], ...found]).options);
    device.value = found.some(([id]) => id === chosen) ? chosen : "";
  }

  signal.addEventListener("abort", () => stop());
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

/** Named by the local time, so that each measurement is kept and the list has them in order. */
function newName() {
  const local = new Date(Date.now() - 60_000 * new Date().getTimezoneOffset());
  return `room-${local.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}`;
}
