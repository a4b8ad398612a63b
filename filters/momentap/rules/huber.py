"""NLMS with Huber's loss."""

import math
from typing import Annotated, Literal

from pydantic import Field

from momentap.rules.base import (
    Needs,
    Numbers,
    Sample,
    SampleRule,
    Update,
)
from momentap.rules.control import StepControl
from momentap.rules.steps import Eps, Normalised, normalised_step, typical_error
from momentap.scalars import squared

#: Huber's 1.345 σ, over the mean of |e| for Gaussian noise.
_THRESHOLD = 1.7


class Huber(Normalised, SampleRule):
    """NLMS for impulsive noise, with the loss of Huber (1964): w ← w + μ ψ(e) conj(u) / (ε + ‖u‖²).

    ψ(e) is e, cut down to the size `threshold`. Left out, that is 1.7 times a running mean of |e| which ignores
    outliers: for Gaussian noise, the usual 1.345 σ.

    >>> Huber(step=0.1, threshold=0.05)
    Huber(step=0.1, threshold=0.05)
    """

    name: Literal["huber"] = "huber"
    eps: Eps = None
    threshold: Annotated[
        float | None,
        Field(gt=0, le=1e100, description="Larger errors count as this large. Left out, it follows the error."),
    ] = None

    variables = ("mean_energy", "typical")

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step, size = normalised_step(p, sample.energy, control), math.sqrt(squared(sample.error))
        threshold = p.threshold or _THRESHOLD * typical_error(p, sample)
        share = threshold / size if size > threshold else 1.0
        return Update(step, (step * share if sample.energy > 0 else 0.0) * sample.error)

    def needs(self) -> Needs:
        return Needs(energy=True)
