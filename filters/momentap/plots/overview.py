"""A run of any length in a bounded number of points."""

import numpy as np

POINTS = 1024


class Overview:
    """The least value, greatest value and power of some signals, over stretches that double as they grow."""

    def __init__(self, signals: int) -> None:
        self.stretch, self.samples = 1, 0
        self._low = np.full((signals, 2 * POINTS), np.inf)
        self._high = np.full((signals, 2 * POINTS), -np.inf)
        self._energy = np.zeros((signals, 2 * POINTS))

    def add(self, *signals: np.ndarray) -> None:
        """Take the next samples of each signal, as vectors of one length."""
        count = len(signals[0])
        while self.samples + count > 2 * POINTS * self.stretch:
            self._halve()
        first = self.samples // self.stretch
        edges = np.maximum(np.arange(first * self.stretch - self.samples, count, self.stretch), 0)
        for row, signal in enumerate(signals):
            at = row, slice(first, first + len(edges))
            self._low[at] = np.minimum(self._low[at], np.minimum.reduceat(signal.real, edges))
            self._high[at] = np.maximum(self._high[at], np.maximum.reduceat(signal.real, edges))
            self._energy[at] += np.add.reduceat(np.square(np.abs(signal), dtype=float), edges)
        self.samples += count

    @property
    def starts(self) -> np.ndarray:
        """The first sample of each stretch."""
        return np.arange(0, self.samples, self.stretch)

    def envelope(self, signal: int) -> tuple[np.ndarray, np.ndarray]:
        return self._low[signal, : len(self.starts)], self._high[signal, : len(self.starts)]

    def power(self, signal: int, points: int = 200) -> tuple[np.ndarray, np.ndarray]:
        """The middles of about `points` stretches, and the mean power in each."""
        edges = np.arange(0, len(self.starts), max(len(self.starts) // points, 1))
        counts = np.diff(self.starts[edges], append=self.samples)
        return self.starts[edges] + counts / 2, np.add.reduceat(self._energy[signal], edges) / counts

    def _halve(self) -> None:
        for values, merge, empty in (
            (self._low, np.minimum, np.inf),
            (self._high, np.maximum, -np.inf),
            (self._energy, np.add, 0.0),
        ):
            values[:, :POINTS] = merge(values[:, 0::2], values[:, 1::2])
            values[:, POINTS:] = empty
        self.stretch *= 2
