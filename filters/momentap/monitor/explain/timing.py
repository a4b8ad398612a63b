"""Noticing a delay, a late reference or clock drift when alignment is off.

One bit a sample, whether the signal rose, is enough to find a delay. So a few seconds of both signals take little
memory and time to keep, and they are analysed only when someone asks.
"""

import numpy as np

from momentap.config import Config
from momentap.errors import InputError
from momentap.stages.alignment.delay import frame_length, locate, longest_delay, spectrum, waveform
from momentap.state import State, Stateful

_PERIODS = 8  # an analysis reads this many half seconds, and stands for one
_DRIFTS = np.arange(-600, 601, 2) * 1e-6  # those tried: sound cards' clocks differ by less
_GAPS, _FINENESS = (1, 2, 4, 8), 8  # pieces between the cross-spectra compared, and lags tried a sample


class TimingWatch(Stateful):
    """Keeps the recent slopes of x and d, and says what is wrong with their timing."""

    def __init__(self, config: Config) -> None:
        self._taps, self._rate = config.taps, config.rate
        self._period = longest_delay(config.rate) // 32  # in bytes
        self._bits = np.zeros((2, (_PERIODS + 1) * self._period), np.uint8)
        self._last, self._count = np.zeros(2), np.zeros(1, np.int64)
        self.state = {"timing.bits": self._bits, "timing.last": self._last, "timing.count": self._count}
        self._analysed = 0
        self._advice: list[str] = []

    def observe(self, x: np.ndarray, d: np.ndarray) -> None:
        """Take the next samples of one input and of d, a multiple of eight of each."""
        rose = np.empty((2, len(x)), bool)
        for row, signal in enumerate((x.real, d.real)):
            rose[row, 0], self._last[row] = signal[0] > self._last[row], signal[-1]
            np.greater(signal[1:], signal[:-1], out=rose[row, 1:])
        size = self._bits.shape[1]
        self._count += len(x) // 8
        packed = np.packbits(rose, axis=1)[:, -size:]
        at = (self._count.item() - packed.shape[1]) % size
        head = min(packed.shape[1], size - at)
        self._bits[:, at : at + head], self._bits[:, : packed.shape[1] - head] = packed[:, :head], packed[:, head:]

    def advice(self) -> list[str]:
        """Plain sentences on what alignment would mend, or none."""
        periods = self._count.item() // self._period
        if periods != self._analysed:
            recent = np.arange(max(0, periods - _PERIODS) * self._period, periods * self._period)
            x, d = np.unpackbits(self._bits.take(recent, axis=1, mode="wrap"), axis=1).astype(np.float32)
            self._analysed, self._advice = periods, self._analyse(x, d)
        return list(self._advice)

    def loaded(self) -> None:
        self._analysed, self._advice = 0, []

    def stored(self) -> State:
        """With the ring of bits unrolled, oldest first."""
        at = self._count.item() % self._bits.shape[1]
        return self.state | {"timing.bits": np.concatenate([self._bits[:, at:], self._bits[:, :at]], axis=1)}

    def restore(self, stored: State) -> None:
        super().restore(stored)
        if not 0 <= self._count.item() < 1 << 60:
            raise InputError("the snapshot's count of samples is invalid")
        self._bits[:] = np.roll(self._bits, self._count.item(), axis=1)

    def _analyse(self, x: np.ndarray, d: np.ndarray) -> list[str]:
        longest, advice = longest_delay(self._rate), []
        found = locate(x, d, 0, range(-longest, longest + longest // 16), self._taps)
        if found and found.late:
            return [
                f"The reference is late: x arrives {self._span(-found.peak)} after its effect on d, so no filter can "
                "use it. Delay d by more than that, or check that x and d are not swapped."
            ]
        if found and (found.peak >= self._taps or found.start > max(self._taps // 2, 32)):
            advice.append(
                f"There is a delay of {self._span(found.peak)} from x to d, and the filter has {self._taps} taps. "
                "Turn on align to remove the delay."
            )
        lag = found.peak if found else 0  # Strong drift smears the peak out of sight.
        if drift := _drift(x[: len(x) - lag], d[lag:], 2 * frame_length(self._rate)):
            advice.append(
                f"The clocks of x and d drift apart by about {abs(drift) * 1e6:.0f} ppm, so the response keeps "
                "moving. Turn on align to follow the drift."
            )
        return advice

    def _span(self, samples: int) -> str:
        return f"{samples} samples" + (f" ({1000 * samples / self._rate:.4g} ms)" if self._rate else "")


def _drift(x: np.ndarray, d: np.ndarray, length: int) -> float:
    """The drift that best lines up the cross-spectra of pieces of this length, if it clearly beats none."""
    count = len(d) // length
    if count <= _GAPS[-1]:
        return 0.0
    of_x, of_d = (spectrum(bits[-count * length :].reshape(count, length) - 0.5, length) for bits in (x, d))
    phases = of_d * of_x.conj()
    phases /= np.abs(phases) + 1e-9
    size, scores = _FINENESS * length, np.zeros(len(_DRIFTS))
    for gap in _GAPS:
        match = waveform((phases[gap:] * phases[:-gap].conj()).sum(axis=0), size)
        scores += np.interp(_DRIFTS * gap * size, np.arange(size) - size // 2, np.fft.fftshift(match))
    scores *= size / np.sqrt(length * sum(count - gap for gap in _GAPS))  # in standard deviations of chance
    best, still = scores.max(), scores[len(scores) // 2]
    return float(_DRIFTS[scores.argmax()]) if best > max(7, still + 1.2) else 0.0
