"""The step that holds a requested misadjustment.

Theory gives the step from the recent colour of the signals. What it misses, as on speech, the measurement trims.
"""

from typing import TYPE_CHECKING, Any

from momentap.monitor import review
from momentap.monitor.books import WINDOWS, Books
from momentap.monitor.spectra import colour
from momentap.rules.base import SampleRule

if TYPE_CHECKING:
    from momentap.config import Config

#: After the start or a change, the load falls as this many weights a sample until it meets the goal's.
_HASTE = 6
_MOST_HASTE = 0.25
_MOST_TRIM = 4


def load_for(goal: float, noisiness: float = 1.0) -> float:
    """The load μ_eff tr R at which M = noisiness·load/(2 - load) is the goal."""
    return 2 * goal / (noisiness + goal)


def _unevenness(window: Any) -> float:
    """The load in effect over the one asked for. A normalised step lets in more noise when ‖u‖² varies."""
    ratio = (
        window["drive"] / window["error"] * (window["energy"] / window["load"]) * window["weight"] / window["command"]
    )
    return float(ratio) if 0 < ratio < 1e6 else 1.0


def steered_load(config: "Config", books: Books, goal: float) -> float:
    """The load to use from now on. Updates the trim."""
    ledger, rule = books.ledger, config.rule
    oldest, recent = books.windows[0], books.windows[WINDOWS - 2]
    if ledger["settled"] and oldest["length"] > 6 and oldest["spread"] > 0 and review.tracking_gain(oldest) < 2:
        measured = oldest["spread"] / review.seen(oldest) / oldest["miss"]
        load = oldest["command"] / oldest["weight"]
        miss = measured / (colour(books.spectra[0]) * _unevenness(oldest) * load / (2 - load))
        evidence = min(oldest["length"] * config.size, review.visits(oldest))
        ledger["trim"] *= (min(max(miss, 1 / _MOST_TRIM), _MOST_TRIM) / ledger["trim"]) ** (evidence / (evidence + 200))
    usual = rule.normalised_step() / (1 - rule.dynamics().momentum) if isinstance(rule, SampleRule) else 0.5
    haste = _HASTE * config.size / max(ledger["adapted"] - ledger["adapted_before"], 1)
    load = max(load_for(goal, ledger["colour"] * _unevenness(recent) * ledger["trim"]), min(haste, _MOST_HASTE))
    return float(min(load, max(usual, load_for(goal))))
