"""Least mean fourth."""

from typing import Literal

from momentap.rules.base import Needs, Numbers, Sample, SampleRule, Step, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import constant_step, typical_error
from momentap.scalars import squared

#: The multiple of the usual error at which an automatic filter's cube becomes a straight line.
_KNEE = 3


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
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step, factor = constant_step(p, sample.energy, control), squared(sample.error)
        if control.on:
            knee = _KNEE**2 * typical_error(p, sample) ** 2
            factor = factor / knee if factor < knee else 1.0
        return Update(step, step * factor * sample.error)

    def needs(self) -> Needs:
        return Needs()
