"""A fractional delay line, whose delay can jump or drift."""

import numpy as np

from momentap.stages.alignment.resample import HALF_WIDTH, interpolate, sinc_table
from momentap.stages.alignment.tracker import MOST_DRIFT
from momentap.state import Record, Stateful

_LEAST_FRACTIONAL = 3  # samples; a shorter delay leaves the sinc too few newer samples to interpolate with


class Setting(Record):
    delay: float  # in samples, at the start of the frame
    drift: float  # its growth in each sample
    reach: int  # the samples before the frame that are kept; older ones are zero


class DelayLine(Stateful):
    """Delays every column of x alike, one frame at a time. A constant whole delay changes no sample.

    Interpolation can look only as far ahead as the delay is long, so it is coarser below HALF_WIDTH samples.
    """

    def __init__(self, inputs: int, dtype: str, frame: int, longest: int, history: int) -> None:
        self.frame, self.longest = frame, longest
        self._past = longest + history + round(MOST_DRIFT * (history + frame)) + 6 * HALF_WIDTH
        # The samples before the frame, those of the frame so far, and zeros.
        self._rows = np.zeros((inputs, self._past + frame + HALF_WIDTH), dtype)
        self._columns = self._rows.T
        #: The undelayed (n, inputs) samples before the frame.
        self.recent = self._rows[:, : self._past].T
        self.state = {"x": self._rows[:, :-HALF_WIDTH].T, "line": Setting.zeros()}
        self._setting = Setting.view(self.state["line"])
        self.loaded()
        interpolate(self._rows, 0.0, 1.0, 0, self._table, np.empty((0, inputs), dtype))  # Compile now, not mid-stream.

    def set(self, delay: float, drift: float) -> None:
        """Change the delay and its drift, as far as they can go. Call it between frames."""
        delay = min(max(delay, 0), self.longest)
        least, most = sorted((delay, delay + drift * self.frame))
        if least < _LEAST_FRACTIONAL or most > self.longest:
            delay, drift = round(delay), 0
        self._table = sinc_table(self._rows.dtype, int(min(max(least, _LEAST_FRACTIONAL), HALF_WIDTH)))
        self.delay, self.drift = self._setting.delay, self._setting.drift = float(delay), float(drift)

    def push(self, x: np.ndarray, fill: int) -> np.ndarray:
        """Take (n, inputs) samples that come after the first `fill` of the frame, and return as many delayed ones."""
        self._columns[self._past + fill : self._past + fill + len(x)] = x
        return self._read(fill, len(x))

    def history(self, count: int) -> np.ndarray:
        """The `count` samples before the frame, as the present delay would have given them."""
        return self._read(-count, count)

    def roll(self) -> None:
        """Begin the next frame. The one that ended stays readable as the end of `recent`."""
        self._setting.reach = min(self.reach + self.frame, self._past)
        first, rows = self._past - self._setting.reach, self._rows
        rows[:, first : self._past], rows[:, self._past :] = rows[:, first + self.frame : -HALF_WIDTH], 0
        if self.drift:
            self.set(self.delay + self.drift * self.frame, self.drift)

    @property
    def reach(self) -> int:
        return min(max(self._setting.reach, 0), self._past)

    def forget(self, kept: int) -> None:
        """Erase all but this many of the samples before the frame."""
        if kept < self.reach:
            self._rows[:, self._past - self.reach : self._past - kept], self._setting.reach = 0, kept

    def samples(self, fill: int) -> np.ndarray:
        """A view of the (n, inputs) samples that are kept, when the frame has `fill` of them."""
        return self._columns[self._past - self.reach : self._past + fill]

    def loaded(self) -> None:
        self.set(self._setting.delay, self._setting.drift)

    def _read(self, first: int, count: int) -> np.ndarray:
        if not self.drift and self.delay.is_integer():
            start = self._past - int(self.delay) + first
            return self._columns[start : start + count]
        out = np.empty((count, len(self._rows)), self._rows.dtype)
        interpolate(self._rows, self._past - self.delay, 1 - self.drift, first, self._table, out)
        return out
