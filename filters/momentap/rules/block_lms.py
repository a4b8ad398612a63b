"""Block LMS."""

from typing import Annotated, Literal

from pydantic import Field

from momentap.rules.base import Leak, Step, TimeRule


class BlockLMS(TimeRule):
    """Block LMS (Clark, Mitra and Parker, 1981): after every `block` samples, w ← (1 - μ·leak) w + μ Σ e conj(u).

    The gradient is summed, not averaged. y comes sample by sample from the weights in force, with no latency.
    Without a step, each block gets a μ that cannot overshoot, whatever the level and colour of x.

    >>> BlockLMS(step=1e-3, block=64)
    BlockLMS(step=0.001, block=64)
    """

    name: Literal["block_lms"] = "block_lms"
    step: Step = None
    block: Annotated[int, Field(ge=1, le=1 << 16, description="Samples from one update to the next.")] = 32
    leak: Leak = 0.0

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.5 / (trace + self.block * largest)
