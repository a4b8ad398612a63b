"""Cancel echo as `echo` does, and then suppress what is left of it. For calls and voice agents. Needs the rate."""

from typing import Any

from momentap.presets import echo

Options = echo.Options


def settings(given: dict[str, Any]) -> dict[str, Any]:
    return echo.settings(given) | {"suppress": True}
