"""Improved proportionate NLMS."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from momentap.rules.base import SampleRule, Step
from momentap.rules.nlms import Eps, normalised_step

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.base import Engine
    from momentap.engine.buffer import SampleBuffer


class IPNLMS(SampleRule):
    """Improved proportionate NLMS (Benesty and Gay, 2002): w ← w + μ e k conj(u) / (ε + Σ k |u|²).

    Each tap has its own gain k = 1 - a + a |w|/mean|w|, so the few large taps of a sparse response converge first.
    a is `proportion`: 0 gives NLMS, and the paper's α is 2a - 1. While all weights are zero, k is 1.

    >>> IPNLMS(proportion=0.25)
    IPNLMS(proportion=0.25)
    """

    name: Literal["ipnlms"] = "ipnlms"
    step: Step = None
    eps: Eps = None
    proportion: Annotated[
        float, Field(ge=0, lt=1, description="The share of the step that goes to taps in proportion to their size.")
    ] = 0.5

    variables = ("level",)
    reads_energy = True

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        step = normalised_step(p, guard, energy)
        return step, step * e if energy > 0 else 0 * e, 0.0, 1.0

    def constants(self) -> dict[str, float]:
        return super().constants() | {"follows": self.eps is None}

    def engine(self, buffer: "SampleBuffer", config: "Config") -> "Engine":
        from momentap.engine.proportionate import ProportionateEngine

        return ProportionateEngine(buffer, config)

    def work(self, config: "Config") -> int:
        return 3 * config.size

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.5
