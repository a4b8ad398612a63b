"""NLMS with Huber's loss."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from momentap.rules.base import SampleRule, Step
from momentap.rules.nlms import Eps, normalised_step
from momentap.rules.scalars import squared, typical_error


class Huber(SampleRule):
    """NLMS for impulsive noise, with the loss of Huber (1964): w ← w + μ ψ(e) conj(u) / (ε + ‖u‖²).

    ψ(e) is e, cut down to the size `threshold`. Left out, that is 1.7 times a running mean of |e| which ignores
    outliers: for Gaussian noise, the usual 1.345 σ.

    >>> Huber(step=0.1, threshold=0.05)
    Huber(step=0.1, threshold=0.05)
    """

    name: Literal["huber"] = "huber"
    step: Step = None
    eps: Eps = None
    threshold: Annotated[
        float | None,
        Field(gt=0, le=1e100, description="Larger errors count as this large. Left out, it follows the error."),
    ] = None

    variables = ("level", "typical")
    reads_energy = True

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        step, size = normalised_step(p, guard, energy), math.sqrt(squared(e))
        threshold = p.threshold or 1.7 * typical_error(p, e, energy)
        share = threshold / size if size > threshold else 1.0
        return step, step * share * e if energy > 0 else 0 * e, 0.0, 1.0

    def constants(self) -> dict[str, float]:
        return super().constants() | {"follows": self.eps is None}

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.5
