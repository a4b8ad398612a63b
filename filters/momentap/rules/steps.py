"""The steps that several rules share. They are compiled along with `update`."""

import math
from typing import Annotated, ClassVar

from pydantic import Field

from momentap.rules.base import Numbers, Sample, Step, TimeRule
from momentap.rules.control import StepControl
from momentap.scalars import squared

Eps = Annotated[
    float | None,
    Field(ge=0, le=1e100, description="Added to ‖u‖² before dividing. Left out, it follows the signal's level."),
]

#: An ε that is left out is this share of the mean ‖u‖², which costs no speed and bounds the step in a pause.
EPS_SHARE = 1e-3
#: That mean is over this many samples for each weight, and this many more.
_LEVEL_SAMPLES_A_WEIGHT, _LEVEL_SAMPLES = 16, 1024
#: An automatic annealed step has halved after this many samples for each weight.
ANNEALING_SAMPLES_A_WEIGHT = 64
#: The running mean of |e| is over this many samples, and counts none as more than this many times itself.
_TYPICAL_SAMPLES, _OUTLIER = 32, 4


class Normalised(TimeRule):
    """A rule that divides its step by ε + ‖u‖²."""

    step: Step = None

    variables: ClassVar[tuple[str, ...]] = ("mean_energy",)

    def constants(self) -> dict[str, float]:
        return super().constants() | {"eps_follows": getattr(self, "eps", None) is None}

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.5


def normalised_step(p: Numbers, energy: float, control: StepControl) -> float:
    """μ/(ε + ‖u‖²), for a `Normalised` rule."""
    step, total = p.step, energy + p.eps
    if control.on:
        step, total = control.step, total + control.regularisation
    elif p.eps_follows:
        p.mean_energy += (energy - p.mean_energy) * (1 / (_LEVEL_SAMPLES_A_WEIGHT * control.size + _LEVEL_SAMPLES))
        total += EPS_SHARE * p.mean_energy
    return step / total if total > control.tiny else 0.0


def constant_step(p: Numbers, energy: float, control: StepControl) -> float:
    """The step that was given, or else the one that step control chooses for LMS."""
    return control.step / (max(energy, control.input_level) + control.regularisation) if control.on else p.step


def scheduled_step(p: Numbers, energy: float, control: StepControl) -> float:
    """The step of the LMS family. `p` needs `step`, `annealed`, `offset` and the variable `clock`."""
    step = constant_step(p, energy, control)
    if p.annealed and control.on:
        step /= 1 + control.clock / (p.offset or ANNEALING_SAMPLES_A_WEIGHT * control.size)
    elif p.annealed:
        p.clock += 1
        step /= p.clock + p.offset
    return step


def leak_decay(p: Numbers, step: float, energy: float, control: StepControl) -> float:
    """What a step of LMS scales the weights by. `p` needs `leak`."""
    if control.on:
        # A chosen step is in units of the input's power, and so then is the leak: silence forgets nothing.
        return max(1 - step * (p.leak * energy / control.size), 0.0)
    return 1 - step * p.leak


def typical_error(p: Numbers, sample: Sample) -> float:
    """A running mean of |e| while x is not silent. Outliers barely move it. `p` needs the variable `typical`."""
    size = math.sqrt(squared(sample.error))
    if p.typical < 1e-20 * size:  # It has not started, or would take too long to catch up.
        p.typical = size
    if sample.energy > 0:
        p.typical += (min(size, _OUTLIER * p.typical) - p.typical) * (1 / _TYPICAL_SAMPLES)
    return p.typical
