"""The Wiener solution of a recording."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from momentap.errors import InputError
from momentap.formulas.arrays import Array, signal_pair
from momentap.formulas.moments import correlation, spectral_matrices, toeplitz

_DIRECT = 1024  # Up to this many weights the normal equations are factorised; beyond it they are iterated.
_RIDGE = 1e-12  # Keeps the directions that the input never excites at 0.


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
    solve = _factorise if cross.size <= _DIRECT else _iterate
    weights = solve(inputs, lags, cross)
    noise = target - convolve(inputs, weights)[: len(target)]
    noise[: taps - 1] = 0
    power = float(np.mean(np.abs(noise[taps - 1 :]) ** 2))
    return Wiener((weights / scale).reshape(taps, *np.shape(x)[1:]), noise, power)


def convolve(x: Array, weights: Array) -> Array:
    """Return the full output of (taps, inputs) weights for (samples, inputs) of x."""
    from scipy.signal import oaconvolve

    return np.asarray(sum(oaconvolve(channel, taps) for channel, taps in zip(x.T, weights.T, strict=True)))


def _edges(x: Array, taps: int) -> Array:
    """Return the two ends of x, joined. At the rows `_overhang` its delay line is partly outside x."""
    return np.concatenate([x[: taps - 1], np.zeros_like(x[:1]), x[len(x) - taps + 1 :], np.zeros_like(x[:taps])])


def _overhang(taps: int) -> Array:
    return np.concatenate([np.arange(taps - 1), np.arange(2 * taps - 1, 3 * taps - 2)])


def normal_matrix(x: Array, lags: Array) -> Array:
    """Return R summed over only the samples at which the delay line is full, from x and its autocorrelation."""
    taps = len(lags)
    padded = np.pad(_edges(x, taps), ((taps - 1, 0), (0, 0)))
    rows = padded[_overhang(taps)[:, None] + np.arange(taps)[::-1]].reshape(-1, taps * x.shape[1])
    return np.asarray(toeplitz(lags) - rows.conj().T @ rows / len(x))


def _factorise(x: Array, lags: Array, cross: Array) -> Array:
    matrix = normal_matrix(x, lags) + _RIDGE * np.eye(cross.size)
    return np.linalg.solve(matrix, cross.ravel()).reshape(cross.shape)


def _iterate(x: Array, lags: Array, cross: Array) -> Array:
    """Solve the same equations by conjugate gradients, with FFTs in place of the matrix."""
    from scipy.sparse.linalg import LinearOperator, cg

    taps, size = len(lags), cross.size
    edges, overhang = _edges(x, taps), _overhang(taps)
    exact = spectral_matrices(lags, 2 * taps, smooth=False)
    inverse = np.linalg.inv(spectral_matrices(lags, 2 * taps) + _RIDGE * np.eye(x.shape[1]))

    def apply(matrices: Array, flat: Array) -> Array:
        spectrum = np.fft.fft(flat.reshape(taps, -1, 1), 2 * taps, axis=0)
        result = np.fft.ifft(matrices @ spectrum, axis=0)[:taps].ravel()
        return result if np.iscomplexobj(cross) else result.real

    def product(flat: Array) -> Array:
        output = np.zeros(len(edges), cross.dtype)
        output[overhang] = convolve(edges, flat.reshape(cross.shape))[overhang]
        excess = correlation(edges, output, taps).ravel() * len(edges) / len(x)
        return np.asarray(apply(exact, flat) - excess + _RIDGE * flat)

    matrix = LinearOperator((size, size), product, dtype=cross.dtype)
    guess = LinearOperator((size, size), lambda flat: apply(inverse, flat), dtype=cross.dtype)
    return cg(matrix, cross.ravel(), rtol=1e-8, maxiter=60, M=guess)[0].reshape(cross.shape)
