"""The filter's state in one word."""

import numpy as np

from momentap.monitor import review
from momentap.monitor.findings import Findings
from momentap.monitor.report import State

#: x is unrelated to d if the best weights seen explain less than this share of its power.
_LEAST_EXPLAINED = 0.02


def verdict(found: Findings, latency: int) -> State:
    if _is_diverging(found):
        return "diverging"
    if _is_idle(found, latency):
        return "idle"
    if _is_unrelated(found):
        return "unrelated"
    if found.ledger["settled"]:
        return "steady"
    return "changed" if found.ledger["changed"] else "converging"


def _is_diverging(found: Findings) -> bool:
    """e is well above anything that d has been lately, and it is the weights that grew, not x."""
    if not found.latest_error > 4 * found.peak_desired:
        return False
    mean = found.books.means[0]
    return bool(np.linalg.norm(found.weights - mean) > 0.5 * np.linalg.norm(mean))


def _is_idle(found: Findings, latency: int) -> bool:
    if not (found.input > 0 and found.desired > 0):
        return True
    ledger, stride = found.ledger, found.config.stride
    patience = max(512, 3 * stride, 3 * latency)
    # A filter that chooses its own step rests whenever x is faint or someone else is talking.
    if found.config.rule.automatic and found.books.buckets[0]["input"] > 0 and ledger["moved"]:
        patience = max(patience, min(ledger["moved"] * stride / 8, 16384))
    return bool((ledger["now"] - ledger["moved"]) * stride >= patience)


def _is_unrelated(found: Findings) -> bool:
    window, ledger, size = found.oldest, found.ledger, found.config.size
    if (ledger["now"] - ledger["began"]) * found.config.stride < max(1024, 4 * size) or not window["desired"]:
        return False
    if not found.weights.any():
        return True
    if found.error < found.desired * (0.8 if found.restless else 0.1):
        return False
    # e itself is no guide: a fast filter also chases coloured noise. Probes come too late for that.
    explained = max(
        1 - min(each["miss"], each["error"]) / each["desired"] - (each is not window) * 16 / review.visits(each)
        for each in found.windows
        if each["desired"]
    )
    # In its first time constant a filter learns most of what there is; a slower one is given longer.
    return bool(ledger["clock"] >= 0.5 and explained < _LEAST_EXPLAINED * min(ledger["clock"], 1))
