"""Measure the impulse response from x to d, whatever their offsets. The weights are the result."""

from typing import Any

from momentap.presets.base import MOST_FOR_RLS, signals

#: With more inputs, correlating every pair costs more than RLS does.
_MOST_INPUTS = 16


def settings(given: dict[str, Any]) -> dict[str, Any]:
    known = signals(given)
    taps = known.taps or round(0.064 * known.audio_rate) or max(64 // known.inputs, 4)
    size = taps * known.inputs
    if known.inputs > _MOST_INPUTS and size <= MOST_FOR_RLS:
        # A long memory averages the noise away. Step control still starts it over when the system moves.
        return {"taps": taps, "rule": {"name": "rls", "forgetting": 1 - 1 / (1024 * size)}, "center": True}
    return {"taps": taps, "rule": "least_squares", "center": True}
