"""Affine projection."""

from typing import Annotated, Literal

from pydantic import Field

from momentap.rules.base import Needs
from momentap.rules.steps import Eps, Normalised
from momentap.sizes import Sizes


class AffineProjection(Normalised):
    """Affine projection (Ozeki and Umeda, 1984): w ← w + μ Uᴴ (U Uᴴ + ε I)⁻¹ (d - U w), stable for μ < 2.

    The rows of U are the last `order` regressors, and d holds their desired samples. Order 1 is NLMS; higher ones
    converge faster on coloured input such as speech. Without a step, ε grows with the part of d that x does
    not explain.

    >>> AffineProjection(order=8)
    AffineProjection(order=8)
    """

    name: Literal["affine_projection"] = "affine_projection"
    order: Annotated[int, Field(ge=1, le=64, description="How many recent samples each update fits.")] = 4
    eps: Eps = None

    fixed = ("order",)

    def needs(self) -> Needs:
        return Needs(energy=True)

    def normalised_step(self) -> float:
        # Each sample is fitted `order` times, which lets in as much more noise.
        return min(0.5, 1 / self.order)

    def work(self, sizes: Sizes) -> int:
        return (2 * self.order + 1) * sizes.size + self.order**3

    def numbers_kept(self, sizes: Sizes) -> int:
        return super().numbers_kept(sizes) + 8 * self.order**2
