"""All that least squares needs of a recording of any length, gathered in one pass."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from momentap.formulas.moments import correlation
from momentap.tuning.source import Block, Samples, regrouped
from momentap.tuning.thresholds import has_offset

_WINDOW, _MOST_WINDOWS = 8192, 8  # Samples in each stretch that is kept whole, and how many are kept.
_FEWEST_WINDOWS_AT_ONCE, _LENGTHS_AT_ONCE = 4, 4  # The part correlated at a time is long beside the history it needs.
_ACTIVE = 0.1  # x is active in a window that has this share of its mean power.


class Window(NamedTuple):
    """Samples of d from `start`, and of x from as many earlier as there are taps."""

    start: int
    x: Samples
    d: Samples


class Sums:
    """Correlations up to `taps` lags, the two ends of the recording, and a few windows spread evenly over it.

    If `centred`, offsets are to be fitted too; with None, if the first samples show any. A signal that has one is then
    measured from its first sample, at which it is taken to have rested before.
    """

    def __init__(self, blocks: Iterable[Block], taps: int, centred: bool | None) -> None:
        self.taps, self.count = taps, 0
        self.windows: list[Window] = []
        self._spacing, self._active_energy = _WINDOW, 0.0
        length = _WINDOW * max(_LENGTHS_AT_ONCE * taps // _WINDOW + 1, _FEWEST_WINDOWS_AT_ONCE)
        for block in regrouped(blocks, length):
            dtype = np.result_type(*block, float)
            both = np.hstack(block, dtype=dtype)
            if not self.count:
                self._start(both, block.x.shape[1], centred)
            self._add(both - self._origin)

    def _start(self, both: Samples, inputs: int, centred: bool | None) -> None:
        offsets = np.array([has_offset(column) for column in both.T])
        self.centred = (
            bool(offsets.any() and np.any(both[:, :inputs] != both[0, :inputs])) if centred is None else centred
        )
        self.inputs, self._origin = inputs, both[0] * offsets * self.centred
        self.first = self._split(both[: self.taps] - self._origin)
        self._recent = np.zeros((self.taps + _WINDOW, both.shape[1]), both.dtype)
        self.lags = np.zeros((self.taps, inputs, both.shape[1]), both.dtype)
        """Σ conj(x[n − lag]) times each column of x and then of d."""
        self.totals, self.energies = np.zeros(both.shape[1], both.dtype), np.zeros(both.shape[1])

    @property
    def last_x(self) -> Samples:
        return self._recent[-self.taps :, : self.inputs]

    def _add(self, new: Samples) -> None:
        taps, held = self.taps, np.concatenate([self._recent, new])
        x = held[_WINDOW:, : self.inputs]
        self.lags += len(x) * correlation(x, np.pad(new, ((taps, 0), (0, 0))), taps)
        self.totals += new.sum(axis=0)
        self.energies += np.sum(np.abs(new) ** 2, axis=0)
        for at in range(0, len(new), _WINDOW):
            start, end = self.count + at, min(at + _WINDOW, len(new))
            if start % self._spacing == 0:
                self.windows.append(self._window(start, held[_WINDOW + at : _WINDOW + taps + end]))
            if len(self.windows) > _MOST_WINDOWS:
                self.windows, self._spacing = self.windows[::2], 2 * self._spacing
            power = np.var(new[at:end, : self.inputs], axis=0).sum()
            self._active_energy += power * (end - at)
            if power >= _ACTIVE * self._active_energy / (self.count + end):
                self.last_active = self._window(self.count + end - _WINDOW, held[end : end + _WINDOW + taps])
        self._recent, self.count = held[-taps - _WINDOW :].copy(), self.count + len(new)

    def _window(self, start: int, both: Samples) -> Window:
        x, d = self._split(both.copy())
        return Window(start, x, d[self.taps :])

    def _split(self, both: Samples) -> Block:
        return Block(both[:, : self.inputs], both[:, self.inputs :])
