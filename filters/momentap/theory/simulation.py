"""Ensembles of real filters, to set beside the predictions."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from momentap.errors import DivergenceError, InputError
from momentap.formulas.arrays import Array, sample_counts

if TYPE_CHECKING:  # So that the formulas can be used without loading numba.
    from momentap.filter import Filter


@dataclass(frozen=True)
class Ensemble:
    """What many runs of one filter did."""

    weights: Array
    """Shaped (runs, times, *the filter's weights); NaN from the stretch in which a run diverged."""
    error_power: Array
    """The mean of |e|² over the runs that are left, from the time before up to each time; 0 for an empty stretch."""
    diverged: Array
    """Shaped (runs, times): whether the run has diverged by then."""


def simulate(model: "Filter", signals: Iterable[tuple[ArrayLike, ArrayLike]], times: ArrayLike) -> Ensemble:
    """Run a copy of `model` over each pair (x, d), and note its weights after each number of samples."""
    counts = sample_counts(times)
    stretches = [slice(*ends) for ends in pairwise([0, *counts.tolist()])]
    runs, energies = [], []
    for pair in signals:
        x, d = map(np.asarray, pair)
        if len(d) < counts[-1]:
            raise InputError(f"a run has {len(d)} samples, but the times go up to {counts[-1]}")
        f, energy = model.copy(), np.full(len(counts), np.nan)
        path = np.full((len(counts), *f.weights.shape), np.nan, f.config.dtype)
        with suppress(DivergenceError):
            for index, stretch in enumerate(stretches):
                _, e = f.process(x[stretch], d[stretch])
                # Not a BLAS product, whose threads would cost more than the filter.
                energy[index], path[index] = np.einsum("i,i", e.ravel(), e.ravel().conj()).real, f.weights
        runs.append(path)
        energies.append(energy)
    if not runs:
        raise InputError("signals must hold at least one pair (x, d)")
    samples = np.maximum(np.diff(counts, prepend=0), 1)
    diverged = np.isnan(energies)
    with np.errstate(invalid="ignore"):  # NaN where no run is left
        return Ensemble(np.array(runs), np.nansum(energies, axis=0) / (~diverged).sum(axis=0) / samples, diverged)
