"""Remove mains hum and its harmonics from one signal, with no reference. e is the clean signal. Needs the rate."""

import math
from typing import Annotated, Any

from pydantic import Field

from momentap.model import Settings
from momentap.presets.base import signals, take
from momentap.references import MOST_HARMONICS, Frequency, harmonics_within


class Options(Settings):
    mains: Frequency = None
    harmonics: Annotated[
        int, Field(ge=1, le=MOST_HARMONICS, description="The most harmonics to remove, counting the first.")
    ] = MOST_HARMONICS
    width: Annotated[
        float, Field(ge=0.01, le=5, description="Width of each notch in Hz. A wider one follows changes faster.")
    ] = 1.0


def settings(given: dict[str, Any]) -> dict[str, Any]:
    options, rate = take(Options, given), signals(given).rate
    if rate is None:
        raise ValueError("the hum preset needs the rate, in samples a second")
    harmonics = max(min(options.harmonics, harmonics_within(rate, options.mains)), 1)
    return {
        "taps": 1,
        "inputs": 2 * harmonics,
        "reference": {"name": "mains", "frequency": options.mains, "harmonics": harmonics},
        # x always has the same level, so a fixed step is safe whatever the level of d.
        "rule": {"name": "lms", "step": 2 * math.pi * options.width / rate},
    }
