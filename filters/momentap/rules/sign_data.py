"""Sign-data LMS."""

import math
from typing import TYPE_CHECKING, Any, Literal

from momentap.rules.base import SampleRule, Step
from momentap.rules.scalars import constant_step

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.base import Engine
    from momentap.engine.buffer import SampleBuffer


class SignData(SampleRule):
    """Sign-data, or sign-regressor, LMS: w ← w + μ e conj(sign(u)), with sign(z) = z/|z| for each tap.

    Without a step, μ follows the level of x.

    >>> SignData(step=1e-3)
    SignData(step=0.001)
    """

    name: Literal["sign_data"] = "sign_data"
    step: Step = None

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        step = signed_step(p, guard, energy)
        return step, step * e, 0.0, 1.0

    def normalised_step(self) -> float:
        # The signs of a tonal signal hold harmonics that it lacks, along which a larger step lets the weights grow.
        return 0.125

    def engine(self, buffer: "SampleBuffer", config: "Config") -> "Engine":
        from momentap.engine.signs import SignsEngine

        return SignsEngine(buffer, config)


def signed_step(p: Any, guard: Any, energy: float) -> float:
    """The step along sign(u). A chosen one gives the signs the size of the samples that they stand for."""
    step = constant_step(p, guard, energy)
    return step * math.sqrt(energy / guard.size) if guard.on else step
