"""Sign-error LMS."""

from typing import Any, Literal

from momentap.rules.base import SampleRule, Step
from momentap.rules.scalars import constant_step, sign, typical_error


class SignError(SampleRule):
    """Sign-error LMS: w ← w + μ sign(e) conj(u), with sign(z) = z/|z|. It minimises the mean of |e|.

    Without a step, μ follows the levels of both x and e, so it falls as the filter converges.

    >>> SignError(step=1e-3)
    SignError(step=0.001)
    """

    name: Literal["sign_error"] = "sign_error"
    step: Step = None

    variables = ("typical",)

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        step = constant_step(p, guard, energy)
        if guard.on:
            step *= typical_error(p, e, energy)
        return step, step * sign(e), 0.0, 1.0
