"""Streaming adaptive filters that need no tuning, say whether they work, and keep their state.

>>> import momentap as mt
>>> y, e = mt.Filter(taps=2).process([1.0, 0.0, 1.0], [0.5, 0.2, 0.5])

Names load on first use, so that programs which only need the settings or the errors do not pay for numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from momentap.errors import DivergenceError, InputError, MomentapError

if TYPE_CHECKING:
    from momentap import theory as theory
    from momentap.config import Config as Config
    from momentap.filter import Filter as Filter
    from momentap.monitor import Details as Details
    from momentap.monitor import Report as Report
    from momentap.rules.adaptive_momentum import AdaptiveMomentum as AdaptiveMomentum
    from momentap.rules.lms import LMS as LMS
    from momentap.rules.momentum import Momentum as Momentum
    from momentap.rules.nlms import NLMS as NLMS

__all__ = ["DivergenceError", "InputError", "MomentapError"]
__version__ = "0.1.0"

_HOMES = {"Config": "config", "Filter": "filter", "Details": "monitor", "Report": "monitor"}


def _rules() -> dict[str, Any]:
    return {rule.__name__: rule for rule in import_module("momentap.rules").RULES.values()}


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("momentap.theory")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"momentap.{_HOMES[name]}"), name)
    elif name[0].isupper() and name in _rules():
        globals()[name] = _rules()[name]
    else:
        raise AttributeError(f"module 'momentap' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*__all__, *_HOMES, *_rules(), "theory"])
