"""Conversions between the ways of stating a step.

The update is m ← γ m + μ e conj(u), w ← w + m, with no factor 1 − γ. Plain LMS is γ = 0.
"""

from momentap.errors import InputError
from momentap.formulas.arrays import positive


def effective_step(step: float, momentum: float = 0.0) -> float:
    """Return μ/(1 − γ): the step of the plain LMS filter that has the same misadjustment.

    >>> effective_step(0.01, momentum=0.75)
    0.04
    """
    if not 0 <= momentum < 1:
        raise InputError(f"momentum must be at least 0 and below 1, not {momentum}")
    return positive(step, "step") / (1 - momentum)


def nlms_step(step: float, trace: float, eps: float = 0.0) -> float:
    """Return μ/(ε + tr R): the step of the plain LMS filter that NLMS acts like when ‖u‖² varies little."""
    return positive(step, "step") / positive(eps + trace, "eps + trace")


def c_value(step: float, momentum: float = 0.0) -> float:
    """Return c = μ/(1 − γ)², which sets the damping: mode λ rings once cλ exceeds 1/4."""
    return effective_step(step, momentum) / (1 - momentum)


def step_and_momentum(effective: float, c: float) -> tuple[float, float]:
    """Return the μ and γ that have this effective step and this c.

    Plain LMS has c = μ, the least there is, so a smaller c gives plain LMS.
    """
    momentum = 1 - positive(effective, "the effective step") / max(c, effective)
    return effective * (1 - momentum), momentum
