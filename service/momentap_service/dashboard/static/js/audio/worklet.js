// On the audio thread: plays white noise, and pairs each sample with the one that the microphone gives at that moment.

const FRAME_SAMPLES = 4096;
const UNIT_POWER = Math.sqrt(3); // Uniform noise between ±√3 has power 1.

class Probe extends AudioWorkletProcessor {
  static parameterDescriptors = [{ name: "level", defaultValue: 0, minValue: 0, maxValue: 1 / UNIT_POWER }];

  #frame = new Float32Array(2 * FRAME_SAMPLES);
  #filled = 0;

  process([[heard]], [[played]], { level }) {
    for (let n = 0; n < played.length; n++) {
      // A parameter that is not moving has one value. An input that is not flowing has no channel.
      played[n] = (level[n] ?? level[0]) * UNIT_POWER * (2 * Math.random() - 1);
      this.#frame[this.#filled++] = played[n];
      this.#frame[this.#filled++] = heard?.[n] ?? 0;
      if (this.#filled === this.#frame.length) {
        this.port.postMessage(this.#frame);
        this.#filled = 0;
      }
    }
    return true;
  }
}

registerProcessor("probe", Probe);
