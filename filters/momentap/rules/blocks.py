"""What the frequency-domain rules have in common: a block length, fixed for the filter's life."""

from typing import Annotated

from pydantic import Field, field_validator

from momentap.rules.base import Rule
from momentap.sizes import Sizes


class BlockRule(Rule):
    """A rule that cuts the response into parts of `block` taps, and updates once a block. y and e lag by a block."""

    block: Annotated[
        int | None,
        Field(ge=32, le=1 << 16, description="Samples to a block, a power of two. Left out, about taps/8."),
    ] = None

    fixed = ("block",)

    @field_validator("block")
    @classmethod
    def _power_of_two(cls, block: int | None) -> int | None:
        if block and block & (block - 1):
            raise ValueError(f"should be a power of two, such as {1 << block.bit_length() - 1}")
        return block

    def block_length(self, sizes: Sizes) -> int:
        """The block, given or chosen."""
        return self.block or max(32, 1 << (sizes.taps // 8).bit_length() >> 1)

    def work(self, sizes: Sizes) -> int:
        return 64 * sizes.inputs * (sizes.taps // self.block_length(sizes) + 2)

    def numbers_kept(self, sizes: Sizes) -> int:
        return 16 * sizes.inputs * (sizes.taps + 2 * self.block_length(sizes))
