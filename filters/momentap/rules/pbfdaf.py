"""The partitioned-block frequency-domain adaptive filter."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, field_validator

from momentap.errors import InputError
from momentap.rules.base import Rule, Step
from momentap.rules.nlms import Eps

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.base import Engine
    from momentap.tape import Tape


class PBFDAF(Rule):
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
    block: Annotated[
        int | None,
        Field(ge=32, le=1 << 16, description="Samples to a block, a power of two. Left out, about taps/8."),
    ] = None
    smoothing: Annotated[
        float, Field(ge=0, lt=1, description="The share of each bin's power that carries over to the next block.")
    ] = 0.5

    @field_validator("block")
    @classmethod
    def _power_of_two(cls, block: int | None) -> int | None:
        if block and block & (block - 1):
            raise ValueError(f"should be a power of two, such as {1 << block.bit_length() - 1}")
        return block

    def block_length(self, config: "Config") -> int:
        """The block, given or chosen."""
        return self.block or max(32, 1 << (config.taps // 8).bit_length() >> 1)

    def engine(self, tape: "Tape", config: "Config") -> "Engine":
        from momentap.engine.binwise import BinwiseEngine

        return BinwiseEngine(tape, config, self.block_length(config))

    def reach(self, config: "Config") -> int:
        from momentap.engine.partitioned import reach

        return reach(config.taps, self.block_length(config))

    def work(self, config: "Config") -> int:
        return 64 * config.inputs * (config.taps // self.block_length(config) + 2)

    def numbers_kept(self, config: "Config") -> int:
        return 16 * config.inputs * (config.taps + 2 * self.block_length(config))

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.25

    def retuned(self, changes: dict[str, Any]) -> Self:
        if changes.get("block", self.block) != self.block:
            raise InputError("retuning cannot change the block: make a new filter, and give it these weights")
        return super().retuned(changes)
