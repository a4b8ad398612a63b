"""R's eigenvalues and the noise along each eigenvector, from a window's spectra."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from momentap.formulas.moments import toeplitz
from momentap.monitor.collect import spectra
from momentap.monitor.collect.statistics import FRAME, SMALL, Statistics

_MOST_POWERS = 8  # groups of inputs by power, which bounds the cost of a report
_RIDGE = 1e-2  # of the mean power, so that related inputs still have a Cholesky factor


@dataclass(frozen=True)
class Modes:
    """Groups of like modes. Inputs are taken as unrelated and alike in colour, which leaves both traces right."""

    eigenvalues: np.ndarray
    noise: np.ndarray
    """S over σ²R along each mode: 1 for white noise."""
    count: float
    """Modes in a group."""

    @classmethod
    def of(cls, stats: Statistics, index: int, taps: int, trace: float) -> "Modes":
        """The modes that one window saw; those of white signals until it has a frame."""
        input_spectrum, noise = np.ones((2, 1))
        if stats.spectra[index].any():
            input_spectrum, noise = spectra.by_frequency(stats.spectra[index])
            if taps <= SMALL:
                input_spectrum, noise = _short(input_spectrum, noise, taps)
        # A prior worth four probes of equal power steadies the first estimates.
        powers = np.sort(stats.powers / (stats.powers.mean() or 1) * stats.progress["breakdown_probes"][0] + 4)
        if len(powers) > _MOST_POWERS:
            powers = np.interp((np.arange(_MOST_POWERS) + 0.5) / _MOST_POWERS, np.linspace(0, 1, len(powers)), powers)
        values = np.outer(powers, np.maximum(input_spectrum, 1e-9)).ravel()
        count = taps * len(stats.powers) / len(values)
        return cls(values * (trace / (count * values.sum())), np.tile(noise, len(powers)), count)

    def total(self, each: np.ndarray) -> float:
        return self.count * float(each.sum())

    @cached_property
    def colour(self) -> float:
        """tr S/(σ² tr R)."""
        return float(self.eigenvalues @ self.noise / self.eigenvalues.sum())

    @property
    def largest(self) -> float:
        return float(self.eigenvalues.max())

    @cached_property
    def typical(self) -> float:
        """The eigenvalue at which most of the excess error lies."""
        return float(np.average(self.eigenvalues, weights=self.eigenvalues * self.noise))


def covariances(stats: Statistics, index: int, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """R and S/σ² of a small filter, for inputs with a mean power of 1, in the order of `weights.ravel()`."""
    input_spectrum, noise = spectra.by_frequency(stats.spectra[index])
    r, s = spectra.lags(np.array([input_spectrum, input_spectrum * noise]), taps)
    if abs(r.imag).max() < 1e-5:
        r, s = r.real, s.real
    r, s, inputs = toeplitz(r), toeplitz(s), len(stats.powers)
    if inputs == 1:
        return r, s
    # Inputs may be related, which only their products show. The noise's colour is taken to act alike on them all.
    alike = np.kron(r, np.eye(inputs))
    order = np.arange(taps * inputs).reshape(taps, inputs)[::-1].ravel()
    products, count = stats.products[1][np.ix_(order, order)], stats.progress["breakdown_probes"][0]
    seen = products * (count * len(alike) / (products.trace() or 1))
    mixed = (seen + alike) / (count * products.any() + 1)
    lower, assumed = (np.linalg.cholesky(each + _RIDGE * np.eye(len(alike))) for each in (mixed, alike))
    turn = lower @ np.linalg.inv(assumed)
    return mixed, turn @ np.kron(s, np.eye(inputs)) @ turn.conj().T


def _short(input_spectrum: np.ndarray, noise: np.ndarray, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """A short delay line blurs the spectrum, so its eigenvalues must be solved for."""
    r, s = map(toeplitz, spectra.lags(np.array([input_spectrum, input_spectrum * noise]), taps))
    values, vectors = np.linalg.eigh(r)
    values = np.maximum(values, input_spectrum.min() + 1e-6 / FRAME)
    along = np.sum(vectors.conj() * (s @ vectors), axis=0).real
    return values, np.clip(along / values, noise.min() + 1e-12, noise.max())
