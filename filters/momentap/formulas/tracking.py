"""Following a system that moves as a random walk, in the limit of a small step.

w* takes an independent step every sample, with covariance Q. The excess error is then the sum of two parts: jitter,
which the noise causes and which grows with the step, and lag, which falls with it. They are equal at the best step.
Q may be one number, the variance of each weight's step.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from momentap.formulas.arrays import Array, along, eigenbasis, positive
from momentap.formulas.steps import effective_step


def lag(r: ArrayLike, q: ArrayLike, step: float, momentum: float = 0.0) -> float:
    """Return the excess error of LMS that comes from falling behind: tr Q/(2μ_eff) + tr(RQ) γ/(1 − γ²).

    Momentum leaves the jitter as it is and adds the second term, so the best momentum for a random walk is 0.

    >>> round(lag(np.eye(10), 1e-8, step=0.001), 9)
    5e-05
    """
    values, vectors = eigenbasis(r)
    return float(mode_lags(values, along(vectors, q, "Q"), step, momentum).sum())


def best_step(r: ArrayLike, s: ArrayLike, q: ArrayLike) -> float:
    """Return √(tr Q/tr S), the effective step with the least excess error. That error is √(tr Q tr S)."""
    values, vectors = eigenbasis(r)
    drift = along(vectors, q, "Q")[values > 0].sum()
    return math.sqrt(drift / positive(along(vectors, s, "S").sum(), "tr S"))


def memory_excess(r: ArrayLike, s: ArrayLike, q: ArrayLike, memory: float) -> tuple[float, float]:
    """Return the jitter tr(R⁻¹S)/(2T) and the lag T tr(RQ)/2 of least squares over a memory of T samples.

    That is RLS with the forgetting factor 1 − 1/T, and adaptive momentum with a small step and this `memory`.
    """
    values, vectors = eigenbasis(r)
    noise = np.sum(along(vectors, s, "S")[values > 0] / values[values > 0])
    return float(noise / (2 * positive(memory, "memory"))), float(memory * values @ along(vectors, q, "Q") / 2)


def best_memory(r: ArrayLike, s: ArrayLike, q: ArrayLike) -> float:
    """Return √(tr(R⁻¹S)/tr(RQ)), the memory with the least excess error; infinite if the system stands still."""
    jitter, behind = memory_excess(r, s, q, 1)
    return math.sqrt(jitter / behind) if behind > 0 else math.inf


def mode_lags(eigenvalues: Array, drift: Array, step: float, momentum: float) -> Array:
    """Return each mode's lag from its share of Q. A direction that x never excites adds no error."""
    behind = 1 / (2 * effective_step(step, momentum)) + eigenvalues * momentum / (1 - momentum**2)
    return np.where(eigenvalues > 0, drift * behind, 0.0)
