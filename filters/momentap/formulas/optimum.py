"""The Wiener solution of a recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from momentap.errors import InputError
from momentap.formulas.arrays import Array, signal_pair
from momentap.formulas.moments import correlation, spectral_matrices, toeplitz

_DIRECT = 1024  # Up to this many weights the normal equations are factorised; beyond it they are iterated.
RIDGE = 1e-12
"""The least regularisation, as a share of the input's power. It keeps directions that are never excited at 0."""
_ROWS_AT_ONCE = 1024  # Regressors written out together, which bounds the working memory.
_ITERATIONS = 60  # Enough for any input whose spectrum the preconditioner resolves.


@dataclass(frozen=True)
class Wiener:
    """The best fixed filter for a recording, and what it leaves."""

    weights: Array
    """w*, shaped like a filter's weights."""
    noise: Array
    """v = d − w*·u; 0 for the first taps − 1 samples, which depend on input from before the recording."""
    noise_power: float
    """σ², the least mean squared error."""


def wiener(x: ArrayLike, d: ArrayLike, taps: int) -> Wiener:
    """Return the weights that minimise the squared error over the samples at which the delay line is full.

    Solving with the Toeplitz R would also fit the silence before and after the recording, an error of about
    taps/samples that hides any noise floor below it. Those rows are taken out of the equations here.
    """
    inputs, target = signal_pair(x, d, taps)
    if target.shape[1] != 1:
        raise InputError(f"d must be one signal, not {target.shape[1]}")
    target = np.concatenate([np.zeros(taps - 1), target[taps - 1 :, 0]])
    # Inputs in different units would lose the weaker ones to the ridge.
    scale = np.sqrt(np.mean(np.abs(inputs) ** 2, axis=0))
    scale[scale == 0] = 1
    inputs = inputs / scale
    lags = correlation(inputs, inputs, taps)
    cross = correlation(inputs, target, taps)[..., 0]
    weights = full_rows(inputs, lags).solve(cross, RIDGE)
    noise = target - convolve(inputs, weights)[: len(target)]
    noise[: taps - 1] = 0
    power = float(np.mean(np.abs(noise[taps - 1 :]) ** 2))
    return Wiener((weights / scale).reshape(taps, *np.shape(x)[1:]), noise, power)


def convolve(x: Array, weights: Array) -> Array:
    """Return the full output of (taps, inputs) weights for (samples, inputs) of x."""
    from scipy.signal import oaconvolve

    return np.asarray(sum(oaconvolve(channel, taps) for channel, taps in zip(x.T, weights.T, strict=True)))


class Rows(NamedTuple):
    """Some of the regressors that a delay line makes of x, which is (samples, inputs)."""

    x: Array
    at: Array
    """The samples at which they occur."""

    def correlation(self, values: Array, taps: int) -> Array:
        """Return the sum of conj(u) times a value for each row, shaped (taps, inputs)."""
        if not len(self.at):
            return np.zeros((taps, self.x.shape[1]))
        signal = np.zeros(len(self.x), values.dtype)
        signal[self.at] = values
        return np.asarray(correlation(self.x, signal, taps)[..., 0] * len(self.x))

    def outputs(self, weights: Array) -> Array:
        """Return w·u for each row."""
        return np.asarray(convolve(self.x, weights)[self.at])


def joined_rows(parts: Sequence[Rows], taps: int) -> Rows:
    """Return all the rows, with silence before each part whose delay line would reach into the one before."""
    signals, places, length = [], [], 0
    for x, at in parts:
        gap = max(taps - 1 - at.min(initial=taps), 0) if length else 0
        signals.append(np.pad(x, ((gap, 0), (0, 0))))
        places.append(at + length + gap)
        length += gap + len(x)
    return Rows(np.concatenate(signals), np.concatenate(places))


def first_rows(x: Array, taps: int) -> Rows:
    """Return the rows at which the delay line reaches back before the start of x."""
    return Rows(x[:taps], np.arange(taps - 1))


def rows_after(x: Array, taps: int) -> Rows:
    """Return the rows at which the delay line would run empty after the end of x."""
    return Rows(np.pad(x[len(x) - taps :], ((0, taps), (0, 0))), np.arange(taps, 2 * taps - 1))


@dataclass(frozen=True)
class NormalMatrix:
    """The sum of conj(u) uᵀ over chosen rows: the Toeplitz sum over all rows, less those that are omitted."""

    lags: Array
    """The autocorrelation of x, (taps, inputs, inputs)."""
    omitted: Rows
    """On the same scale as the lags."""
    offset: Array | None = None
    """m, for m mᴴ to be subtracted too. That takes the regressors' mean out."""

    @cached_property
    def dense(self) -> Array:
        taps, (x, at) = len(self.lags), self.omitted
        matrix, padded = toeplitz(self.lags), np.pad(x, ((taps - 1, 0), (0, 0)))
        for first in range(0, len(at), _ROWS_AT_ONCE):
            rows = padded[at[first : first + _ROWS_AT_ONCE, None] + np.arange(taps)[::-1]].reshape(-1, len(matrix))
            matrix -= rows.conj().T @ rows
        return matrix if self.offset is None else matrix - np.outer(self.offset, self.offset.conj())

    def times(self, weights: Array) -> Array:
        """Return the product with (taps, inputs) weights, by FFTs."""
        product = self._circular(self._spectra, weights)
        product = product - self.omitted.correlation(self.omitted.outputs(weights), len(weights))
        return product if self.offset is None else product - self.offset * np.vdot(self.offset, weights)

    def solve(self, cross: Array, ridge: float) -> Array:
        """Return the weights for this cross-correlation, with `ridge` added to the diagonal."""
        if cross.size <= _DIRECT:
            return np.linalg.solve(self.dense + ridge * np.eye(cross.size), cross.ravel()).reshape(cross.shape)
        from scipy.sparse.linalg import LinearOperator, cg

        def operator(apply: Callable[[Array], Array]) -> LinearOperator:
            return LinearOperator((cross.size,) * 2, lambda w: apply(w.reshape(cross.shape)).ravel(), dtype=cross.dtype)

        inverse = np.linalg.inv(spectral_matrices(self.lags, len(self._spectra)) + ridge * np.eye(cross.shape[1]))
        matrix, guess = operator(lambda w: self.times(w) + ridge * w), operator(partial(self._circular, inverse))
        return cg(matrix, cross.ravel(), rtol=1e-8, maxiter=_ITERATIONS, M=guess)[0].reshape(cross.shape)

    @cached_property
    def _spectra(self) -> Array:
        from scipy.fft import next_fast_len

        return spectral_matrices(self.lags, next_fast_len(2 * len(self.lags)), smooth=False)

    def _circular(self, spectra: Array, weights: Array) -> Array:
        spectrum = np.fft.fft(weights[..., None], len(spectra), axis=0)
        result = np.fft.ifft(spectra @ spectrum, axis=0)[: len(weights), :, 0]
        return result if np.iscomplexobj(weights) or np.iscomplexobj(self.lags) else result.real


def full_rows(x: Array, lags: Array) -> NormalMatrix:
    """Return R summed over only the samples at which the delay line is full, from x and its autocorrelation."""
    taps = len(lags)
    edges = joined_rows([first_rows(x, taps), rows_after(x, taps)], taps)
    return NormalMatrix(lags, Rows(edges.x / np.sqrt(len(x)), edges.at))
