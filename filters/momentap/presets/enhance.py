"""Split one noisy signal in two, with no reference. y is what can be predicted, such as tones, and e is the noise."""

from typing import Any

from momentap.model import Settings
from momentap.presets.base import MOST_FOR_RLS, signals, take
from momentap.references import Delay


class Options(Settings):
    delay: Delay = 1


def settings(given: dict[str, Any]) -> dict[str, Any]:
    options, known = take(Options, given), signals(given)
    taps = known.taps or max(64 // known.outputs, 4)
    return {
        "taps": taps,
        "inputs": known.outputs,
        "reference": {"name": "past", "delay": options.delay},
        "rule": "rls" if taps * known.outputs <= MOST_FOR_RLS else "nlms",
        "center": True,
    }
