"""The mean weights and their covariance on the way to the optimum: the ODE and SDE of Theorems 1 and 2.

Both are followed in whole samples, so they hold for any momentum, and tend to the papers' for small steps.
`times` count the samples taken, in rising order.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from momentap.formulas.arrays import Array, eigenbasis, sample_counts, square, weight_error
from momentap.formulas.steps import effective_step

_PIECES = 200  # A changing S is held constant over this many pieces of the path.


def transitions(eigenvalues: Array, step: float, momentum: float) -> Array:
    """Return each mode's 2×2 matrix that advances the mean of (weight error, last update) by one sample."""
    gain = effective_step(step, momentum) * (1 - momentum) * eigenvalues
    carried = np.full_like(gain, momentum)
    return np.stack([1 - gain, carried, -gain, carried], axis=-1).reshape(-1, 2, 2)


def advance(matrices: Array, states: Array, times: ArrayLike) -> Array:
    """Return matrix^time @ state for every mode and time, as (modes, state, times), by repeated squaring."""
    counts = sample_counts(times)
    result = np.repeat(states[..., None], len(counts), axis=-1)
    with np.errstate(over="ignore", invalid="ignore"):
        for bit in range(int(counts[-1]).bit_length()):
            result = np.where(counts >> bit & 1, matrices @ result, result)
            matrices = matrices @ matrices
    return result


def mean_error(times: ArrayLike, r: ArrayLike, error: ArrayLike, step: float, momentum: float = 0.0) -> Array:
    """Return E(w − w*), shaped (times, weights), from `error` at the start: −w* for a new filter."""
    values, vectors = eigenbasis(r)
    start = weight_error(error, len(values))
    left = advance(transitions(values, step, momentum), np.tile([1.0, 0.0], (len(values), 1)), times)[:, 0]
    return np.asarray((left.T * (vectors.conj().T @ start)) @ vectors.T)


def covariance_path(
    times: ArrayLike,
    r: ArrayLike,
    s: ArrayLike | Callable[[Array], Array],
    step: float,
    momentum: float = 0.0,
    error: ArrayLike | None = None,
) -> Array:
    """Return the covariance of the weights about their mean, shaped (times, weights, weights).

    `s` is S, or a function that gives S(w) from w − w*. The function is followed along the mean path from
    `error`, which matters while the filter's own error is louder than the noise.
    """
    values, vectors = eigenbasis(r)
    counts = sample_counts(times)
    pieces = np.geomspace(1, max(counts[-1], 1), _PIECES if callable(s) else 1).astype(np.int64)
    ends = np.union1d(counts, pieces)
    lengths = np.diff(ends, prepend=0)
    start = np.zeros(len(values)) if error is None else error
    middles = mean_error(ends - (lengths + 1) // 2, r, start, step, momentum)
    matrices = transitions(values, step, momentum)
    state = np.zeros((len(values), len(values), 2, 2))
    path = {}
    for end, length, middle in zip(ends, lengths, middles, strict=True):
        drive = vectors.conj().T @ square(s(middle) if callable(s) else s, "S", len(values)) @ vectors
        state = _spread(state, matrices, step**2 * drive[..., None, None] * np.ones((2, 2)), int(length))
        if end in counts:
            path[end] = vectors @ state[..., 0, 0] @ vectors.conj().T
    return np.array([path[count] for count in counts])


def _spread(state: Array, matrices: Array, drive: Array, samples: int) -> Array:
    """Apply X ← A_i X A_jᵀ + drive to every pair of modes `samples` times, by doubling."""
    for bit in range(samples.bit_length()):
        left, right = matrices[:, None], matrices.swapaxes(1, 2)
        if samples >> bit & 1:
            state = left @ state @ right + drive
        drive = left @ drive @ right + drive
        matrices = matrices @ matrices
    return state
