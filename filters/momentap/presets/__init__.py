"""Ready settings for common jobs, one to a file. A preset is registered by having a file here.

Each has `settings(options) -> dict`. It gets what the user gave, removes any options of its own from that dict,
and returns fields of `Config`. What the user gave wins over what it returns.
"""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

PRESETS: dict[str, ModuleType] = {
    file.name: import_module(f"{__name__}.{file.name}") for file in iter_modules(__path__) if file.name != "base"
}
