"""Cancel the echo of a loudspeaker's signal x in a microphone's signal d. e is what is left. Needs the rate."""

from typing import Annotated, Any

from pydantic import Field

from momentap.model import Settings
from momentap.presets.base import signals, take

_LONGEST_LATENCY = 0.016


class Options(Settings):
    tail: Annotated[
        float, Field(ge=0.004, le=4, description="Seconds of echo to cancel, not counting the delay before it.")
    ] = 0.256


def settings(given: dict[str, Any]) -> dict[str, Any]:
    options, rate = take(Options, given), signals(given).audio_rate
    if not rate:
        raise ValueError(f"the {given['preset']} preset needs the rate, from 8000 to 192000 samples a second")
    block = 1 << int(_LONGEST_LATENCY * rate).bit_length() - 1
    return {
        "taps": round(options.tail * rate),
        "rule": {"name": "kalman", "block": block},
        "align": True,
        "dtype": "float32",
    }
