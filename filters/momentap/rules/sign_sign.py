"""Sign-sign LMS."""

from typing import Literal

from momentap.rules.base import Numbers, Sample, Update
from momentap.rules.control import StepControl
from momentap.rules.sign_data import SignData, signed_step
from momentap.rules.steps import constant_step, leak_decay, typical_error
from momentap.scalars import sign


class SignSign(SignData):
    """Sign-sign LMS (Lucky, 1966): w ← (1 - μ·leak) w + μ sign(e) conj(sign(u)), with sign(z) = z/|z|.

    Without a step, μ follows the levels of both x and e, so it falls as the filter converges.

    >>> SignSign(step=1e-3)
    SignSign(step=0.001)
    """

    name: Literal["sign_sign"] = "sign_sign"  # type: ignore[assignment]

    variables = ("typical",)

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = signed_step(p, sample.energy, control)
        if control.on:
            step *= typical_error(p, sample)
        decay = leak_decay(p, constant_step(p, sample.energy, control), sample.energy, control)
        return Update(step, step * sign(sample.error), decay=decay)
