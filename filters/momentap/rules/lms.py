"""Least mean squares."""

from typing import Literal

from momentap.formulas.stability import stable_step
from momentap.rules.base import Dynamics, Goal, Leak, Needs, Numbers, Offset, Sample, SampleRule, Schedule, Step, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import leak_decay, scheduled_step


class LMS(SampleRule):
    """Least mean squares (Widrow and Hoff, 1960): w ← (1 - μ·leak) w + μ e conj(u).

    Without a step, μ follows the recent level of x, and falls when x does not explain d.

    >>> LMS(step=1e-3)
    LMS(step=0.001)
    """

    name: Literal["lms"] = "lms"
    step: Step = None
    misadjustment: Goal = None
    schedule: Schedule = "constant"
    offset: Offset = 0.0
    leak: Leak = 0.0

    variables = ("clock",)

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = scheduled_step(p, sample.energy, control)
        return Update(step, step * sample.error, decay=leak_decay(p, step, sample.energy, control))

    def needs(self) -> Needs:
        return Needs(decay=self.leak != 0)

    def constants(self) -> dict[str, float]:
        return super().constants() | {"annealed": self.schedule == "annealed"}

    def dynamics(self) -> Dynamics:
        return Dynamics("lms", 0.0, self.schedule == "annealed", self.step, self.leak, self.misadjustment)

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return float(stable_step(0.0, trace=trace, largest=largest, size=size))
