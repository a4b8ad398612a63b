"""The fit: an estimate of the system that does not share the filter's bias.

On speech and music a gradient rule learns the weak bands only over minutes, and the mean of its weights lacks them
too. So now and then a block of samples moves a second set of weights by an approximate Newton step. A linear
predictor of x stands in for R⁻¹: x and the residual both go through its error filter before they are correlated.
"""

import numpy as np

from momentap.jit.vectors import conjugate, fma, load, pointer, store
from momentap.monitor.collect.probe import REFERENCE, Signals, convolve, unsigned
from momentap.monitor.collect.statistics import FRAME, HUGE, ORDER, Progress, Statistics
from momentap.scalars import squared

FIT_GAP = 1024  # samples from one block to the next, which bounds the cost
MOST_FITTED = 2048  # weights; a longer fit would learn too slowly from so few samples
_MEMORY = 48  # samples for each weight, for a misadjustment of about 2%
_BOOST = 2  # on Newton's step, since the predictor only approximates R⁻¹
_CAUTION = 3  # A block's own correlation has eigenvalues of about this many times its mean, which bounds the step.
_FLOOR = 1e-5  # of x's power, below which a band is not whitened
_LOST = 4  # A fit whose residual has this many times the power of d starts again from the filter's weights.


def scratch_size(size: int, inputs: int) -> int:
    return size + FRAME * (inputs + 1) + 96


def _update_predictor(correlation: np.ndarray, x: np.ndarray, first: int, count: int, inputs: int, keep: float) -> None:
    """Add the autocorrelation of some rows of x, under a parabolic taper that keeps strong bands out of weak ones."""
    tapered = np.empty(count * inputs, x.dtype)
    for i in range(count):
        taper = 4 * (i + 0.5) * (count - i - 0.5) / count**2
        for channel in range(inputs):
            tapered[i * inputs + channel] = x[unsigned((first + i) * inputs + channel)] * taper
    for lag in range(ORDER + 1):
        product = correlation[0] * 0
        for i in range((count - lag) * inputs):
            product += tapered[unsigned(i + lag * inputs)] * tapered[i].conjugate()
        correlation[lag] = keep * correlation[lag] + product * (15 / 8)  # over the taper's mean square


def _levinson(correlation: np.ndarray, error_filter: np.ndarray) -> float:
    """Write the prediction-error filter, and return the energy that it leaves."""
    energy = correlation[0].real * (1 + _FLOOR)
    error_filter[0] = 1
    for order in range(1, ORDER + 1):
        product = correlation[order]
        for k in range(1, order):
            product += error_filter[k] * correlation[order - k]
        error_filter[order] = reflection = -product * (1 / energy)
        for k in range(1, order // 2 + 1):
            low, high = error_filter[k], error_filter[order - k]
            error_filter[k] = low + reflection * high.conjugate()
            error_filter[order - k] = high + reflection * low.conjugate()
        energy *= 1 - squared(reflection)
    return float(energy)


def _whiten(error_filter: np.ndarray, signal: np.ndarray, first: int, count: int, gap: int, out: np.ndarray) -> None:
    """Filter `count` numbers, and up to 31 more, whose predecessors are `gap` apart."""
    data = pointer(signal.ctypes.data, signal.dtype)
    for i in range(0, count, 32):
        sum_ = load(data, first + i, 32)
        for k in range(1, ORDER + 1):
            sum_ = fma(signal.dtype.type(error_filter[k]), load(data, first + i - k * gap, 32), sum_)
        store(pointer(out.ctypes.data, out.dtype), i, sum_)


def update_fit(
    progress: Progress, stats: Statistics, signals: Signals, end: int, rows: np.ndarray, work: np.ndarray
) -> None:
    """Learn from the last samples before `end`."""
    fit, correlation, x, inputs = stats.truth, stats.input_correlation, signals.x, signals.inputs
    size, count, width = len(fit), min(signals.stride, FRAME), rows.shape[1]
    for j in range(size):
        rows[REFERENCE, unsigned(width - size + j)] = fit[j]
    convolve(x, inputs, end - count, count, rows, size, work)
    left = desired = 0.0
    for i in range(count):
        work[i] = signals.d[unsigned(end - count + i)] - work[i]
        left, desired = left + squared(work[i]), desired + squared(signals.d[unsigned(end - count + i)])
    if not left < _LOST * count * max(progress.peak_desired, desired / count):
        for j in range(size):
            fit[j] = stats.last[j] if squared(stats.last[j]) < HUGE else 0
        return

    keep, span = 1 - count / (_MEMORY * max(size, count)), count + size // inputs
    _update_predictor(correlation, x, end - span, span, inputs, keep)
    if not correlation[0].real > 1e-200:
        return
    error_filter = np.empty_like(correlation)
    information = _levinson(correlation, error_filter) * count / (span * inputs)
    # The residual is whitened in place, so its first samples, which have no predecessors, drop out.
    used, white = count - ORDER, work[FRAME + 32 :]
    _whiten(error_filter, work, ORDER, used, 1, work)
    length = size + (used - 1) * inputs
    _whiten(error_filter, x, end * inputs - length, length, inputs, white)
    energy = 0.0
    for i in range(length):
        energy += squared(white[i])
    step = 1 / (information / _BOOST + _CAUTION * max(size, used) * energy / length)
    data, gradient = pointer(white.ctypes.data, white.dtype), np.empty(32, work.dtype)
    for first in range(0, size, 32):
        sum_ = load(data, 0, 32) * 0.0
        for i in range(used):
            sum_ = fma(work[i], conjugate(load(data, first + i * inputs, 32)), sum_)
        store(pointer(gradient.ctypes.data, gradient.dtype), 0, sum_)
        for j in range(min(32, size - first)):
            fit[first + j] += step * gradient[j]
            fit[first + j] = fit[first + j] if squared(fit[first + j]) < HUGE else 0
