"""Noticing a late reference, and when alignment is off also a delay or clock drift.

One bit a sample, whether the signal rose, is enough to find a delay. So a few seconds of both signals take little
memory and time to keep, and they are analysed only when someone asks and the filter may be mistimed. Speech can be
made out from those bits, so a snapshot holds only what was found in them.
"""

from typing import NamedTuple

import numpy as np

from momentap.config import Config
from momentap.jit.compile import kernel
from momentap.monitor.collect.probe import unsigned
from momentap.monitor.collect.statistics import Progress, Window, is_bursty, tracking_score
from momentap.stages.alignment.delay import frame_length, locate, longest_delay, spectrum, waveform
from momentap.state import State

_PERIODS = 8  # an analysis reads this many half seconds, and stands for one
_DRIFTS = np.arange(-600, 601, 2) * 1e-6  # those tried: sound cards' clocks differ by less
_GAPS, _FINENESS = (1, 2, 4, 8), 8  # pieces between the cross-spectra compared, and lags tried a sample


class Timing(NamedTuple):
    """What is wrong with the timing of x and d. Each is 0 if it is not."""

    late: float = 0  # samples by which x comes after its effect
    delay: float = 0  # samples from x to d, if the filter cannot span them well
    drift: float = 0

    def sentences(self, config: Config) -> list[str]:
        def span(samples: float) -> str:
            return f"{samples:.0f} samples" + (f" ({1000 * samples / config.rate:.4g} ms)" if config.rate else "")

        if self.late:
            return [
                f"The reference is late. x arrives {span(self.late)} after its effect on d, so no filter can use it. "
                "Delay d by more than that, or check that x and d are not swapped."
            ]
        delay = (
            f"There is a delay of {span(self.delay)} from x to d, and the filter has {config.taps} taps. "
            "Turn on align to remove the delay."
        )
        drift = (
            f"The clocks of x and d drift apart by about {abs(self.drift) * 1e6:.0f} ppm, so the response keeps "
            "moving. Turn on align to follow the drift."
        )
        return [sentence for sentence, found in ((delay, self.delay), (drift, self.drift)) if found]


def may_be_mistimed(config: Config, progress: Progress, window: Window) -> bool:
    """Whether much of d is left, and something other than plain noise may be the reason.

    A search takes milliseconds, so it is left to such filters.
    """
    if not window.desired > 0:
        return False
    left, moving = (
        window.residual / window.desired,
        progress.changed or progress.last_drift or tracking_score(window) > 3,
    )
    if config.align:
        return bool(window.live_error > window.desired / 2)
    return bool(
        left > 0.8
        or (
            (moving or progress.time_constants > 3)
            and left > (1e-4 if moving else 0.05 if is_bursty(progress) else 0.3)
        )
    )


class TimingWatch:
    """Keeps the recent slopes of x and d, and says what is wrong with their timing."""

    def __init__(self, config: Config) -> None:
        self._taps, self._rate, self._aligned = config.taps, config.rate, config.align
        self._period = longest_delay(config.rate) // 32  # in bytes
        self._bits = np.zeros((2, (_PERIODS + 1) * self._period), np.uint8)
        self._last, self._count = np.zeros(2), np.zeros(1, np.int64)
        #: What a snapshot held. It stands until there are enough bits again.
        self.restored = np.zeros(len(Timing._fields))
        self.state: State = {"timing.bits": self._bits, "timing.last": self._last, "timing.count": self._count}
        self.state["timing.restored"] = self.restored
        self._analysed, self._found = 0, Timing()

    def observe(self, x: np.ndarray, d: np.ndarray) -> None:
        """Take the next samples of x, flattened, and of d: a multiple of eight. Only the first input counts."""
        _record(self._bits, self._last, self._count, x, d)

    def timing(self) -> Timing:
        periods = self._count.item() // self._period
        if periods < _PERIODS and self.restored.any():
            return Timing(*self.restored.tolist())
        if periods != self._analysed:
            recent = np.arange(max(0, periods - _PERIODS) * self._period, periods * self._period)
            x, d = np.unpackbits(self._bits.take(recent, axis=1, mode="wrap"), axis=1).astype(np.float32)
            self._analysed, self._found = periods, self._analyse(x, d)
        return self._found

    def loaded(self) -> None:
        self._analysed, self._found = 0, Timing()

    def _analyse(self, x: np.ndarray, d: np.ndarray) -> Timing:
        longest = longest_delay(self._rate)
        found = locate(x, d, 0, range(-longest, longest + longest // 16), self._taps)
        if found and found.late:
            return Timing(late=-found.peak)
        if self._aligned:
            return Timing()
        lag = found.peak if found else 0  # Strong drift smears the peak out of sight.
        far = found and (lag >= self._taps or found.start > max(self._taps // 2, 32))
        return Timing(0, lag if far else 0, _drift(x[: len(x) - lag], d[lag:], 2 * frame_length(self._rate)))


@kernel
def _record(bits: np.ndarray, last: np.ndarray, count: np.ndarray, x: np.ndarray, d: np.ndarray) -> None:
    """Add to the rings of bits, where a byte has its earliest sample in its highest bit."""
    size, length = bits.shape[1], len(d) // 8
    gap = len(x) // max(len(d), 1)
    for row in range(2):
        signal, step = (d, 1) if row else (x, gap)
        before, at = last[row], count[0] % size
        for i in range(length):
            byte = 0
            for k in range(8):
                sample = signal[unsigned((8 * i + k) * step)].real
                byte, before = 2 * byte + (sample > before), sample
            bits[row, unsigned(at)], at = byte, at + 1 if at + 1 < size else 0
        last[row] = before
    count[0] += length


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
