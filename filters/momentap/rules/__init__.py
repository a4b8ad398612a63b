"""The update rules, one to a file. Defining a rule registers it, here or in any other module."""

from importlib import import_module
from pkgutil import iter_modules

from momentap.rules.base import RULES

__all__ = ["RULES"]

for _file in iter_modules(__path__):
    import_module(f"{__name__}.{_file.name}")
