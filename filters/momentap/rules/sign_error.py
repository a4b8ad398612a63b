"""Sign-error LMS."""

from typing import Literal

from momentap.rules.base import Needs, Numbers, Sample, SampleRule, Step, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import constant_step, typical_error
from momentap.scalars import sign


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
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = constant_step(p, sample.energy, control)
        if control.on:
            step *= typical_error(p, sample)
        return Update(step, step * sign(sample.error))

    def needs(self) -> Needs:
        return Needs()
