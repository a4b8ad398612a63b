"""Least mean squares."""

from typing import Any, Literal

from momentap.rules.base import Dynamics, Goal, Leak, Offset, SampleRule, Schedule, Step, scheduled_step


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
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        step = scheduled_step(p, guard, energy)
        # A chosen step is in units of the input's power, and so then is the leak: silence forgets nothing.
        leak = p.leak * energy / guard.size if guard.on else p.leak
        return step, step * e, 0.0, max(1 - step * leak, 0.0) if guard.on else 1 - step * leak

    def constants(self) -> dict[str, float]:
        return super().constants() | {"annealed": self.schedule == "annealed"}

    def dynamics(self) -> Dynamics:
        return Dynamics("lms", 0.0, self.schedule == "annealed", self.step, self.leak, self.misadjustment)

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        from momentap.formulas.stability import stable_step

        return float(stable_step(0.0, trace=trace, largest=largest, size=size))
