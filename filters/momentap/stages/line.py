"""A delay line whose delay can jump, or glide between samples."""

import numpy as np

from momentap.errors import InputError
from momentap.stages.alignment.drift import GUARD, MOST_DRIFT
from momentap.stages.alignment.resample import HALF, read, sinc_table
from momentap.state import Stateful

_LEAST = 3


class DelayLine(Stateful):
    """Delays every column of x alike, one frame at a time. A whole delay that stands still changes no sample.

    `delay` holds at the start of the frame, and grows by `rate` each sample. Interpolation can look only as far
    ahead as the delay is long, so it is coarser below HALF samples, and the shortest delays are whole and still.
    """

    def __init__(self, inputs: int, dtype: str, frame: int, longest: int, history: int) -> None:
        self.frame, self.longest = frame, longest
        self._past = longest + history + round(MOST_DRIFT * (history + frame)) + 3 * GUARD
        #: The samples before the frame, and then the frame so far.
        self.rows = np.zeros((inputs, self._past + frame + HALF), dtype)
        self.state = {"x": self.rows[:, :-HALF], "delay": np.zeros(2)}
        self.set(0, 0)
        read(self.rows, 0.0, 1.0, 0, self._table, np.empty((0, inputs), dtype))  # Compile now, not in mid-stream.

    def set(self, delay: float, rate: float) -> None:
        """Change the delay and its rate, as far as they can go. Call it between frames."""
        delay = min(max(delay, 0), self.longest)
        least, most = sorted((delay, delay + rate * self.frame))
        if least < _LEAST or most > self.longest:
            delay, rate = round(delay), 0
        self._table = sinc_table(self.rows.dtype, int(min(max(least, _LEAST), HALF)))
        self.delay, self.rate = self.state["delay"][:] = float(delay), float(rate)

    def push(self, x: np.ndarray, fill: int) -> np.ndarray:
        """Take (n, inputs) samples that follow the first `fill` of the frame, and return as many delayed ones."""
        at = self._past + fill
        self.rows[:, at : at + len(x)] = x.T
        return self._read(fill, len(x))

    def history(self, count: int) -> np.ndarray:
        """The `count` samples before the frame, as the present delay would have given them."""
        return self._read(-count, count)

    def roll(self) -> None:
        """Begin the next frame. The one that ended stays readable as the end of `recent`."""
        self.rows[:, : self._past] = self.rows[:, self.frame : -HALF]
        if self.rate:
            self.set(self.delay + self.rate * self.frame, self.rate)

    @property
    def recent(self) -> np.ndarray:
        """The undelayed (n, inputs) samples before the frame."""
        return self.rows[:, : self._past].T

    def loaded(self) -> None:
        delay, rate = self.state["delay"].tolist()
        if abs(rate) <= MOST_DRIFT:
            self.set(delay, rate)
        if (self.delay, self.rate) != (delay, rate):
            raise InputError("the snapshot's delay is out of range")

    def _read(self, first: int, count: int) -> np.ndarray:
        if not self.rate and self.delay.is_integer():
            start = self._past - int(self.delay) + first
            return self.rows[:, start : start + count].T
        out = np.empty((count, len(self.rows)), self.rows.dtype)
        read(self.rows, self._past - self.delay, 1 - self.rate, first, self._table, out)
        return out
