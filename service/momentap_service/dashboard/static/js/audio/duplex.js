// The visitor's loudspeaker and microphone, as frames of x (played) and d (heard).

/** Each of these would change the path while it is measured, and the first would remove the very sound sought. */
const PROCESSING = {
  echoCancellation: "echo cancellation",
  autoGainControl: "gain control",
  noiseSuppression: "noise suppression",
};
const FADE_SECONDS = 0.15;
const STALL_SECONDS = 4; // A Bluetooth loudspeaker may take two or three to wake.
const STALLED =
  "The browser plays no sound. Check that a loudspeaker is connected and that this site may play sound, and start again.";
const REFUSALS = {
  NotAllowedError: "The browser may not use the microphone. Allow it in this site's settings, and start again.",
  NotFoundError: "No microphone was found. Connect one, and start again.",
  OverconstrainedError: "That microphone is no longer there. Choose another.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};

/** `[id, label]` of each microphone. Browsers name them only once one has been allowed. */
export async function microphones() {
  const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  return devices
    .filter(({ kind, label }) => kind === "audioinput" && label)
    .map(({ deviceId, label }) => [deviceId, label]);
}

/** Open the devices, in silence, until `signal` aborts. `onlost` gets an Error if either stops working. */
export async function openDuplex(deviceId, signal, onlost) {
  if (!isSecureContext) throw new Error("Browsers give the microphone only to pages on HTTPS or on localhost.");
  const context = new AudioContext({ latencyHint: "playback" }); // At once, while the click still allows sound.
  whenAborted(signal, () => context.close());

  const off = Object.fromEntries(Object.keys(PROCESSING).map((key) => [key, false]));
  const audio = { ...off, channelCount: 1, ...(deviceId && { deviceId: { exact: deviceId } }) };
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(REFUSALS[error.name] ?? error.message);
  });
  const [track] = stream.getAudioTracks();
  whenAborted(signal, () => track.stop());
  track.addEventListener("ended", () => onlost(new Error("The microphone was disconnected.")));
  watchClock(context, signal, () => onlost(new Error(STALLED)));

  await context.audioWorklet.addModule(new URL("worklet.js", import.meta.url));
  signal.throwIfAborted();
  const mono = { channelCount: 1, channelCountMode: "explicit", outputChannelCount: [1] };
  const probe = new AudioWorkletNode(context, "probe", mono);

  return {
    rate: context.sampleRate,
    /** The processing that the browser would not turn off. */
    stillOn: Object.keys(PROCESSING)
      .filter((key) => track.getSettings()[key])
      .map((key) => PROCESSING[key]),
    /** Nothing is recorded before this. */
    listen(onframe) {
      probe.port.onmessage = ({ data }) => signal.aborted || onframe(data);
      context.createMediaStreamSource(stream).connect(probe).connect(context.destination);
    },
    /** Fade to an RMS level, in dB below full scale. */
    play(decibels) {
      probe.parameters.get("level").setTargetAtTime(10 ** (decibels / 20), context.currentTime, FADE_SECONDS);
    },
  };
}

/** A context that is suspended, or has no device, reports no error: its clock just stands still. */
function watchClock(context, signal, onstall) {
  let [last, stalled] = [0, 0];
  const timer = setInterval(() => {
    stalled = context.currentTime > last ? 0 : stalled + 1;
    last = context.currentTime;
    if (stalled >= STALL_SECONDS) onstall();
    else if (stalled) context.resume().catch(() => {}); // It fails only once the context is closed.
  }, 1000);
  whenAborted(signal, () => clearInterval(timer));
}

export function whenAborted(signal, action) {
  if (signal.aborted) action();
  else signal.addEventListener("abort", action);
}
