"""The filter's state in one word."""

import numpy as np

from momentap.monitor.collect.statistics import probe_count
from momentap.monitor.estimate.estimates import Estimates
from momentap.monitor.explain.timing import Timing
from momentap.monitor.report import State
from momentap.references import Mains

#: x is unrelated to d if the best weights seen explain less than this share of its power.
_LEAST_EXPLAINED = 0.02
#: Time constants in which weights that do harm, as after a change, are unlearnt.
_UNLEARNING = 4
#: The error swamps d at this many times the most power that d has had lately, and no jump of x
#: explains the second figure.
_SWAMPED, _RUNAWAY = 4, 1e12
#: The weights chase x when holding them for a stride makes the error's power this many times as large,
#: and a tenth of d's.
_CHASING = 4
#: x is about one tone above this narrowness. Weights that keep moving then follow x, and not the system.
_NARROW = 0.2


def verdict(found: Estimates, timing: Timing) -> State:
    if is_swamped(found):
        if _is_recovering(found):
            return "converging"
        # If the weights are where they were, it is x that grew.
        mean, runaway = found.stats.mean(0), found.latest_error > _RUNAWAY * found.peak_desired > 0
        if runaway or np.linalg.norm(found.weights - mean) > 0.5 * np.linalg.norm(mean):
            return "diverging"
    if _is_idle(found):
        return "idle"
    if isinstance(found.config.reference, Mains):  # Hum is a small part of d, and its phase always wanders.
        return "steady" if found.progress.exposure > _UNLEARNING or found.progress.last_change else "converging"
    if (timing.late and found.error > found.desired / 2) or _is_unrelated(found):
        return "unrelated"
    if is_chasing(found) or (found.is_biased and found.progress.settled):
        return "converging"
    if found.is_tracking:
        return "tracking"
    if found.progress.settled:
        return "steady"
    return "changed" if found.progress.changed else "converging"


def is_swamped(found: Estimates) -> bool:
    return bool(found.latest_error > _SWAMPED * found.peak_desired)


def is_chasing(found: Estimates) -> bool:
    """Whether the error is small only because the weights keep adapting to the band that x is in, as on a sweep."""
    window = found.window
    if found.progress.narrowness > _NARROW and found.is_tracking and found.config.reference is None:
        return True
    return bool(window.error > max(_CHASING * window.live_error, window.desired / 10) and window.time_constants > 1)


def _is_recovering(found: Estimates) -> bool:
    """Whether weights that ran away are on their way back: the step is a stable one, or the error has fallen."""
    stable, step = found.stable_step, found.rule.step
    if found.config.rule.automatic or not found.peak_desired:
        return False
    return bool(step <= stable if step and stable else found.latest_error < found.error / _SWAMPED)


def _is_idle(found: Estimates) -> bool:
    return not (found.input > 0 and found.desired > 0 and found.is_adapting)


def _is_unrelated(found: Estimates) -> bool:
    window, progress, size = found.oldest, found.progress, found.config.size
    if (progress.now - progress.start) * found.stride < max(1024, 4 * size) or not window.desired:
        return False
    if (progress.changed or window.residual > 1.2 * window.desired) and progress.time_constants < _UNLEARNING:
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
