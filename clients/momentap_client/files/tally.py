"""Totals of a run, in constant memory."""

import math

import numpy as np

from momentap.plots.overview import Overview
from momentap.tuning.source import Samples


class Tally:
    """The power of d and e over the whole run, and their course if it is to be `plotted`.

    If the filter is `centred`, the offset of d is left out, since it would flatter the reduction. Gaps add no power.
    """

    def __init__(self, plotted: bool, centred: bool) -> None:
        self.samples, self.gaps, self.seconds = 0, 0, 0.0
        self.overview = Overview(2) if plotted else None
        self._centred, self._energies = centred, np.zeros(2)
        self._origin: Samples | None = None
        self._sums: Samples = np.zeros(1)

    def add(self, d: Samples, e: Samples) -> None:
        self.samples += len(d)
        if (gaps := np.isnan(e)).any():
            self.gaps += int(gaps.any(axis=1).sum())
            means = np.where(gaps, 0, d).sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1)
            d, e = np.where(gaps, means * self._centred, d), np.where(gaps, 0, e)
        if self._centred:
            self._origin = d.mean(axis=0) if self._origin is None else self._origin
            d = d - self._origin
            self._sums = self._sums + d.sum(axis=0)
        self._energies += [np.einsum("ij,ij->", signal, signal.conj()).real for signal in (d, e)]
        if self.overview:
            self.overview.add(d[:, 0], e[:, 0])

    @property
    def reduction_db(self) -> float | None:
        desired, error = self._energies
        desired -= np.sum(np.abs(self._sums) ** 2) / self.samples
        return 10 * math.log10(desired / error) if 0 < desired < math.inf and 0 < error < math.inf else None
