"""The partitioned-block frequency-domain adaptive filter."""

from typing import Annotated, Literal

from pydantic import Field

from momentap.rules.base import Step
from momentap.rules.blocks import BlockRule
from momentap.rules.steps import Eps


class PBFDAF(BlockRule):
    """Partitioned frequency-domain NLMS (Soo and Pang, 1990), for long responses. y and e lag by one block.

    The response is cut into parts of `block` taps. After each block, in every bin of a transform twice as long,

        Z ← a Z + (1 - a) Σ|X|²/2        W ← W + μ conj(X) E / (ε + Z)

    where the sum is over the parts, a is `smoothing`, and each part's change is cut back to its own taps. The bins
    lie halfway between those of the usual DFT. Each has its own step, so coloured input converges about as fast
    as white. μ and ε have the scale of NLMS's, and μ is stable up to about 1.

    >>> PBFDAF(block=256)
    PBFDAF(block=256)
    """

    name: Literal["pbfdaf"] = "pbfdaf"
    step: Step = None
    eps: Eps = None
    smoothing: Annotated[
        float, Field(ge=0, lt=1, description="The share of each bin's power that carries over to the next block.")
    ] = 0.5

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.25
