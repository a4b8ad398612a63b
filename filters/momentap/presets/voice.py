"""Cancel echo as `echo` does, and then suppress what is left of it. For calls and voice agents. Needs the rate."""

from typing import Any

from momentap.presets import echo
from momentap.presets.base import signals

Options = echo.Options

#: Above this rate the filter would be most of the cost, so it gets a shorter tail and the suppressor takes the rest.
_WIDEBAND, _SHORT_TAIL = 24_000, 0.128


def settings(given: dict[str, Any]) -> dict[str, Any]:
    if signals(given).audio_rate > _WIDEBAND:
        given.setdefault("tail", _SHORT_TAIL)
    # The monitor would judge the linear filter alone, and cost as much as everything else.
    return echo.settings(given) | {"suppress": True, "monitor": False}
