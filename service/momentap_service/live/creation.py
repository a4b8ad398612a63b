"""Whether a call that creates a filter asks for the one that its name already has."""

from contextlib import suppress
from typing import Any

from momentap.config import Config
from momentap.errors import InputError
from momentap.wire import ServiceError
from momentap_service.stores.meta import Meta

FIRST_DEFAULT_RULE = "nlms"
"""The default of the release whose stores do not hold a filter's arguments."""
PRESET_CHOICES = ("taps", "rule", "inputs", "align", "center", "reference")
"""The fields that a preset of that release could choose."""


def check_same(meta: Meta, arguments: dict[str, Any], keep: bool) -> None:
    """The arguments that created a filter always fit it, even when the defaults have changed since."""
    check_keep(meta, keep)
    if arguments == meta.arguments:
        return
    created, wanted = Config.parse(meta.created), Config.parse(arguments)
    if wanted != created and meta.arguments is None and wanted.preset == created.preset:
        with suppress(InputError):  # They do not go with the stored filter's choices.
            wanted = _with_first_defaults(arguments, wanted, created)
    if differing := [field for field, value in wanted if value != getattr(created, field)]:
        detail = f"this name was created with another {' and '.join(differing)}: delete it, or use a new name"
        raise ServiceError("config_conflict", detail, created=meta.created)


def check_keep(meta: Meta, keep: bool) -> None:
    if keep != meta.keep:
        detail = f"this name was created with keep={str(meta.keep).lower()}: delete it, or use a new name"
        raise ServiceError("config_conflict", detail, created=meta.created)


def _with_first_defaults(arguments: dict[str, Any], wanted: Config, created: Config) -> Config:
    """What the arguments meant in the first release. What they leave to a preset is taken from the stored filter."""
    chosen: dict[str, Any] = {}
    if wanted.preset:
        bare = Config.parse({key: value for key, value in arguments.items() if key in Config.model_fields})
        left = [key for key in PRESET_CHOICES if key not in arguments and getattr(bare, key) == getattr(wanted, key)]
        chosen = {key: getattr(created, key) for key in left}
    usual = created.rule.model_dump() if wanted.preset else {"name": FIRST_DEFAULT_RULE}
    rule = arguments.get("rule") or {}
    rule = {"name": rule} if isinstance(rule, str) else rule
    if rule.get("name", usual["name"]) == usual["name"]:
        chosen["rule"] = usual | rule
    return Config.parse(arguments | chosen)
