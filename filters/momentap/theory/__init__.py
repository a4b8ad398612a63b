"""What LMS filters do, with and without momentum, as pure functions.

With u the regressor (newest sample first), w* the Wiener solution and v = d − w*·u the noise:
R = E conj(u) uᵀ, and S is the covariance of the gradient noise conj(u) v, summed over all lags.
Matrices are in the order of `weights.ravel()`.
"""

from momentap.theory.annealing import (
    annealed_exponent,
    annealed_level,
    annealed_variances,
    best_momentum,
    critical_step,
    least_squares_level,
)
from momentap.theory.modes import critical_momentum, damping, decay_rates, time_constants
from momentap.theory.stability import finite_step_factor, load, mean_limit, mean_square_limit, stable_step
from momentap.theory.steps import c_value, effective_step, step_and_momentum

__all__ = [
    "annealed_exponent",
    "annealed_level",
    "annealed_variances",
    "best_momentum",
    "c_value",
    "critical_momentum",
    "critical_step",
    "damping",
    "decay_rates",
    "effective_step",
    "finite_step_factor",
    "least_squares_level",
    "load",
    "mean_limit",
    "mean_square_limit",
    "stable_step",
    "step_and_momentum",
    "time_constants",
]
