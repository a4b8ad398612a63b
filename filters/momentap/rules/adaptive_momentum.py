"""Leen and Orr's adaptive momentum."""

from typing import Annotated, Literal

from pydantic import Field

from momentap.rules.base import Dynamics, Needs, Numbers, Offset, Sample, SampleRule, Step, Update
from momentap.rules.control import StepControl

#: Below this share of its peak, x holds the weights. Nothing would damp m, and w would coast.
_QUIET = 1e-3
#: The offset of t when none is given, in samples.
_OFFSET_A_WEIGHT, _LEAST_OFFSET = 8, 32
#: A large ξ finds the weak modes sooner and a small one adds less noise, so it falls, at most by this factor.
_XI_SAMPLES_A_WEIGHT, _MOST_XI_FALL = 1000, 8.0
#: The step is boost/t. The start's error falls as t^-boost, at a price of boost²/(2·boost - 1) in noise, so the
#: early part of the boost fades.
_LAST_BOOST, _EARLY_BOOST, _BOOST_SAMPLES_A_WEIGHT = 1.25, 2, 256


class AdaptiveMomentum(SampleRule):
    """Adaptive momentum (Leen and Orr, 1993): m ← (I - ξ conj(u) uᵀ) m + μ e conj(u), then w ← w + m.

    Here μ = step/(t + offset) and ξ = min(step, 1/‖u‖²). The momentum matrix in effect divides by R, so the error
    falls as 1/t along every mode, as for least squares, at the cost of LMS. `memory` caps t, so that it tracks.

    Without a step, ξ follows the level of x, the weights rest while x does, and t starts over when the system moves.

    >>> AdaptiveMomentum(memory=50_000)
    AdaptiveMomentum(memory=50000.0)
    """

    name: Literal["adaptive_momentum"] = "adaptive_momentum"
    step: Step = None
    offset: Offset = 0.0
    memory: Annotated[float | None, Field(ge=1, le=1e15, description="The most that t may reach, in samples.")] = None

    variables = ("clock",)

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        error, energy, size = sample.error, sample.energy, control.size
        if not control.on:
            p.clock = min(p.clock + 1, p.memory)
            step = p.step / (p.clock + p.offset)
            xi = 1 / energy if energy * p.step > 1 else p.step
            return Update(step, step * error - xi * sample.momentum_output, momentum=1.0)
        if energy <= _QUIET * control.input_peak + control.tiny:
            return Update(0.0, 0.0)
        t = min(control.clock, p.memory) + (p.offset or _OFFSET_A_WEIGHT * size + _LEAST_OFFSET)
        xi = 0.5 / max(energy, control.input_peak * (1 + min(t / (_XI_SAMPLES_A_WEIGHT * size), _MOST_XI_FALL - 1)))
        rate = (_LAST_BOOST + _EARLY_BOOST * _BOOST_SAMPLES_A_WEIGHT * size / (t + _BOOST_SAMPLES_A_WEIGHT * size)) / t
        gain = xi * (rate * control.trust * error - sample.momentum_output)
        return Update(xi * rate, gain, momentum=1 - min(rate, 1.0))

    def needs(self) -> Needs:
        return Needs(energy=True, momentum=True, momentum_output=True)

    def constants(self) -> dict[str, float]:
        return super().constants() | {"memory": self.memory or 1e300}

    def dynamics(self) -> Dynamics:
        return Dynamics("adaptive_momentum", annealed=True, step=self.step)

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.1 / trace
