"""Flags for a filter's settings, made from the models that validate them: a new rule needs nothing here."""

import argparse
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from momentap.config import Config
from momentap.errors import InputError
from momentap.presets import PRESETS
from momentap.rules import RULES

_FROM_THE_SIGNALS = ("inputs", "outputs", "channels", "rate", "reference", "secondary_path")
_PLAINEST = ("nlms", "lms", "momentum")
_CHOICES: Mapping[str, Collection[str]] = {"rule": RULES, "preset": PRESETS}
_Owners = dict[str, dict[str, FieldInfo]]


def add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("filter", "What you leave out is chosen from the signals.")
    for name, field in Config.model_fields.items():
        if name not in _FROM_THE_SIGNALS:
            text = f"One of {', '.join(RULES)}." if name == "rule" else field.description or ""
            _add(group, "filter", name, [field], text)
    for section, models in (("rule", RULES), ("preset", _preset_options())):
        group = parser.add_argument_group(f"{section} parameters", f"In brackets: the {section}s that have it.")
        for name, owners in _owners(models).items():
            if section == "rule" or name not in (*Config.model_fields, *_owners(RULES)):
                _add(group, section, name, list(owners.values()), _meanings(owners))


def filter_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given, as `Config` takes them."""
    settings, parameters = _given(args, "filter") | _given(args, "preset"), _given(args, "rule")
    preset = settings.get("preset")
    for name, owners in _owners(_preset_options()).items():
        if preset in owners and name in parameters:
            settings[name] = parameters.pop(name)
        elif name in _given(args, "preset") and preset not in owners:
            raise InputError(f"{_flag(name)} belongs to --preset {' or '.join(owners)}")
    if rule := settings.pop("rule", None):
        known = [name for name in RULES[rule].model_fields if name != "name"]
        for name in parameters.keys() - known:
            raise InputError(f"the rule {rule} has no {_flag(name)}, only {', '.join(map(_flag, known))}")
        parameters["name"] = rule
    return settings | ({"rule": parameters} if parameters else {})


def with_rule(settings: dict[str, Any]) -> dict[str, Any]:
    """For a new filter, parameters without a rule or preset mean the plainest rule that has them."""
    parameters = settings.get("rule")
    if not parameters or "name" in parameters or "preset" in settings:
        return settings
    fitting = [name for name, rule in RULES.items() if parameters.keys() <= rule.model_fields.keys()]
    plainest = [name for name in _PLAINEST if name in fitting]
    if not plainest and len(fitting) != 1:
        flags = " and ".join(map(_flag, parameters))
        raise InputError(f"with {flags}, give --rule {' or '.join(fitting)}" if fitting else f"no rule has {flags}")
    return settings | {"rule": parameters | {"name": (plainest or fitting)[0]}}


def describe(config: Config) -> str:
    """The filter in a line."""
    rule = config.rule.model_dump(exclude_defaults=True, exclude={"name"})
    parts = [f"{config.preset} preset"] if config.preset else []
    parts += [config.rule.name, f"{config.taps} tap{'s' * (config.taps > 1)}"]
    parts += [f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}" for name, value in rule.items()]
    parts += [f"{count} {name}" for name in ("inputs", "outputs") if (count := getattr(config, name)) > 1]
    flags = {config.dtype: config.dtype != "float64", "aligned": config.align, "offsets removed": config.center}
    return ", ".join([*parts, *(name for name, on in flags.items() if on)])


def _preset_options() -> dict[str, Any]:
    return {name: module.Options for name, module in PRESETS.items() if hasattr(module, "Options")}


def _owners(models: Mapping[str, Any]) -> _Owners:
    """For each field's name, the models that have it."""
    owners: _Owners = {}
    for owner, model in models.items():
        for name, field in model.model_fields.items():
            if name != "name":
                owners.setdefault(name, {})[owner] = field
    return owners


def _meanings(owners: Mapping[str, FieldInfo]) -> str:
    """Each description of a parameter, with the models that mean it so."""
    users: dict[str, list[str]] = {}
    for owner, field in owners.items():
        users.setdefault(field.description or "", []).append(owner)
    return " ".join(f"{text} [{'most' if len(names) > 7 else ', '.join(names)}]" for text, names in users.items())


def _add(group: argparse._ArgumentGroup, section: str, name: str, fields: Sequence[FieldInfo], text: str) -> None:
    words = dict.fromkeys(word for field in fields for word in _words(field.annotation))
    choices = _CHOICES.get(name) if section == "filter" else None
    options: dict[str, Any] = {"metavar": "NAME" if choices or words else "N", "type": _value}
    if bool in (fields[0].annotation, *get_args(fields[0].annotation)):
        options = {"action": argparse.BooleanOptionalAction}
    elif choices:
        options |= {"choices": list(choices), "type": lambda word: word.lower().replace("-", "_")}
    elif words:
        text = f"{'|'.join(words)}: {text}"
    group.add_argument(_flag(name), dest=f"{section}.{name}", help=text.replace("%", "%%"), **options)


def _words(annotation: Any) -> Iterator[str]:
    if get_origin(annotation) is Literal:
        yield from map(str, get_args(annotation))
    else:
        for part in get_args(annotation):
            yield from _words(part)


def _value(text: str) -> int | float | str:
    """A number if it is one. The models say whether it suits."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _given(args: argparse.Namespace, section: str) -> dict[str, Any]:
    items = ((*key.partition("."), value) for key, value in vars(args).items())
    return {name: value for owner, dot, name, value in items if owner == section and dot and value is not None}
