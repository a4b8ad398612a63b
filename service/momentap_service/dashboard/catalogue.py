"""What the forms are built from, so that a new rule or preset needs no change to the pages."""

from functools import cache
from types import ModuleType
from typing import Any

from momentap.config import Config
from momentap.presets import PRESETS
from momentap.rules import RULES


@cache
def catalogue() -> dict[str, Any]:
    """JSON schemas of a configuration and of each preset's own options, and what each rule cannot retune."""
    return {
        "config": Config.model_json_schema(),
        "presets": {name: _options(preset) for name, preset in PRESETS.items()},
        "fixed": {name: rule.fixed for name, rule in RULES.items()},
    }


def _options(preset: ModuleType) -> dict[str, Any]:
    schema = preset.Options.model_json_schema() if hasattr(preset, "Options") else {"properties": {}}
    return {**schema, "description": preset.__doc__ or ""}
