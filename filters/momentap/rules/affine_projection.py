"""Affine projection."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field

from momentap.errors import InputError
from momentap.rules.base import SampleRule, Step
from momentap.rules.nlms import Eps

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.base import Engine
    from momentap.engine.buffer import SampleBuffer


class AffineProjection(SampleRule):
    """Affine projection (Ozeki and Umeda, 1984): w ← w + μ Uᴴ (U Uᴴ + ε I)⁻¹ (d - U w), stable for μ < 2.

    The rows of U are the last `order` regressors, and d holds their desired samples. Order 1 is NLMS; higher ones
    converge faster on coloured input such as speech. Without a step, ε grows with the part of d that x does
    not explain.

    >>> AffineProjection(order=8)
    AffineProjection(order=8)
    """

    name: Literal["affine_projection"] = "affine_projection"
    order: Annotated[int, Field(ge=1, le=64, description="How many recent samples each update fits.")] = 4
    step: Step = None
    eps: Eps = None

    variables = ("level",)
    reads_energy = True

    def constants(self) -> dict[str, float]:
        return super().constants() | {"follows": self.eps is None}

    def normalised_step(self) -> float:
        # Each sample is fitted `order` times, which lets in as much more noise.
        return min(0.5, 1 / self.order)

    def engine(self, buffer: "SampleBuffer", config: "Config") -> "Engine":
        from momentap.engine.projection import ProjectionEngine

        return ProjectionEngine(buffer, config)

    def work(self, config: "Config") -> int:
        return (2 * self.order + 1) * config.size + self.order**3

    def numbers_kept(self, config: "Config") -> int:
        return super().numbers_kept(config) + 8 * self.order**2

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.5

    def retuned(self, changes: dict[str, Any]) -> Self:
        if changes.get("order", self.order) != self.order:
            raise InputError("retuning cannot change the order: make a new filter, and give it these weights")
        return super().retuned(changes)
