"""The update rules, one to a file. A rule is registered by having a file here."""

from importlib import import_module
from pkgutil import iter_modules

from momentap.rules.base import Rule

#: Every rule, by its name in JSON.
RULES: dict[str, type[Rule]] = {
    rule.model_fields["name"].default: rule
    for module in (import_module(f"{__name__}.{file.name}") for file in iter_modules(__path__))
    for rule in vars(module).values()
    if isinstance(rule, type)
    and issubclass(rule, Rule)
    and rule.__module__ == module.__name__
    and not rule.model_fields["name"].is_required()
}
