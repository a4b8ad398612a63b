"""Sign-error LMS."""

from typing import Literal

from momentap.rules.base import Leak, Needs, Numbers, Sample, SampleRule, Step, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import constant_step, leak_decay, typical_error
from momentap.scalars import sign


class SignError(SampleRule):
    """Sign-error LMS: w ← (1 - μ·leak) w + μ sign(e) conj(u), with sign(z) = z/|z|. It minimises the mean of |e|.

    Without a step, μ follows the levels of both x and e, so it falls as the filter converges.

    >>> SignError(step=1e-3)
    SignError(step=0.001)
    """

    name: Literal["sign_error"] = "sign_error"
    step: Step = None
    leak: Leak = 0.0

    variables = ("typical",)

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = constant_step(p, sample.energy, control)
        decay = leak_decay(p, step, sample.energy, control)
        if control.on:
            step *= typical_error(p, sample)
        return Update(step, step * sign(sample.error), decay=decay)

    def needs(self) -> Needs:
        return Needs(decay=self.leak != 0)
