"""The misadjustment and the weight-error covariance that a window shows, with a 95% interval."""

import math
from typing import NamedTuple

import numpy as np

from momentap.monitor.collect.statistics import Window, probe_count
from momentap.monitor.estimate.modes import Modes
from momentap.monitor.estimate.prediction import Prediction

_MODEL_ERROR = 0.25  # what the model of the modes may get wrong, as a share of the correction that it makes
_LEFTOVER = 0.015  # the share of the figure that may be a transient which window selection missed


class Measurement(NamedTuple):
    misadjustment: float
    low: float
    high: float
    covariance: float | None


def noise_power(window: Window, known: bool) -> float:
    """σ². The error of w exceeds it by the spread, and the residual of w̄ by less."""
    if known:
        return np.float64(window.true_residual / window.strides)
    least = min(window.residual, max(window.error - window.spread, window.error / 2))
    return np.float64(least / window.strides)


def measure(window: Window, modes: Modes, model: Prediction, momentum: float, stride: int, known: bool) -> Measurement:
    """Take the spread about the window's mean, or about the true weights, as the steady state's."""
    strides, noise = window.strides, noise_power(window, known)
    lengths = np.maximum(model.rates * (strides * stride), 1e-4)
    probes = probe_count(window)
    # The mean of a stretch of a mode's random walk has this share of the mode's variance, and hides as much.
    hidden = np.maximum(2 * (lengths + np.expm1(-lengths)) / lengths**2, 1 / probes)
    shown = np.ones_like(hidden) if known else np.maximum(1 - hidden, 1e-4)
    excess = modes.eigenvalues * model.variances
    seen = modes.total(excess * shown) / modes.total(excess)
    covariance_seen = modes.total(model.variances * shown) / modes.total(model.variances)
    spread, distance = (window.true_spread, window.true_distance) if known else (window.spread, window.distance)

    # Each mode's square stays correlated for a time constant, and for longer when momentum makes it ring.
    memory = np.minimum(1 / lengths + momentum / (1 - momentum) / (strides * stride), 1 if known else 0.4)
    variance = 2 * modes.total((excess * shown) ** 2 * memory) / modes.total(excess * shown) ** 2
    for squares, total in ((window.spread_squares, window.spread), (window.error_squares, window.error)):
        variance += max(squares / (total**2 or math.inf) - 1 / probes, 0.25 / probes)
    variance += (_MODEL_ERROR * np.log(seen)) ** 2 + _LEFTOVER**2
    margin = np.exp(min(2.1 * np.sqrt(variance), 20))
    value = spread / strides / seen / noise
    covariance = distance / strides / covariance_seen if covariance_seen > 0.05 else None
    return Measurement(value, value / margin, value * margin, covariance)


def widened(measurement: Measurement, window: Window) -> Measurement:
    """Allow for a filter that is still converging, whose spread shows neither its bias nor its final jitter.

    The bias is somewhere in what looks like noise. It is at most about as large as the error's recent fall.
    """
    fall = 2 * max(window.residual - window.error, 0) / window.error
    share = min(measurement.high + fall, 1 - 1e-6)
    high = max(share / (1 - share), measurement.high)
    return measurement._replace(low=0.0, high=high)
