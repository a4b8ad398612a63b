"""LMS with heavy-ball momentum."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from momentap.formulas.stability import stable_step
from momentap.rules.base import (
    Dynamics,
    Goal,
    Needs,
    Numbers,
    Offset,
    Sample,
    SampleRule,
    Schedule,
    Step,
    Update,
)
from momentap.rules.control import StepControl
from momentap.rules.steps import scheduled_step

DEFAULT_MOMENTUM = 0.9


class Momentum(SampleRule):
    """Momentum LMS: m ← γ m + μ e conj(u), then w ← w + m. There is no factor 1 - γ on the gradient.

    It behaves like LMS with the step μ/(1 - γ). Gerencsér, Csáji and Sabanis (2018) show that its normalised
    weight error has the covariance cP0, with c = μ/(1 - γ)². Any two of `step`, `momentum` and `c` fix the third.

    >>> round(Momentum(step=1e-4, c=1.0).gamma, 6)
    0.99
    """

    name: Literal["momentum"] = "momentum"
    step: Step = None
    misadjustment: Goal = None
    momentum: Annotated[float | None, Field(ge=0, lt=1, description="Momentum γ; 0.9 if left out.")] = None
    c: Annotated[float | None, Field(gt=0, le=1e100, description="step/(1 - momentum)², in place of either.")] = None
    schedule: Schedule = "constant"
    offset: Offset = 0.0

    variables = ("clock",)

    @model_validator(mode="before")
    @classmethod
    def _default_momentum(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("momentum") is None and None in (given.get("step"), given.get("c")):
            return given | {"momentum": DEFAULT_MOMENTUM}
        return given

    @model_validator(mode="after")
    def _two_of_three(self) -> Self:
        if self.c is not None and self.step is not None:
            if self.momentum is not None:
                raise ValueError("give two of step, momentum and c, since they fix the third")
            if not 0 <= self.gamma < 1:
                raise ValueError(f"c = {self.c} needs a momentum outside [0, 1): it is at least the step, {self.step}")
        return self

    @property
    def gamma(self) -> float:
        """The momentum, however it was given."""
        return 1 - math.sqrt((self.step or 0) / (self.c or 1)) if self.momentum is None else self.momentum

    @property
    def mu(self) -> float | None:
        """The step, however it was given."""
        return self.c * (1 - self.gamma) ** 2 if self.step is None and self.c is not None else self.step

    @property
    def automatic(self) -> bool:
        return self.mu is None

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = scheduled_step(p, sample.energy, control)
        return Update(step, step * sample.error, momentum=p.momentum)

    def needs(self) -> Needs:
        return Needs(momentum=True)

    def constants(self) -> dict[str, float]:
        annealed = self.schedule == "annealed"
        return {"step": self.mu or 0.0, "momentum": self.gamma, "annealed": annealed, "offset": self.offset}

    def normalised_step(self) -> float:
        # Past c·‖u‖² ≈ 2 the weights ring, and coloured input pumps the ringing.
        return min(0.4, 2 * (1 - self.gamma)) * (1 - self.gamma)

    def dynamics(self) -> Dynamics:
        return Dynamics("lms", self.gamma, self.schedule == "annealed", self.mu, goal=self.misadjustment)

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return float(stable_step(self.gamma, trace=trace, largest=largest, size=size))

    def retuned(self, changes: dict[str, Any]) -> Self:
        """Changing one of step, momentum and c holds the step, or the momentum if the step is what changes."""
        given = {name for name in ("step", "momentum", "c") if changes.get(name) is not None}
        held: dict[str, Any] = {}
        if "c" in given:
            held = {"step": None} if "momentum" in given else {"step": self.mu, "momentum": None}
            held["misadjustment"] = None
            if self.mu is None and given == {"c"}:
                held["momentum"] = self.gamma
        elif changes.keys() & {"step", "momentum", "c", "misadjustment"}:
            step = self.mu if changes.get("misadjustment") is None else None
            held = {"step": step, "momentum": self.gamma, "c": None}
        return super().retuned(held | changes)
