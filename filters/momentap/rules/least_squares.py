"""Least squares over the whole record."""

from typing import Literal

from momentap.rules.base import Dynamics, Needs, TimeRule
from momentap.sizes import Sizes

#: The shortest block that the FFT takes.
_SHORTEST_BLOCK = 32
#: The multiply-adds a sample that solving costs for each input, when it takes many iterations.
_SOLVING = 2000


class LeastSquares(TimeRule):
    """The weights that make Σ|e|² least over all samples since the system last moved, for any length and any x.

    Running correlations are solved by FFT, at least once in 1,024 samples, or in half the taps
    if that is more. While the system moves, the weights are those of `Auto`. y has no latency.

    >>> LeastSquares()
    LeastSquares()
    """

    name: Literal["least_squares"] = "least_squares"

    @property
    def automatic(self) -> bool:
        return True

    def needs(self) -> Needs:
        return Needs(energy=True)

    def dynamics(self) -> Dynamics:
        return Dynamics("rls")

    def work(self, sizes: Sizes) -> int:
        return 3 * sizes.size + (_SOLVING + 50 * sizes.inputs) * sizes.inputs

    def numbers_kept(self, sizes: Sizes) -> int:
        # In double precision: four blocks for each pair of inputs, 20 for each input, and 20 more.
        blocks = (4 * sizes.inputs + 20) * sizes.inputs + 20
        return 32 * sizes.size + (2 if sizes.dtype == "complex64" else 1) * blocks * block_for(sizes)


def block_for(sizes: Sizes) -> int:
    """Half the length of the FFTs."""
    return max(1 << (sizes.taps - 1).bit_length(), _SHORTEST_BLOCK)
