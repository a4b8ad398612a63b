"""A polyphase resampler that holds nothing back.

soxr's stream answers in blocks of tens of milliseconds, which would make the reference later than a short echo, and
keep the end of one turn until the next.
"""

from functools import lru_cache
from math import gcd

import numpy as np

HALF_WIDTH = 24
"""Of the windowed sinc, in samples at the lower rate. It is also the delay: 1.5 ms at 16 kHz."""
CUTOFF, KAISER_BETA = 0.91, 7.0
"""At this width, these put the stop band, 70 dB down, at the lower rate's Nyquist frequency."""
BLOCK = 1024
"""Outputs computed together. Each needs a copy of its window of the input."""


class Resampler:
    """Turns n samples into n * rate_out / rate_in at once, with the same result however they are split."""

    def __init__(self, rate_in: int, rate_out: int) -> None:
        self.rate_in = rate_in
        common = gcd(rate_in, rate_out)
        self._up, self._down = rate_out // common, rate_in // common
        self._phases = _phases(self._up, self._down)
        self._history = np.zeros(self._phases.shape[1] - 1, np.float32)
        self._next = 0  # From the next input to the next output, in 1 / up of an input sample.

    def inputs_for(self, outputs: int) -> int:
        """A number of inputs that yields at least this many outputs."""
        return -(-outputs * self._down // self._up)

    def process(self, samples: np.ndarray) -> np.ndarray:
        if self._up == self._down or not len(samples):
            return samples
        joined = np.concatenate([self._history, samples], dtype=np.float32)
        times = np.arange(self._next, len(samples) * self._up, self._down)
        self._next += len(times) * self._down - len(samples) * self._up
        self._history = joined[len(samples) :].copy()
        out = np.zeros(len(times), np.float32)
        if joined.any():
            windows = np.ndarray((len(samples), self._phases.shape[1]), np.float32, joined, strides=joined.strides * 2)
            for start in range(0, len(times), BLOCK):
                whole, phase = np.divmod(times[start : start + BLOCK], self._up)
                np.vecdot(windows[whole], self._phases[phase], out=out[start : start + BLOCK])
        return out


@lru_cache(maxsize=8)
def _phases(up: int, down: int) -> np.ndarray:
    """A row for each fraction of an input sample: the weights of the inputs up to it, oldest first."""
    stretch = max(down / up, 1)
    half = int(np.ceil(HALF_WIDTH * stretch))
    lags = np.arange(half - 1, -half - 1, -1) + np.arange(up)[:, None] / up
    weights = np.sinc(CUTOFF * lags / stretch) * np.i0(KAISER_BETA * np.sqrt(1 - (lags / half) ** 2))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
