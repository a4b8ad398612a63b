"""Sign-data LMS."""

import math
from typing import Literal

from momentap.rules.base import Leak, Needs, Numbers, Sample, SampleRule, Step, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import constant_step, leak_decay


class SignData(SampleRule):
    """Sign-data, or sign-regressor, LMS: w ← (1 - μ·leak) w + μ e conj(sign(u)), with sign(z) = z/|z| for each tap.

    Without a step, μ follows the level of x.

    >>> SignData(step=1e-3)
    SignData(step=0.001)
    """

    name: Literal["sign_data"] = "sign_data"
    step: Step = None
    leak: Leak = 0.0

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = signed_step(p, sample.energy, control)
        decay = leak_decay(p, constant_step(p, sample.energy, control), sample.energy, control)
        return Update(step, step * sample.error, decay=decay)

    def needs(self) -> Needs:
        return Needs(decay=self.leak != 0)

    def normalised_step(self) -> float:
        # The signs of a tonal signal hold harmonics that it lacks, along which a larger step lets the weights grow.
        return 0.125


def signed_step(p: Numbers, energy: float, control: StepControl) -> float:
    """The step along sign(u). A chosen one gives the signs the size of the samples that they stand for."""
    step = constant_step(p, energy, control)
    return step * math.sqrt(energy / control.size) if control.on else step
