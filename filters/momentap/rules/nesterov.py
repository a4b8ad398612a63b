"""LMS with Nesterov's momentum."""

from typing import Literal

from momentap.rules.base import Needs, Numbers, Sample, Update
from momentap.rules.control import StepControl
from momentap.rules.momentum import Momentum
from momentap.rules.steps import scheduled_step


class Nesterov(Momentum):
    """Momentum with the gradient taken at w + γ m (Nesterov, 1983): m ← γ m + μ (e - γ u·m) conj(u), then w ← w + m.

    The parameters are those of `Momentum`, and for small steps so is the behaviour. Looking ahead damps the
    ringing of larger ones. y and e come from w itself.

    >>> Nesterov(step=1e-4)
    Nesterov(step=0.0001, momentum=0.9)
    """

    name: Literal["nesterov"] = "nesterov"  # type: ignore[assignment]

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = scheduled_step(p, sample.energy, control)
        return Update(step, step * (sample.error - p.momentum * sample.momentum_output), momentum=p.momentum)

    def needs(self) -> Needs:
        return Needs(momentum=True, momentum_output=True)
