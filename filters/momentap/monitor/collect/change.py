"""Detecting a change of the system, with two CUSUM tests against the oldest window as it last stood.

A burst of noise also drives w from w̄, but only a change gives w *less error* than w̄.
"""

import math

from momentap.monitor.collect.probe import Deviation
from momentap.monitor.collect.statistics import Probe, Progress, Window, is_bursty

_DIRECTION_SLACK, _GAIN_SLACK = 0.5, 0.01  # taken off at each probe, so that the sums fall while nothing changes
_DIRECTION_LIMIT, _GAIN_LIMIT = 3, 12  # a probe adds at most 0.5 and 2, so a change takes at least seven
_JUMP = 2  # The error rises by more than this factor while an abrupt change is being detected.


def has_changed(progress: Progress, baseline: Window, deviation: Deviation, probe: Probe, rounding: float) -> bool:
    error, desired, spread, residual = probe.error, probe.desired, deviation.spread, deviation.residual
    if (progress.settled or progress.time_constants > 3) and residual > rounding * desired and baseline.error > 0:
        # w is also better than w̄ while it converges, or recovers from a burst, but then the residual has not risen.
        # Speech keeps exciting modes that were never learnt, so there the residual must also be much of d.
        level, share = 1 / baseline.strides, probe.energy / baseline.energy
        worse = residual > baseline.residual * (min(level, share) / 2 if progress.settled else 6 * max(level, share))
        if is_bursty(progress):
            worse = worse and residual > desired * min(max(0.1, 4 * baseline.residual / baseline.desired), 0.7)
        strayed = worse and spread > 4 * baseline.spread * share
        # The cosine between what the weights' move adds to y, and what their mean leaves of d.
        cosine = (residual - error + spread) / (2 * math.sqrt(spread * residual) + 1e-300) if strayed else 0.0
        chance = 4 * max(baseline.spread, baseline.residual - baseline.error) / baseline.error
        gain = 2 * (residual - error) / (residual + error)
        gain = gain if worse else min(gain, 0.0)
        progress.direction_cusum = max(progress.direction_cusum + cosine - _DIRECTION_SLACK, 0.0)
        progress.gain_cusum = max(progress.gain_cusum + gain - 2 * chance / (2 + chance) - _GAIN_SLACK, 0.0)
    else:
        progress.direction_cusum = progress.gain_cusum = 0.0
    return progress.direction_cusum > _DIRECTION_LIMIT or progress.gain_cusum > _GAIN_LIMIT


def is_suspicious(progress: Progress) -> bool:
    """Whether either test is on its way to finding a change."""
    return progress.direction_cusum > 0.5 or progress.gain_cusum > 2


def is_abrupt(progress: Progress) -> bool:
    """Whether the change just found came at once. A gradual one is only noted, since the windows still hold."""
    if progress.mean_error > _JUMP * progress.usual_error:
        return True
    progress.last_drift, progress.usual_error = progress.now, progress.mean_error
    progress.direction_cusum = progress.gain_cusum = 0.0
    return False
