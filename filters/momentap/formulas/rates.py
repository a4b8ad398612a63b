"""How fast each eigenvector of R converges in the mean.

Along an eigenvector with eigenvalue λ the mean weight error obeys z² − (1 + γ − μλ) z + γ = 0. For a small
step its roots are 1 + (1 − γ) s, where s² + s + cλ = 0 is the ODE of Gerencsér, Csáji and Sabanis.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from momentap.formulas.steps import c_value, effective_step


def decay_rates(eigenvalues: ArrayLike, step: float, momentum: float = 0.0) -> NDArray[np.float64]:
    """Return −ln |z| of each mode's slower root: about μλ/(1 − γ), and negative if the mode grows."""
    gap = 1 - momentum
    gain = effective_step(step, momentum) * gap * np.asarray(eigenvalues, dtype=float)
    # Solving for 1 − z keeps the digits that z itself, a hair below 1, would lose.
    half = (gap + gain) / 2
    far = half + np.sqrt(half**2 - gain + 0j)
    distance = np.stack([far, gain / far])
    with np.errstate(divide="ignore"):
        rates = -np.log1p(np.maximum(np.abs(distance) ** 2 - 2 * distance.real, -1)) / 2
    return np.asarray(rates.min(axis=0))


def time_constants(eigenvalues: ArrayLike, step: float, momentum: float = 0.0) -> NDArray[np.float64]:
    """Return the samples in which each mode's weight error falls by 1/e; infinite if it does not fall.

    The mode's share of the squared error falls twice as fast.
    """
    rates = decay_rates(eigenvalues, step, momentum)
    return np.divide(1, rates, out=np.full_like(rates, np.inf), where=rates > 0)


def damping(eigenvalues: ArrayLike, step: float, momentum: float = 0.0) -> NDArray[np.float64]:
    """Return each mode's damping ratio 1/(2√(cλ)): below 1 it overshoots, and at 1 it is fastest."""
    with np.errstate(divide="ignore"):
        return np.asarray(0.5 / np.sqrt(c_value(step, momentum) * np.asarray(eigenvalues, dtype=float)))


def critical_momentum(effective: float, eigenvalue: float) -> float:
    """Return the momentum that damps one mode critically at a given effective step.

    It halves that mode's time constant, which is the most that momentum gains at equal misadjustment.
    """
    gain = min(effective * eigenvalue, 1.0)
    return ((1 - gain) / (1 + gain)) ** 2
