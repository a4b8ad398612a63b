"""The misadjustment and the weight-error covariance that a window shows, with a 95% interval."""

import math
from typing import NamedTuple

import numpy as np

from momentap.monitor.collect.statistics import Window, lag_score, probe_count, tracking_score
from momentap.monitor.estimate.modes import Modes
from momentap.monitor.estimate.prediction import Prediction

_MODEL_ERROR = 0.25  # what the model of the modes may get wrong, as a share of the correction that it makes
_LEFTOVER = 0.015  # the share of the figure that may be a transient which window selection missed
#: Where x is not steady, the window's mean weights are themselves off, by up to this share of the figure at 95%.
_UNSTEADY_MEAN = 0.25
_LARGE_STEP = 0.1  # what may be wrong in σ², as a share of the excess that is taken off the error to find it
_EVIDENT = 4.5  # standard errors at which a lag, or a motion of the system, counts
_UNBOUNDED = 1e-6  # the share of the error that is left for σ² when nothing bounds the excess
_BEATEN = 1.3  # the residual of w̄ over the error of w that shows motion, however few sounds it rests on
_LAG_MARGIN = 1.6  # the factor by which the lag may be off, since it depends on how the system moves
_MOST_EXCESS = 0.97  # of the error, since a noise far below the lag cannot be told from none


class Measurement(NamedTuple):
    misadjustment: float
    low: float
    high: float
    covariance: float | None
    lag: float = 0.0


def noise_power(window: Window, known: bool) -> float:
    """σ² of a system that stands still. The error of w exceeds it by the spread, and the residual of w̄ by less."""
    if known:
        return np.float64(window.true_residual / window.strides)
    least = min(window.residual, max(window.error - window.spread, window.error / 2))
    return np.float64(least / window.strides)


def measure(
    window: Window, modes: Modes, model: Prediction, momentum: float, stride: int, known: bool, steady: bool
) -> Measurement:
    """Take the excess about the window's mean, or about the true weights, as the steady state's."""
    strides, noise = window.strides, noise_power(window, known)
    lengths = np.maximum(model.rates * (strides * stride), 1e-4)
    probes = probe_count(window)
    # The mean of a stretch of a mode's random walk has this share of the mode's variance, and hides as much.
    hidden = np.maximum(2 * (lengths + np.expm1(-lengths)) / lengths**2, 1 / probes)
    shown = np.ones_like(hidden) if known else np.maximum(1 - hidden, 1e-4) / model.memory
    excess = modes.eigenvalues * model.variances
    seen = modes.total(excess * shown) / modes.total(excess)
    covariance_seen = modes.total(model.variances * shown) / modes.total(model.variances)
    spread, distance = (window.true_excess, window.true_distance) if known else (window.excess, window.distance)

    # Each mode's square stays correlated for a time constant, and for longer when momentum makes it ring.
    memory = np.minimum(1 / lengths + momentum / (1 - momentum) / (strides * stride), 1 if known else 0.4)
    variance = 2 * modes.total((excess * shown) ** 2 * memory) / modes.total(excess * shown) ** 2
    for squares, total in ((window.excess_squares, window.excess), (window.error_squares, window.error)):
        variance += max(squares / (total**2 or math.inf) - 1 / probes, 0.25 / probes)
    variance += (_MODEL_ERROR * np.log(seen)) ** 2 + _LEFTOVER**2 + (0 if steady or known else _UNSTEADY_MEAN / 2) ** 2
    # There a short window's mean may also rest on a few sounds alone.
    variance += 0 if steady or known else 1 / max(window.time_constants, 1)
    value = spread / strides / seen / noise
    variance += 0 if known else (_LARGE_STEP * value / (1 + value)) ** 2
    margin = np.exp(min(2.1 * np.sqrt(variance), 20))
    covariance = distance / strides / covariance_seen if covariance_seen > 0.05 else None
    return Measurement(value, value / margin, value * margin, covariance)


def is_moving(window: Window, steady: bool) -> bool:
    """Whether much of the weights' spread about their mean is motion that they follow, and not jitter.

    Jitter adds as much to the error of w as it does to the spread, and motion adds it to the residual of w̄ instead.
    """
    motion = (window.residual - window.error + window.spread) / 2
    if not steady:  # The weights then also move to suit each sound.
        evident = lag_score(window) + tracking_score(window) > _EVIDENT
        return bool(window.residual > (1 if evident else _BEATEN) * window.error)
    share = min(0.25 + 2 / window.time_constants, 0.5)  # A short window's mean is itself behind.
    return bool(motion > share * window.spread and 2 * motion > _EVIDENT * math.sqrt(window.gain_squares))


def with_lag(measurement: Measurement, window: Window, jitter: float) -> tuple[Measurement, float]:
    """The figures and σ² for weights that are behind, whose spread is then mostly their own motion.

    The error is σ² plus the jitter's share of that plus the lag, so σ² is what the other two leave.
    """
    error, chance = window.live_error / window.strides, 2 * math.sqrt(window.lag_squares)
    # The lag was found for the probes' weights, which are older than those that made e.
    scale = 1 / (window.lag_share * max(window.error / window.strides, error))
    lags = (window.lag - chance) / _LAG_MARGIN, window.lag, (window.lag + chance) * _LAG_MARGIN
    low, share, high = (min(max(lag * scale, 0), _MOST_EXCESS) for lag in lags)
    least, value, most = ((1 + jitter * k) / (1 - each) - 1 for each, k in ((low, 0.7), (share, 1), (high, 1.4)))
    return Measurement(value, least, most, measurement.covariance, max(value - jitter, 0)), error / (1 + value)


def with_gain(measurement: Measurement, gain_db: float, jitter: float) -> Measurement:
    """Allow for a faster copy that had this much less error, all of which was lag. There may be any amount more."""
    least = (1 + jitter) * 10 ** (min(gain_db, 300) / 10) - 1
    if least <= measurement.misadjustment:
        return measurement
    return measurement._replace(misadjustment=least, high=1 / _UNBOUNDED, lag=least - jitter)


def widened(measurement: Measurement, window: Window) -> Measurement:
    """Allow for a filter that is still converging, whose spread shows neither its bias nor its final jitter.

    The bias is somewhere in what looks like noise. It is at most about as large as the error's recent fall.
    """
    fall = 2 * max(window.residual - window.error, 0) / window.error
    share = min(measurement.high + fall, 1 - _UNBOUNDED)
    high = max(share / (1 - share), measurement.high)
    return measurement._replace(low=0.0, high=high)
