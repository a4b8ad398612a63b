"""The filter's state in one word."""

import numpy as np

from momentap.monitor.collect.statistics import probe_count
from momentap.monitor.estimate.estimates import Estimates
from momentap.monitor.report import State

#: x is unrelated to d if the best weights seen explain less than this share of its power.
_LEAST_EXPLAINED = 0.02


def verdict(found: Estimates, latency: int) -> State:
    if _is_diverging(found):
        return "diverging"
    if _is_idle(found, latency):
        return "idle"
    if _is_unrelated(found):
        return "unrelated"
    if found.progress.settled:
        return "steady"
    return "changed" if found.progress.changed else "converging"


def _is_diverging(found: Estimates) -> bool:
    """e is well above anything that d has been lately, and it is the weights that grew, not x."""
    if not found.latest_error > 4 * found.peak_desired:
        return False
    mean = found.stats.means[0]
    return bool(np.linalg.norm(found.weights - mean) > 0.5 * np.linalg.norm(mean))


def _is_idle(found: Estimates, latency: int) -> bool:
    if not (found.input > 0 and found.desired > 0):
        return True
    progress, stride = found.progress, found.config.sizes.stride
    timeout: float = max(512, 3 * stride, 3 * latency)
    # A filter that chooses its own step rests whenever x is faint or someone else is talking.
    if found.config.rule.automatic and found.stats.buckets[0]["input"] > 0 and progress.last_adapted:
        timeout = max(timeout, min(progress.last_adapted * stride / 8, 16384))
    return bool((progress.now - progress.last_adapted) * stride >= timeout)


def _is_unrelated(found: Estimates) -> bool:
    window, progress, size = found.oldest, found.progress, found.config.size
    if (progress.now - progress.start) * found.config.sizes.stride < max(1024, 4 * size) or not window.desired:
        return False
    if not found.weights.any():
        return True
    if found.error < found.desired * (0.8 if found.bursty else 0.1):
        return False
    # e itself is no guide: a fast filter also cancels coloured noise. The weights of a probe are too old for that.
    explained = max(
        1 - min(each.residual, each.error) / each.desired - (each is not window) * 16 / probe_count(each)
        for each in found.windows
        if each.desired
    )
    # In its first time constant a filter learns most of what there is; a slower one is given longer.
    return bool(progress.time_constants >= 0.5 and explained < _LEAST_EXPLAINED * min(progress.time_constants, 1))
