"""Removing the DC offsets of x and d.

Both lose a running mean of the same length. That is one high-pass filter on each side of the system, so the
response between them is unchanged. The mean of d goes back into y, which leaves e with no offset.
"""

import numpy as np

from momentap.config import Config
from momentap.jit.compile import kernel
from momentap.jit.vectors import pointer
from momentap.stages.base import Stage, overload, require
from momentap.state import Record, State

_SECONDS = 4  # of memory, which passes all of an ECG
_SHORTEST, _USUAL, _LONGEST = 1024, 2048, 16_384  # samples of memory: for slow logs, with no rate, and for sound
_RESPONSES = 8  # least memory in filter lengths, so that the high-pass is slow beside the response
_CLICK = 4  # recent peaks at which a sample is clipped, or a click would leave a long tail in the mean
_SILENT = 1e-100  # a peak below this is zeroed before it decays into slow denormal numbers


class RunningMean(Record):
    count: float  # samples in the mean
    mean: float
    peak: float  # of the deviation from the mean, decaying


_RECORD_BYTES = RunningMean.dtype.itemsize  # Kernels get records by address: numba is slow to accept arrays of them.


class DCRemoval(Stage):
    """The mean is over all samples so far, until they fill its memory. From then on older ones fade."""

    def __init__(self, config: Config, latency: int) -> None:
        memory = min(max(_SECONDS * config.rate, _SHORTEST), _LONGEST) if config.rate else _USUAL
        self._memory, self._real = float(max(memory, _RESPONSES * config.taps)), np.finfo(config.dtype).dtype
        parts = 1 + config.is_complex
        self.state = {"x": RunningMean.zeros(config.inputs * parts), "d": RunningMean.zeros(config.outputs * parts)}
        self._addresses = {name: means.ctypes.data for name, means in self.state.items()}
        # The means of d for the samples whose y is still to come.
        self._removed = self.state["pending"] = np.zeros((latency, config.outputs), config.dtype)
        self._center("x", np.zeros((0, config.inputs), config.dtype))  # Compile now, not in mid-stream.

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, centered, pending = self._center("x", x), self._center("d", d), self.state["pending"]
        self._removed = d - centered
        if len(pending):
            means = np.concatenate([pending, self._removed])
            self._removed, pending[:] = means[: len(d)], means[len(d) :]
        return x, centered

    def after(self, y: np.ndarray, e: np.ndarray) -> None:
        y += self._removed

    def restore(self, stored: State) -> None:
        super().restore(stored)
        both, real = np.concatenate([self.state["x"], self.state["d"]]), self._real.name
        in_range = overload(real, both["mean"]) <= 10 and overload(real, both["peak"], self.state["pending"]) <= 20
        require("running mean", in_range, both["count"].min() >= 0)

    def _center(self, name: str, signal: np.ndarray) -> np.ndarray:
        centered = np.empty_like(signal)
        _subtract_means(signal.view(self._real), self._addresses[name], self._memory, centered.view(self._real))
        return centered


@kernel
def _subtract_means(signal: np.ndarray, means: int, memory: float, centered: np.ndarray) -> None:
    for column in range(signal.shape[1]):
        running = pointer(means + column * _RECORD_BYTES, RunningMean)
        count, mean, peak = running.count, running.mean, running.peak
        for t in range(len(signal)):
            mean = mean if count else signal[t, column]
            centered[t, column] = deviation = signal[t, column] - mean
            if peak > _SILENT:
                deviation = min(max(deviation, -_CLICK * peak), _CLICK * peak)
            count = min(count + 1, memory)
            mean, peak = mean + deviation * (1 / count), max(abs(deviation), peak * (1 - 1 / memory))
            if peak < _SILENT:
                mean, peak = signal[t, column], 0.0
        running.count, running.mean, running.peak = count, mean, peak
