// An eye on the microphone: its level, and what would spoil the measurement.

const CLIPPING = 0.999;
const SILENT_DB = -90;
const PATIENCE_SECONDS = 2.5; // Sound may take this long to come round, and a warning stays this long.

export class Meter {
  decibels = -Infinity;
  #rate;
  #sinceSound = 0;
  #sinceClip = Infinity;

  constructor(rate) {
    this.#rate = rate;
  }

  /** Take a frame of interleaved x and d. */
  add(frame) {
    const heard = frame.filter((_, index) => index % 2);
    const seconds = heard.length / this.#rate;
    this.decibels = 10 * Math.log10(heard.reduce((sum, value) => sum + value * value, 0) / heard.length);
    this.#sinceSound = this.decibels > SILENT_DB ? 0 : this.#sinceSound + seconds;
    this.#sinceClip = heard.some((value) => Math.abs(value) >= CLIPPING) ? 0 : this.#sinceClip + seconds;
  }

  get warning() {
    if (this.#sinceClip < PATIENCE_SECONDS)
      return "The microphone is clipping, which distorts the response. Turn the volume down.";
    if (this.#sinceSound > PATIENCE_SECONDS) return "The microphone is silent. Check that it is not muted.";
    return null;
  }
}
