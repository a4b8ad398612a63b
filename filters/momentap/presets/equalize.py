"""Undo a radio or cable channel: x is what was received, d any known symbols, and y the symbols that were sent."""

from typing import Annotated, Any

from pydantic import Field

from momentap.model import Settings
from momentap.presets.base import take

#: The span in symbols, at one and at two samples a symbol. Two need less, since they can undo a channel exactly.
_TAPS = {1: 32, 2: 24}
#: This NLMS step costs 0.1 dB of error, and follows a channel over about 20 symbols for each weight.
_STEP = 0.05


class Options(Settings):
    samples_per_symbol: Annotated[int, Field(ge=1, le=2, description="Samples of x for each symbol: 1 or 2.")] = 1


def settings(given: dict[str, Any]) -> dict[str, Any]:
    samples = take(Options, given).samples_per_symbol
    return {
        "taps": _TAPS[samples],
        "inputs": samples,
        "constellation": "qpsk",
        "dtype": "complex128",
        "monitor": False,
        "rule": {"name": "nlms", "step": _STEP},
    }
