"""Take out of d the noise that reference sensors x pick up, whatever their offsets. e is the clean signal."""

from typing import Any

from momentap.presets.base import MOST_FOR_RLS, signals


def settings(given: dict[str, Any]) -> dict[str, Any]:
    known = signals(given)
    taps = known.taps or round(0.016 * known.audio_rate) or max(32 // known.inputs**2, 4)
    return {"taps": taps, "rule": "rls" if taps * known.inputs <= MOST_FOR_RLS else "kalman", "center": True}
