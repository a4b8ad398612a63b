"""A filtering problem along R's eigenvectors, and its learning curve at a finite step."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from momentap.formulas.arrays import Array, along, eigenbasis, positive, signal_pair, weight_error
from momentap.formulas.moments import correlation, gradient_batches, spectral_matrices
from momentap.formulas.optimum import Wiener, convolve, full_rows
from momentap.formulas.paths import advance, transitions
from momentap.formulas.rates import time_constants
from momentap.formulas.stability import finite_step_factor, load
from momentap.formulas.steps import effective_step
from momentap.formulas.tracking import mode_lags

_DIRECT = 1024  # Beyond this many weights a delay line's eigenvectors are taken to be sinusoids.
_MERGED_WIDTH = 0.1  # Of a band of eigenvalues that `merged` treats as one, in nepers.


@dataclass(frozen=True)
class Modes:
    """What the mean squared error of LMS depends on, with or without momentum. One entry a mode."""

    eigenvalues: Array
    diffusion: Array
    """The diagonal of S."""
    excess: Array
    """λ |w − w*|² at the start."""
    noise_power: float
    trace: float
    size: int
    """The number of weights."""
    independent: bool = False
    """Whether regressors are independent from sample to sample, unlike those of a delay line."""
    drift: Array | float = 0.0
    """The diagonal of Q, if w* moves as a random walk whose steps have that covariance."""
    counts: Array | int = 1
    """How many eigenvectors each entry stands for, once `merged`."""

    @classmethod
    def from_matrices(
        cls,
        r: ArrayLike,
        s: ArrayLike,
        noise_power: float,
        error: ArrayLike,
        independent: bool = False,
        q: ArrayLike = 0.0,
    ) -> Self:
        """Build from R, S, σ² and the weight error at the start, which is −w* for a new filter; and Q, if w* moves."""
        values, vectors = eigenbasis(r)
        start = weight_error(error, len(values))
        diffusion = along(vectors, s, "S")
        excess = values * np.abs(vectors.conj().T @ start) ** 2
        drift = along(vectors, q, "Q")
        return cls(values, diffusion, excess, noise_power, float(values.sum()), len(values), independent, drift)

    @classmethod
    def from_signals(cls, x: ArrayLike, optimum: Wiener) -> Self:
        """Build for a new filter from its input and `wiener(x, d, taps)`. Long filters need no matrix."""
        taps, size = len(optimum.weights), optimum.weights.size
        x, noise = signal_pair(x, optimum.noise, taps)
        lags = correlation(x, x, taps)
        if size <= _DIRECT:
            values, vectors = eigenbasis(full_rows(x, lags).dense)
        else:
            values, vectors = np.linalg.eigh(spectral_matrices(lags, taps))

        def energies(rows: Array) -> Array:
            if size <= _DIRECT:
                parts = rows.reshape(len(rows), size) @ vectors.conj()
            else:
                parts = np.einsum("rfa,fab->rfb", np.fft.fft(rows, axis=1, norm="ortho"), vectors.conj())
            return np.asarray(np.sum(np.abs(parts) ** 2, axis=0).ravel())

        values = np.maximum(values.ravel(), 0)
        diffusion = np.asarray(sum(map(energies, gradient_batches(x, noise, taps))))
        weights = optimum.weights.reshape(taps, -1)
        excess = values * energies(weights[None])
        if size > _DIRECT:
            # w* may be huge where x is faint, and leak into other bands. The output's own spectrum does not.
            y = convolve(x, weights)[taps - 1 : len(x)]
            wanted = spectral_matrices(correlation(y, y, min(taps, len(y))), taps).real[:, 0] / taps
            bands = excess.reshape(taps, -1)
            excess = (np.maximum(wanted, 0) * bands / (bands.sum(axis=1, keepdims=True) + np.finfo(float).tiny)).ravel()
        return cls(values, diffusion, excess, optimum.noise_power, float(values.sum()), size)

    def merged(self) -> Self:
        """Return the problem with close eigenvalues joined, so that long filters are quick to predict."""
        floor = np.finfo(float).eps * self.trace
        values = np.maximum(self.eigenvalues, floor)
        _, band = np.unique(np.floor(np.log(values) / _MERGED_WIDTH), return_inverse=True)
        return replace(
            self,
            eigenvalues=np.bincount(band, values) / np.bincount(band),
            diffusion=np.bincount(band, self.diffusion),
            excess=np.bincount(band, self.excess),
            drift=np.bincount(band, np.where(self.eigenvalues > 0, self.drift, 0)),
            counts=np.bincount(band, np.broadcast_to(self.counts, band.shape)),
        )

    def misadjustment(self, step: float, momentum: float = 0.0) -> float:
        """Return the steady excess error that jitter adds, over σ²; infinite if the step is unstable."""
        return self._steady(effective_step(step, momentum) * self.diffusion / 2, step, momentum)

    def lag(self, step: float, momentum: float = 0.0) -> float:
        """Return the steady excess error that the system's movement adds, over σ²."""
        return self._steady(mode_lags(self.eigenvalues, np.asarray(self.drift), step, momentum), step, momentum)

    def _steady(self, excess: Array, step: float, momentum: float) -> float:
        """Sum each mode's small-step excess error, corrected for the step."""
        factor = finite_step_factor(
            self.eigenvalues, step, momentum, trace=self.trace, size=self.size, independent=self.independent
        )
        if np.isinf(factor).any():
            return np.inf
        return float(excess @ factor) / positive(self.noise_power, "the noise power")

    def learning_curve(self, times: ArrayLike, step: float, momentum: float = 0.0) -> Array:
        """Return the excess error E (w − w*)ᴴR(w − w*) after each number of samples; add σ² for the MSE.

        Each mode's second moments are followed exactly, with gradient noise that grows with the mode's own
        error as its `load` says. For white, independent Gaussian regressors the sum is exact.
        """
        values = self.eigenvalues
        loads = load(values, momentum, trace=self.trace, size=self.size, independent=self.independent)
        # The transitions already hold the part of the load that is the mean update squared.
        feedback = loads - values * (1 - momentum) / (1 + momentum)
        mean = transitions(values, step, momentum)
        matrices = np.zeros((len(values), 5, 5))
        matrices[:, :4, :4] = np.einsum("mij,mkl->mikjl", mean, mean).reshape(-1, 4, 4)
        matrices[:, :4, 0] += (step**2 * values * feedback)[:, None]
        matrices[:, :4, 4] = (step**2 * values * self.diffusion)[:, None]
        matrices[:, 0, 4] += values * self.drift
        matrices[:, 4, 4] = 1
        states = np.zeros((len(values), 5))
        states[:, 0], states[:, 4] = self.excess, 1
        with np.errstate(over="ignore", invalid="ignore"):
            curve = advance(matrices, states, times)[:, 0].sum(axis=0)
        return np.where(np.isfinite(curve), curve, np.inf)

    def convergence_time(self, step: float, momentum: float = 0.0, within_db: float = 1.0) -> float:
        """Return the samples after which the error power stays within `within_db` of its final level.

        Where the noise is so loud that this says little, nine tenths of the first excess error must be gone too.
        """
        steady = self.noise_power * (self.misadjustment(step, momentum) + self.lag(step, momentum))
        if not np.isfinite(steady):
            return np.inf
        margin = (self.noise_power + steady) * (10 ** (within_db / 10) - 1)
        allowed = steady + min(margin, max(self.excess.sum(), steady) / 10)
        slowest = time_constants(self.eigenvalues, step, momentum).max()
        early, late = 1.0, min(200 * slowest + 200, 1e15)
        for _ in range(2):  # Once over the whole range, and once between the two times that bracket it.
            times = np.unique(np.rint(np.geomspace(early, late, 160)))
            above = np.flatnonzero(self.learning_curve(times, step, momentum) > allowed)
            if not len(above):
                return early
            if above[-1] == len(times) - 1:
                return np.inf
            early, late = times[above[-1]], times[above[-1] + 1]
        return float(late)
