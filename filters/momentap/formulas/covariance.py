"""The weight-error covariance in the steady state, in the limit of a small step.

Gerencsér, Csáji and Sabanis, *Asymptotic Analysis of the LMS Algorithm with Momentum*, CDC 2018. Directions
that the input never excites get no noise, and count as 0.
"""

import numpy as np
from numpy.typing import ArrayLike

from momentap.formulas.arrays import Array, eigenbasis, positive, square
from momentap.formulas.steps import c_value, effective_step


def p0(r: ArrayLike, s: ArrayLike) -> Array:
    """Return P0, the solution of R P0 + P0 R = S. Plain LMS has the covariance μ P0."""
    return _solve(r, s, 0.0)


def cp0(r: ArrayLike, s: ArrayLike, c: float) -> Array:
    """Return c P0: by Theorem 3, the covariance of (w − w*)/√(1 − γ) under momentum.

    Its diagonal in R's eigenbasis is right, and so its trace. The rest is right only if R and S commute.
    """
    return c * p0(r, s)


def lyapunov_covariance(r: ArrayLike, s: ArrayLike, c: float) -> Array:
    """Return the covariance of (w − w*)/√(1 − γ) that the Lyapunov equation of Theorem 2 really gives.

    In R's eigenbasis it is c S_ij/(λ_i + λ_j + c(λ_i − λ_j)²/2): modes that ring at different frequencies
    lose their correlation.
    """
    return c * _solve(r, s, c)


def weight_covariance(r: ArrayLike, s: ArrayLike, step: float, momentum: float = 0.0) -> Array:
    """Return the covariance of w − w* itself, about μ_eff P0."""
    return effective_step(step, momentum) * _solve(r, s, momentum * c_value(step, momentum))


def misadjustment(s: ArrayLike, noise_power: float, step: float, momentum: float = 0.0) -> float:
    """Return M = tr(R Cov)/σ² = μ_eff tr S/(2σ²). `Modes.misadjustment` corrects it for a finite step."""
    excess = effective_step(step, momentum) * float(np.trace(square(s, "S")).real) / 2
    return excess / positive(noise_power, "the noise power")


def _solve(r: ArrayLike, s: ArrayLike, c: float) -> Array:
    values, vectors = eigenbasis(r)
    rotated = vectors.conj().T @ square(s, "S", len(values)) @ vectors
    rates = np.add.outer(values, values) + c * np.subtract.outer(values, values) ** 2 / 2
    solution = np.divide(rotated, rates, out=np.zeros_like(rotated), where=rates > 0)
    return np.asarray(vectors @ solution @ vectors.conj().T)
