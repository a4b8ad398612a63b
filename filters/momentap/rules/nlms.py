"""Normalised least mean squares."""

from typing import Literal

from momentap.rules.base import Dynamics, Goal, Leak, Needs, Numbers, Sample, SampleRule, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import Eps, Normalised, normalised_step


class NLMS(Normalised, SampleRule):
    """Normalised LMS (Nagumo and Noda, 1967): w ← (1 - μ·leak) w + μ e conj(u) / (ε + ‖u‖²), stable for μ < 2.

    Without a step, μ is 0.5 and ε grows with the part of d that x does not explain.

    >>> NLMS(step=0.1, eps=1e-6)
    NLMS(step=0.1, eps=1e-06)
    """

    name: Literal["nlms"] = "nlms"
    misadjustment: Goal = None
    eps: Eps = None
    leak: Leak = 0.0

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = normalised_step(p, sample.energy, control)
        decay = max(1 - step * sample.energy * p.leak, 0.0) if control.on else 1 - p.step * p.leak
        # With nothing in the delay line the gain is moot, and a huge one would only scale rounding errors.
        return Update(step, (step if sample.energy > 0 else 0.0) * sample.error, decay=decay)

    def needs(self) -> Needs:
        return Needs(energy=True, decay=self.leak != 0)

    def dynamics(self) -> Dynamics:
        return Dynamics("nlms", step=self.step, leak=self.leak, goal=self.misadjustment)
