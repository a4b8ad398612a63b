"""Measure the impulse response from x to d, whatever their offsets. The weights are the result."""

from typing import Any

from momentap.presets.base import MOST_FOR_RLS, signals


def settings(given: dict[str, Any]) -> dict[str, Any]:
    known = signals(given)
    taps = known.taps or round(0.064 * known.audio_rate) or max(64 // known.inputs, 4)
    size = taps * known.inputs
    # A long memory averages the noise away. The guard still starts it over when the system moves.
    rule = (
        {"name": "rls", "forgetting": 1 - 1 / max(1024 * size, 32_768)} if size <= MOST_FOR_RLS else "adaptive_momentum"
    )
    return {"taps": taps, "rule": rule, "center": True}
