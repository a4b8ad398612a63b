"""Step and momentum for a wanted misadjustment, or for a system that moves."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from momentap.errors import InputError
from momentap.formulas.arrays import positive
from momentap.formulas.modes import Modes
from momentap.formulas.stability import stable_step
from momentap.formulas.steps import step_and_momentum

_WORTHWHILE = 0.85  # Momentum must cut the convergence time to this share to be worth a second parameter.
_LEAST_DAMPING = 0.6  # Of the strongest mode. Below it the weights ring, and the predictions lose accuracy.
_LEAST_SHARE = 1e-12  # Of the largest step: no recording is long enough for a smaller one.


@dataclass(frozen=True)
class Setting:
    """A step and a momentum, with what theory predicts for them."""

    step: float
    momentum: float
    misadjustment: float
    convergence_time: float
    """Samples until the error is within 1 dB of its final level."""
    lag: float = 0.0
    """The further excess error from the system's movement, as a share of the noise."""

    @classmethod
    def of(cls, modes: Modes, step: float, momentum: float = 0.0) -> Self:
        """Predict for a given step and momentum."""
        figures = (predict(step, momentum) for predict in (modes.misadjustment, modes.convergence_time, modes.lag))
        return cls(step, momentum, *figures)


def setting_for(modes: Modes, misadjustment: float, c: float = 0.0, ceiling: float = math.inf) -> Setting:
    """Return the setting with this c (0 for plain LMS) and this misadjustment.

    It comes out lower where the step would exceed `stable_step`, or the effective step `ceiling`.
    """
    positive(misadjustment, "misadjustment")
    if min(modes.trace, modes.noise_power, modes.diffusion.sum()) <= 0:
        raise InputError("misadjustment is a share of the noise, so it needs both an input and noise")
    largest = float(modes.eigenvalues.max())

    def allowed(effective: float) -> bool:
        step, momentum = step_and_momentum(effective, c)
        stable = stable_step(momentum, trace=modes.trace, largest=largest, size=modes.size)
        return step <= stable and modes.misadjustment(step, momentum) <= misadjustment

    # The small-step formula gives too large a step, so it bounds the search from above.
    high = min(2 * misadjustment * modes.noise_power / modes.diffusion.sum(), 1 / modes.trace, ceiling)
    low = high * 1e-6
    for _ in range(24):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if allowed(middle) else (low, middle)
    return Setting.of(modes, *step_and_momentum(low, c))


def fastest_setting(modes: Modes, misadjustment: float, ceiling: float = math.inf) -> Setting:
    """Return what converges soonest at this misadjustment: plain LMS, unless momentum clearly wins."""
    plain = setting_for(modes, misadjustment, ceiling=ceiling)
    highest = 1 / (4 * _LEAST_DAMPING**2 * modes.eigenvalues.max())
    candidates = (setting_for(modes, misadjustment, float(c), ceiling) for c in highest * np.geomspace(0.1, 1, 10))
    best = min(candidates, key=lambda setting: setting.convergence_time)
    return best if best.convergence_time < _WORTHWHILE * plain.convergence_time else plain


def tracking_setting(modes: Modes, momentum: float = 0.0, ceiling: float = math.inf) -> Setting:
    """Return the step with the least jitter plus lag, within `stable_step` and the effective step `ceiling`.

    No momentum does better on a random walk than 0.
    """
    from scipy.optimize import minimize_scalar

    if not (np.any(modes.drift) and modes.trace > 0):
        raise InputError("a best step needs an input and a system that moves: give the modes a drift")
    stable = stable_step(momentum, trace=modes.trace, largest=float(modes.eigenvalues.max()), size=modes.size)
    most = min(stable, ceiling * (1 - momentum))

    def excess(log_share: float) -> float:
        step = most * math.exp(log_share)
        return modes.misadjustment(step, momentum) + modes.lag(step, momentum)

    return Setting.of(modes, most * math.exp(minimize_scalar(excess, bounds=(math.log(_LEAST_SHARE), 0)).x), momentum)
