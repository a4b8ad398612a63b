"""What LMS filters do, with and without momentum, as pure functions.

With u the regressor (newest sample first), w* the Wiener solution and v = d − w*·u the noise:
R = E conj(u) uᵀ, and S is the covariance of the gradient noise conj(u) v, summed over all lags.
Matrices are in the order of `weights.ravel()`.
"""

from momentap.formulas.annealing import (
    adaptive_level,
    annealed_exponent,
    annealed_level,
    annealed_variances,
    best_momentum,
    critical_step,
    least_squares_level,
)
from momentap.formulas.covariance import cp0, lyapunov_covariance, misadjustment, p0, weight_covariance
from momentap.formulas.design import Setting, fastest_setting, setting_for, tracking_setting
from momentap.formulas.modes import Modes
from momentap.formulas.moments import correlation, gradient_covariance, input_covariance, toeplitz
from momentap.formulas.optimum import Wiener, wiener
from momentap.formulas.paths import covariance_path, mean_error
from momentap.formulas.rates import critical_momentum, damping, decay_rates, time_constants
from momentap.formulas.spectra import (
    gradient_covariance_from_spectra,
    input_covariance_from_spectrum,
    power_spectrum,
)
from momentap.formulas.stability import (
    burst_energy,
    finite_step_factor,
    load,
    mean_limit,
    mean_square_limit,
    stable_step,
)
from momentap.formulas.steps import c_value, effective_step, nlms_step, step_and_momentum
from momentap.formulas.tracking import best_memory, best_step, lag, memory_excess
from momentap.theory.simulation import Ensemble, simulate

__all__ = [
    "Ensemble",
    "Modes",
    "Setting",
    "Wiener",
    "adaptive_level",
    "annealed_exponent",
    "annealed_level",
    "annealed_variances",
    "best_memory",
    "best_momentum",
    "best_step",
    "burst_energy",
    "c_value",
    "correlation",
    "covariance_path",
    "cp0",
    "critical_momentum",
    "critical_step",
    "damping",
    "decay_rates",
    "effective_step",
    "fastest_setting",
    "finite_step_factor",
    "gradient_covariance",
    "gradient_covariance_from_spectra",
    "input_covariance",
    "input_covariance_from_spectrum",
    "lag",
    "least_squares_level",
    "load",
    "lyapunov_covariance",
    "mean_error",
    "mean_limit",
    "mean_square_limit",
    "memory_excess",
    "misadjustment",
    "nlms_step",
    "p0",
    "power_spectrum",
    "setting_for",
    "simulate",
    "stable_step",
    "step_and_momentum",
    "time_constants",
    "toeplitz",
    "tracking_setting",
    "weight_covariance",
    "wiener",
]
