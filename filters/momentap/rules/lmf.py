"""Least mean fourth."""

from typing import Any, Literal

from momentap.rules.base import SampleRule, Step
from momentap.rules.scalars import constant_step, squared, typical_error


class LMF(SampleRule):
    """Least mean fourth (Walach and Widrow, 1984): w ← w + μ |e|² e conj(u). It suits noise with no tails.

    Any fixed μ is unstable for a large enough error. Without a step, μ follows the levels of x and e, and the cube
    gives way to a straight line beyond three times the usual error.

    >>> LMF(step=1e-3)
    LMF(step=0.001)
    """

    name: Literal["lmf"] = "lmf"
    step: Step = None

    variables = ("typical",)

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        step, factor = constant_step(p, guard, energy), squared(e)
        if guard.on:
            knee = 9 * typical_error(p, e, energy) ** 2
            factor = factor / knee if factor < knee else 1.0
        return step, step * factor * e, 0.0, 1.0
