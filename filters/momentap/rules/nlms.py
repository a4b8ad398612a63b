"""Normalised least mean squares."""

from typing import Annotated, Any, Literal

from pydantic import Field

from momentap.rules.base import Dynamics, Goal, Leak, SampleRule, Step

Eps = Annotated[
    float | None,
    Field(ge=0, le=1e100, description="Added to ‖u‖² before dividing. Left out, it follows the signal's level."),
]


class NLMS(SampleRule):
    """Normalised LMS (Nagumo and Noda, 1967): w ← (1 - μ·leak) w + μ e conj(u) / (ε + ‖u‖²), stable for μ < 2.

    Without a step, μ is 0.5 and ε grows with the part of d that x does not explain.

    >>> NLMS(step=0.1, eps=1e-6)
    NLMS(step=0.1, eps=1e-06)
    """

    name: Literal["nlms"] = "nlms"
    step: Step = None
    misadjustment: Goal = None
    eps: Eps = None
    leak: Leak = 0.0

    variables = ("level",)
    reads_energy = True

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        step = normalised_step(p, guard, energy)
        keep = max(1 - step * energy * p.leak, 0.0) if guard.on else 1 - p.step * p.leak
        # With nothing in the delay line the gain is moot, and a huge one would only scale rounding errors.
        return step, step * e if energy > 0 else 0 * e, 0.0, keep

    def constants(self) -> dict[str, float]:
        return super().constants() | {"follows": self.eps is None}

    def dynamics(self) -> Dynamics:
        return Dynamics("nlms", step=self.step, leak=self.leak, goal=self.misadjustment)

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.5


def normalised_step(p: Any, guard: Any, energy: float) -> float:
    """μ/(ε + ‖u‖²). `p` needs `step`, `eps`, `follows` (whether ε was left out) and the variable `level`."""
    step, total = p.step, energy + p.eps
    if guard.on:
        step, total = guard.step, total + guard.floor
    elif p.follows:
        p.level += (energy - p.level) * (1 / (16 * guard.size + 1024))
        total += 1e-3 * p.level
    return step / total if total > guard.tiny else 0.0
