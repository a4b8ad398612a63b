"""What the frequency-domain rules have in common: a block length, fixed for the filter's life."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, field_validator

from momentap.errors import InputError
from momentap.rules.base import Rule

if TYPE_CHECKING:
    from momentap.config import Config


class BlockRule(Rule):
    """A rule that cuts the response into parts of `block` taps, and updates once a block. y and e lag by a block."""

    block: Annotated[
        int | None,
        Field(ge=32, le=1 << 16, description="Samples to a block, a power of two. Left out, about taps/8."),
    ] = None

    @field_validator("block")
    @classmethod
    def _power_of_two(cls, block: int | None) -> int | None:
        if block and block & (block - 1):
            raise ValueError(f"should be a power of two, such as {1 << block.bit_length() - 1}")
        return block

    def block_length(self, config: "Config") -> int:
        """The block, given or chosen."""
        return self.block or max(32, 1 << (config.taps // 8).bit_length() >> 1)

    def reach(self, config: "Config") -> int:
        from momentap.engine.partitioned import reach

        return reach(config.taps, self.block_length(config))

    def work(self, config: "Config") -> int:
        return 64 * config.inputs * (config.taps // self.block_length(config) + 2)

    def numbers_kept(self, config: "Config") -> int:
        return 16 * config.inputs * (config.taps + 2 * self.block_length(config))

    def retuned(self, changes: dict[str, Any]) -> Self:
        if changes.get("block", self.block) != self.block:
            raise InputError("retuning cannot change the block: make a new filter, and give it these weights")
        return super().retuned(changes)
