"""The shapes that the theory's functions accept, checked once."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from momentap.errors import InputError

Array = NDArray[Any]
"""Of float64, or of complex128 for complex signals."""


def numbers(values: ArrayLike, name: str) -> Array:
    """Return finite values in double precision."""
    array = np.asarray(values)
    if array.dtype.kind not in "iufc":
        raise InputError(f"{name} must hold numbers, not {array.dtype}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity")
    return array.astype(complex if array.dtype.kind == "c" else float, copy=False)


def positive(value: float, name: str) -> float:
    """Return a number that formulas may divide by."""
    if not 0 < value < np.inf:
        raise InputError(f"{name} must be positive and finite, not {value}")
    return value


def weight_error(error: ArrayLike, size: int) -> Array:
    """Return w − w* as one row, to go with an R of this size."""
    row = numbers(error, "error").ravel()
    if len(row) != size:
        raise InputError(f"R is for {size} weights, but the error has {len(row)}")
    return row


def signal_pair(x: ArrayLike, d: ArrayLike, taps: int) -> tuple[Array, Array]:
    """Return two signals of one length, each as (samples, channels), long enough to fill the delay line."""
    x, d = numbers(x, "x"), numbers(d, "d")
    if not (1 <= x.ndim <= 2 and 1 <= d.ndim <= 2 and len(x) == len(d)):
        raise InputError(f"the signals need one row a sample each, but are shaped {x.shape} and {d.shape}")
    if not 1 <= taps <= len(x):
        raise InputError(f"taps must be from 1 to the {len(x)} samples given, not {taps}")
    return x.reshape(len(x), -1), d.reshape(len(d), -1)


def square(matrix: ArrayLike, name: str, size: int | None = None) -> Array:
    """Return a covariance matrix; a number stands for a matrix of one entry."""
    array = np.atleast_2d(numbers(matrix, name))
    size = len(array) if size is None else size
    if array.shape != (size, size):
        raise InputError(f"{name} must be {size} by {size}, not {array.shape}")
    if np.abs(array - array.conj().T).max() > 1e-6 * np.abs(array).max():
        raise InputError(f"{name} must be symmetric (Hermitian if complex)")
    return array


def eigenbasis(r: ArrayLike) -> tuple[Array, Array]:
    """Return R's eigenvalues, rising, and its eigenvectors as columns. Those lost in rounding are 0."""
    values, vectors = np.linalg.eigh(square(r, "R"))
    if values[0] < -1e-6 * values[-1]:
        raise InputError(f"R is not a covariance: it has the eigenvalue {values[0]:.3g}")
    return np.where(values > len(values) * np.finfo(float).eps * values[-1], values, 0.0), vectors


def along(vectors: Array, matrix: ArrayLike, name: str) -> Array:
    """Return a covariance's variances along R's eigenvectors. One number stands for a multiple of the identity."""
    if np.ndim(matrix) == 0:
        variances = np.full(len(vectors), square(matrix, name).real.item())
    else:
        variances = np.sum(vectors.conj() * (square(matrix, name, len(vectors)) @ vectors), axis=0).real
    if variances.min() < -1e-6 * variances.max():
        raise InputError(f"{name} is not a covariance: it has the variance {variances.min():.3g}")
    return np.asarray(np.maximum(variances, 0))


def sample_counts(times: ArrayLike) -> NDArray[np.int64]:
    """Return times as whole numbers of samples taken."""
    counts = np.atleast_1d(numbers(times, "times"))
    if counts.ndim != 1 or not counts.size or counts[0] < 0 or (np.diff(counts) < 0).any():
        raise InputError("times must be a list of sample counts in rising order")
    return np.asarray(np.rint(counts), np.int64)
