"""Recursive least squares."""

from typing import Annotated, Literal

from pydantic import Field

from momentap.rules.base import Dynamics, Needs, TimeRule
from momentap.sizes import Sizes


class RLS(TimeRule):
    """Recursive least squares: g = P conj(u), w ← w + g e/(λ + u·g), P ← (P - g gᴴ/(λ + u·g))/λ, from P = I/δ.

    It converges in about twice as many samples as it has weights, whatever the colour of x, for work that grows
    with their square. With both `forgetting` and `delta` this is the recursion above, kept in double precision and
    Hermitian. Only where silence or a pure tone would make P overflow does it stop growing.

    Otherwise P starts from the levels of the signals, a sample counts for less while the error is large and for more
    while x is unusually loud, nothing is forgotten while x is quiet, and P starts over when the system moves.
    Left out, λ gives a memory of 64 samples a weight, and at least 2,048.

    >>> RLS(forgetting=0.999, delta=0.01)
    RLS(forgetting=0.999, delta=0.01)
    """

    name: Literal["rls"] = "rls"
    forgetting: Annotated[
        float | None,
        Field(ge=0.01, le=1, description="Forgetting factor λ: the memory is 1/(1 - λ) samples, and 1 keeps all."),
    ] = None
    delta: Annotated[float | None, Field(ge=1e-100, le=1e100, description="P starts at I/delta.")] = None

    variables = ("clock",)

    @property
    def automatic(self) -> bool:
        return self.forgetting is None or self.delta is None

    def needs(self) -> Needs:
        return Needs(energy=True)

    def dynamics(self) -> Dynamics:
        return Dynamics("rls", annealed=self.forgetting == 1)

    def work(self, sizes: Sizes) -> int:
        return 3 * sizes.size**2 // 2

    def numbers_kept(self, sizes: Sizes) -> int:
        # Half of P and its copy for undoing a call, both in double precision, and the places of its entries.
        return super().numbers_kept(sizes) + (5 if sizes.dtype == "complex64" else 3) * (sizes.size + 8) ** 2 // 2
