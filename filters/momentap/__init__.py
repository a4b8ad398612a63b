"""Streaming adaptive filters that need no tuning, say whether they work, and keep their state.

>>> import momentap as mt
>>> y, e = mt.Filter(taps=2).process([1.0, 0.0, 1.0], [0.5, 0.2, 0.5])

Names load on first use, so that programs which only need the settings or the errors do not pay for numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from momentap.errors import DivergenceError, InputError, MomentapError

if TYPE_CHECKING:
    from momentap import checks as checks
    from momentap import snapshot as snapshot
    from momentap import theory as theory
    from momentap.config import Config as Config
    from momentap.duplex.call import Duplex as Duplex
    from momentap.filter import Filter as Filter
    from momentap.monitor import Details as Details
    from momentap.monitor import Report as Report
    from momentap.monitor import Response as Response
    from momentap.monitor import Suggestion as Suggestion
    from momentap.rules.adaptive_momentum import AdaptiveMomentum as AdaptiveMomentum
    from momentap.rules.affine_projection import AffineProjection as AffineProjection
    from momentap.rules.auto import Auto as Auto
    from momentap.rules.base import Sample as Sample
    from momentap.rules.base import SampleRule as SampleRule
    from momentap.rules.base import Update as Update
    from momentap.rules.block_lms import BlockLMS as BlockLMS
    from momentap.rules.control import StepControl as StepControl
    from momentap.rules.gngd import GNGD as GNGD
    from momentap.rules.huber import Huber as Huber
    from momentap.rules.ipnlms import IPNLMS as IPNLMS
    from momentap.rules.kalman import Kalman as Kalman
    from momentap.rules.least_squares import LeastSquares as LeastSquares
    from momentap.rules.lmf import LMF as LMF
    from momentap.rules.lms import LMS as LMS
    from momentap.rules.momentum import Momentum as Momentum
    from momentap.rules.nesterov import Nesterov as Nesterov
    from momentap.rules.nlms import NLMS as NLMS
    from momentap.rules.pbfdaf import PBFDAF as PBFDAF
    from momentap.rules.rls import RLS as RLS
    from momentap.rules.sign_data import SignData as SignData
    from momentap.rules.sign_error import SignError as SignError
    from momentap.rules.sign_sign import SignSign as SignSign
    from momentap.tuning.design.result import Design as Design
    from momentap.tuning.design.study import design as design
    from momentap.tuning.run import Run as Run
    from momentap.tuning.run import run as run

__all__ = ["DivergenceError", "InputError", "MomentapError"]
__version__ = "0.1.0"

_SUBMODULES = ("checks", "snapshot", "theory")
_HOMES = {
    "Config": "config",
    "Duplex": "duplex.call",
    "Filter": "filter",
    **dict.fromkeys(("Details", "Report", "Response", "Suggestion"), "monitor"),
    **dict.fromkeys(("Sample", "SampleRule", "Update"), "rules.base"),
    "StepControl": "rules.control",
    **dict.fromkeys(("Run", "run"), "tuning.run"),
    "Design": "tuning.design.result",
    "design": "tuning.design.study",
}


def _rules() -> dict[str, Any]:
    return {rule.__name__: rule for rule in import_module("momentap.rules").RULES.built_in.values()}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"momentap.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"momentap.{_HOMES[name]}"), name)
    elif name[0].isupper() and name in _rules():
        globals()[name] = _rules()[name]
    else:
        raise AttributeError(f"module 'momentap' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*__all__, *_HOMES, *_rules(), *_SUBMODULES])
