// The frequency response: as the monitor gives it, or from the weights alone when the monitor is off.

const FEWEST_BINS = 1024;
const DEPTH_DB = 120; // Below the peak by more than this, a null would only flatten the rest of the curve.
const DEVIATIONS = 2; // The half-width of a 95% interval.
const ERROR_DEPTH_DB = 20; // How far below the least gain a band may reach. It has no end where the error is the larger.

/**
 * One input's part of the service's response: `{cycles, coherence}`, and in dB the `gain` between `low` and `high`
 * where x has excited it, and elsewhere as `unknown`.
 */
export function measuredResponse(spectrum, { inputs, rate }, input) {
  const own = (key) => spectrum[key].map((row) => (inputs > 1 ? row[Math.min(input, inputs - 1)] : row));
  const [sizes, deviation, excited] = [
    own("values").map((pair) => Math.hypot(...pair)),
    own("deviation"),
    own("excited"),
  ];
  const gain = floored(sizes.map(inDecibels));
  const where = (isExcited, values) => values.map((value, bin) => (excited[bin] === isExcited ? value : null));
  const lowest = gain.reduce((a, b) => Math.min(a, b)) - ERROR_DEPTH_DB;
  const edge = (sign) => sizes.map((size, bin) => inDecibels(Math.max(size + sign * DEVIATIONS * deviation[bin], 0)));
  const isZero = !sizes.some(Boolean);
  return {
    cycles: spectrum.frequencies.map((frequency) => frequency / (rate ?? 1)),
    coherence: own("coherence"),
    gain: where(true, gain),
    unknown: where(false, gain),
    low: isZero
      ? null
      : where(
          true,
          edge(-1).map((value) => Math.max(value, lowest)),
        ),
    high: where(true, edge(1)),
  };
}

const inDecibels = (size) => 20 * Math.log10(size);

function floored(gain) {
  const floor = gain.reduce((a, b) => Math.max(a, b)) - DEPTH_DB;
  return gain.map((value) => Math.max(value, floor));
}

/** `{cycles, gain}`: dB against cycles a sample, from 0 to ½, or from -½ for complex weights. */
export function frequencyResponse({ re, im }) {
  const size = Math.max(FEWEST_BINS, 2 ** Math.ceil(Math.log2(2 * re.length)));
  const [real, imaginary] = [new Float64Array(size), new Float64Array(size)];
  real.set(re);
  imaginary.set(im ?? []);
  transform(real, imaginary);

  const first = im ? -size / 2 : 0;
  const bins = Array.from({ length: size / 2 - first + 1 }, (_, i) => first + i);
  const gain = bins.map((bin) => inDecibels(Math.hypot(real.at(bin), imaginary.at(bin))));
  return { cycles: bins.map((bin) => bin / size), gain: floored(gain) };
}

/** The discrete Fourier transform in place, for a length that is a power of two. */
function transform(re, im) {
  const size = re.length;
  const bits = Math.log2(size);
  for (let i = 0; i < size; i++) {
    let j = 0;
    for (let bit = 0; bit < bits; bit++) j = (j << 1) | ((i >> bit) & 1);
    if (i < j) [re[i], re[j], im[i], im[j]] = [re[j], re[i], im[j], im[i]];
  }
  for (let half = 1; half < size; half *= 2) {
    for (let k = 0; k < half; k++) {
      const cos = Math.cos((Math.PI * k) / half);
      const sin = -Math.sin((Math.PI * k) / half);
      for (let a = k; a < size; a += 2 * half) {
        const b = a + half;
        const turnedRe = re[b] * cos - im[b] * sin;
        const turnedIm = re[b] * sin + im[b] * cos;
        re[b] = re[a] - turnedRe;
        im[b] = im[a] - turnedIm;
        re[a] += turnedRe;
        im[a] += turnedIm;
      }
    }
  }
}
