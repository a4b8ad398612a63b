"""Least squares for one output, at any length up to that of the sums."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from momentap.formulas.optimum import RIDGE, NormalMatrix, Rows, first_rows, joined_rows, rows_after
from momentap.tuning.response.sums import Sums, Window
from momentap.tuning.source import Samples
from momentap.tuning.trial import gradient_span

_FIRST_NOISE = 1e-8  # The share of d taken to be noise until a fit has measured it.
_LEAST_NOISE = 1e-14  # Of d's energy: the rounding error of the sums.
_SUSPECT = 1.5  # First samples whose error has this many times the power of the rest may not have started from rest.
_HARM = 0.5  # They are left out if they add this share to the error that the weights have from the noise.
_HELD_OUT = 8  # One run of samples in so many is held out,
_FEWEST_RUNS = 32  # and the recording has at least so many runs.


class Cases(NamedTuple):
    """Regressors, and the d that goes with each."""

    rows: Rows
    d: Samples


class Fit(NamedTuple):
    weights: Samples
    """(taps, inputs), for inputs of unit power."""
    constant: complex
    """What d holds besides, if offsets are removed."""
    energy: float
    """Of the error over the samples fitted."""
    samples: int
    """Their number."""

    def errors(self, cases: Cases) -> Samples:
        return np.asarray(cases.d - cases.rows.outputs(self.weights) - self.constant)


class Regression:
    """Bayesian least squares: directions that x leaves below the noise shrink to 0 and do not amplify it.

    The prior gives each weight an equal share of the mean gain from x to d. The noise is measured by the longest fit.
    """

    def __init__(self, sums: Sums, output: int) -> None:
        self._sums, self._output, inputs = sums, output, sums.inputs
        powers = (sums.energies - sums.centred * np.abs(sums.totals) ** 2 / sums.count) / sums.count
        # Inputs in different units would lose the weaker ones to the ridge.
        self.scale = np.sqrt(np.where(powers[:inputs] > 0, powers[:inputs], 1))
        self._power = max(float(powers[inputs + output]), np.finfo(float).tiny)
        self._lags = sums.lags[..., :inputs] / np.outer(self.scale, self.scale)
        self._cross = sums.lags[..., inputs + output] / self.scale
        self._noise_share = _FIRST_NOISE
        self.longest = self.fit(sums.taps)
        spare = max(self.longest.samples - self.longest.weights.size, 1)
        self._noise_share = min(self.longest.energy / spare / self._power, 1)

    def fit(self, taps: int) -> Fit:
        """Use the first samples too, unless they show that x was not at rest before the recording.

        A sweep or an impulse may put all that it has to say about some band into them.
        """
        whole, first = self._solve(taps, []), self._first(taps)
        early = float(np.sum(np.abs(whole.errors(first)) ** 2))
        if early <= _SUSPECT * whole.energy * len(first.d) / whole.samples or 2 * taps > whole.samples:
            return whole
        later = self._solve(taps, [first])
        harm = whole.energy - early - later.energy
        return later if harm > _HARM * later.energy * later.weights.size / later.samples else whole

    def prediction_error(self, fit: Fit) -> float:
        """Akaike's estimate of the error's power on new data, from the samples that the longest fit used."""
        first = self._first(self._sums.taps)
        squares = np.abs(fit.errors(first)) ** 2
        unused, skipped = self._sums.count - fit.samples, self._sums.count - self.longest.samples
        energy = fit.energy + squares[:unused].sum() - squares[:skipped].sum()
        used = min(fit.weights.size / fit.samples, 0.99)
        return float(max(energy / self.longest.samples, RIDGE * self._power) * (1 + used) / (1 - used))

    def held_out(self, fit: Fit) -> tuple[Samples, Samples]:
        """Fit again without some samples, and return d and the error at those.

        They are scattered, since a sweep says nothing twice, in runs as long as the error stays predictable.
        """
        taps, count = len(fit.weights), self._sums.count
        windows = [self.cases(window, taps) for window in self._sums.windows]
        x, e = np.concatenate([each.rows.x[taps:] for each in windows]), np.concatenate([*map(fit.errors, windows)])
        run = min(gradient_span(x, e), max(min(count, len(e)) // _FEWEST_RUNS, 1))
        parts = []
        for window, (rows, d) in zip(self._sums.windows, windows, strict=True):
            times = window.start + np.arange(len(d))
            chosen = (times // run % _HELD_OUT == _HELD_OUT - 1) & (times >= count - fit.samples)
            parts.append(Cases(Rows(rows.x, rows.at[chosen]), d[chosen]))
        blind, held = self._solve(taps, [self._first(taps)] * (fit.samples < count) + parts), _joined(parts, taps)
        return held.d, blind.errors(held)

    def cases(self, window: Window, taps: int) -> Cases:
        x = window.x[self._sums.taps - taps :] / self.scale
        return Cases(Rows(x, np.arange(taps, len(x))), window.d[:, self._output])

    def _first(self, taps: int) -> Cases:
        x, d = self._sums.first
        return Cases(first_rows(x / self.scale, taps), d[: taps - 1, self._output])

    def _solve(self, taps: int, left_out: Sequence[Cases]) -> Fit:
        sums, column = self._sums, self._sums.inputs + self._output
        after = Cases(rows_after(sums.last_x / self.scale, taps), np.zeros(taps - 1))
        rows, d = _joined([*left_out, after], taps)
        count = sums.count + taps - 1 - len(d)
        cross = self._cross[:taps] - rows.correlation(d, taps)
        energy = sums.energies[column] - np.sum(np.abs(d) ** 2)
        mean_u, mean_d = np.zeros_like(cross), 0.0
        if sums.centred:
            mean_u = (sums.totals[: sums.inputs] / self.scale - rows.correlation(np.ones(len(d)), taps).conj()) / count
            mean_d = (sums.totals[column] - d.sum()) / count
        cross, energy = cross - count * mean_u.conj() * mean_d, energy - count * abs(mean_d) ** 2
        matrix = NormalMatrix(self._lags[:taps], rows, np.sqrt(count) * mean_u.conj())
        weights = matrix.solve(cross, max(self._noise_share * cross.size, RIDGE * count))
        left = energy - np.vdot(weights, 2 * cross - matrix.times(weights)).real
        return Fit(weights, mean_d - np.sum(mean_u * weights), float(max(left, _LEAST_NOISE * energy, 0)), count)


def _joined(parts: Sequence[Cases], taps: int) -> Cases:
    return Cases(joined_rows([part.rows for part in parts], taps), np.concatenate([part.d for part in parts]))
