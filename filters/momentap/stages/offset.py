"""Taking the offsets out of x and d.

Both lose a running mean of the same length. That is one high-pass filter on each side of the system, so the
response between them is unchanged. The mean of d goes back into y, which leaves e with no offset.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.errors import InputError
from momentap.jit.compile import kernel
from momentap.stages.base import Stage

if TYPE_CHECKING:
    from momentap.config import Config

_COUNT, _MEAN, _PEAK = range(3)


class Offset(Stage):
    """The mean is over all samples so far, until they fill its memory. From then on older ones fade."""

    def __init__(self, config: "Config", latency: int) -> None:
        # Four seconds pass all of an ECG, and the limits suit slow logs and sound.
        usual = min(max(4 * config.rate, 1024), 16_384) if config.rate else 2048
        self._memory, self._real = float(max(usual, 8 * config.taps)), np.finfo(config.dtype).dtype
        parts = 1 + config.is_complex
        self.state = {
            "x": np.zeros((config.inputs * parts, 3)),
            "d": np.zeros((config.outputs * parts, 3)),
            # The means of the samples whose y is still to come.
            "owed": np.zeros((latency, config.outputs), config.dtype),
        }
        self._due = self.state["owed"][:0]
        self._center("x", np.zeros((0, config.inputs), config.dtype))

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, centered, owed = self._center("x", x), self._center("d", d), self.state["owed"]
        self._due = d - centered
        if len(owed):
            means = np.concatenate([owed, self._due])
            self._due, owed[:] = means[: len(d)], means[len(d) :]
        return x, centered

    def after(self, y: np.ndarray, e: np.ndarray) -> None:
        y += self._due

    def loaded(self) -> None:
        if any((self.state[name][:, _COUNT] < 0).any() or abs(self.state[name]).max() > 1e60 for name in "xd"):
            raise InputError("the snapshot's offsets are invalid")

    def _center(self, name: str, signal: np.ndarray) -> np.ndarray:
        centered = np.empty_like(signal)
        _subtract_means(signal.view(self._real), self.state[name], self._memory, centered.view(self._real))
        return centered


@kernel
def _subtract_means(signal: Any, columns: Any, memory: float, centered: Any) -> None:
    for column in range(len(columns)):
        count, mean, peak = columns[column, _COUNT], columns[column, _MEAN], columns[column, _PEAK]
        for t in range(len(signal)):
            mean = mean if count else signal[t, column]
            centered[t, column] = excess = signal[t, column] - mean
            # A click would leave a long tail in the mean, so a sample counts for at most four times the recent peak.
            if peak > 1e-100:
                excess = min(max(excess, -4 * peak), 4 * peak)
            count = min(count + 1, memory)
            mean, peak = mean + excess * (1 / count), max(abs(excess), peak * (1 - 1 / memory))
            if peak < 1e-100:  # Long silence would end in slow denormal numbers.
                mean, peak = signal[t, column], 0.0
        columns[column, _COUNT], columns[column, _MEAN], columns[column, _PEAK] = count, mean, peak
