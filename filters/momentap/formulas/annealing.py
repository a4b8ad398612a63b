"""Steps that fall as μ0/t, with and without momentum.

Leen and Orr, *Optimal Stochastic Search and Adaptive Momentum*, NIPS 1993. `step` is μ0 throughout, and
`diffusion` is the diagonal of S in R's eigenbasis: σ²λ for white noise.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from momentap.errors import InputError
from momentap.formulas.arrays import eigenbasis, numbers, positive
from momentap.formulas.steps import effective_step


def critical_step(smallest: float) -> float:
    """Return μ_crit = 1/(2λ_min): the squared weight error falls as 1/t only above this effective step."""
    return 1 / (2 * positive(smallest, "the smallest eigenvalue"))


def annealed_exponent(smallest: float, step: float, momentum: float = 0.0) -> float:
    """Return p, where the squared weight error ends up falling as t^−p: min(1, 2 μ_eff λ_min)."""
    return min(1.0, 2 * effective_step(step, momentum) * smallest)


def best_momentum(smallest: float, step: float) -> float:
    """Return max(0, 1 − μ0 λ_min), which makes the slowest mode as good as least squares (equation 20)."""
    return max(0.0, 1 - step * smallest)


def annealed_variances(
    times: ArrayLike,
    eigenvalues: ArrayLike,
    diffusion: ArrayLike,
    step: float,
    momentum: float = 0.0,
    *,
    start: float = 1.0,
    initial: ArrayLike = 0.0,
) -> NDArray[np.float64]:
    """Return each mode's mean squared weight error, shaped (times, modes): equations 9 and 19 before the sum.

    `initial` is that error at time `start`, which must be late enough for the step to be small. Sum over the
    last axis for E‖w − w*‖², or multiply by the eigenvalues first for the excess error.
    """
    effective = effective_step(step, momentum)
    t = np.asarray(times, dtype=float)[..., None]
    if not (t >= positive(start, "start")).all():
        raise InputError(f"times must not come before the start, {start:g}")
    elapsed = np.log(t / start)
    power = 2 * effective * np.asarray(eigenvalues, dtype=float)
    # The paper's (1 − (t0/t)^(p−1))/(p − 1), in a form that passes smoothly through ln(t/t0) at p = 1.
    z = (1 - power) * elapsed
    gathered = elapsed * np.divide(np.expm1(z), z, out=np.ones_like(z), where=z != 0)
    forgotten = np.asarray(initial, dtype=float) * np.exp(-power * elapsed)
    return np.asarray(forgotten + effective**2 * np.asarray(diffusion, dtype=float) * gathered / t)


def annealed_level(eigenvalues: ArrayLike, diffusion: ArrayLike, step: float, momentum: float = 0.0) -> float:
    """Return the limit of t·E‖w − w*‖²; infinite at or below the critical step."""
    effective = effective_step(step, momentum)
    margin = 2 * effective * np.asarray(eigenvalues, dtype=float) - 1
    if (margin <= 0).any():
        return np.inf
    return float(np.sum(effective**2 * np.asarray(diffusion, dtype=float) / margin))


def least_squares_level(eigenvalues: ArrayLike, diffusion: ArrayLike) -> float:
    """Return tr(R⁻¹SR⁻¹), the limit of t·E‖w − w*‖² for least squares.

    Adaptive momentum reaches it when μ0 tr R is small, and ends above it otherwise.
    """
    return float(np.sum(np.asarray(diffusion, dtype=float) / np.asarray(eigenvalues, dtype=float) ** 2))


def adaptive_level(regressors: ArrayLike, noise_power: float, step: float) -> float:
    """Return the limit of t·E‖w − w*‖² for adaptive momentum, from a sample of real regressors, one a row.

    The paper expects least squares' level at every μ0. But the momentum matrix I − ξuuᵀ is random, which adds
    noise, and clipping ξ makes the gain μ0 Q⁻¹ exceed R⁻¹, where Q = E ξuuᵀ. Equation 9 with that gain
    and noise gives this level, for white noise and independent regressors such as Gaussian ones.
    """
    rows = numbers(regressors, "regressors").reshape(len(np.asarray(regressors)), -1)
    values, vectors = eigenbasis(rows.T @ rows / len(rows))
    squares = (rows @ vectors[:, values > 0]) ** 2
    values = values[values > 0]
    damped = squares / np.maximum(1 / step, squares.sum(axis=1, keepdims=True))
    q = damped.mean(axis=0)
    # The steady variance of the update m, in units of (μ0/t)², and from it the long-run variance of Qm.
    updates = np.linalg.solve(2 * np.diag(q) - damped.T @ damped / len(rows), noise_power * values)
    return annealed_level(values / q, (2 - q) * updates / q, step)
