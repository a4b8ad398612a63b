"""The fit: an estimate of the system that does not share the filter's bias.

On speech and music a gradient rule learns the weak bands only over minutes, and the mean of its weights lacks them
too. So now and then a stride moves a second set of weights by an approximate Newton step: the gradient is divided,
bin by bin, by the power of x so far. That is least squares, as far as R is diagonal in frequency.
"""

import math
from typing import NamedTuple

import numpy as np

from momentap.config import Config
from momentap.jit import fft
from momentap.jit.fft import LANES, ROW
from momentap.jit.vectors import aligned, pointer
from momentap.monitor.collect.probe import REFERENCE, Signals, convolve, unsigned
from momentap.monitor.collect.statistics import HUGE, MATURE, STEADY, Progress, Statistics
from momentap.scalars import squared

#: From one stride that is learnt from to the next, in strides and at least in samples, which bounds the cost.
#: A long stride costs more a sample, and gets a stride of gap for each so many of its samples.
_GAP, _LEAST_GAP, _STRIDE_A_GAP = 4, 1024, 128
_MEMORY = 96  # strides, for a misadjustment of a few per cent
_BOOST = 6  # on Newton's step, since strong bands leak into the powers of weak ones
_CAUTION = 0.75  # the weight of a stride's own power, which keeps the step stable when a new sound comes
_FLOOR = 1e-5  # of x's mean power, added to each bin
_RESIDUAL_LANE = LANES - 1  # The inputs take the lanes before it.
#: The fit starts again from the filter's weights when its error is this many times theirs, over so many probes.
_WORSE, _PROBES = 1.3, 12


class FitScratch(NamedTuple):
    rows: np.ndarray
    twiddles: np.ndarray
    taper: np.ndarray
    residual: np.ndarray
    imaginary: np.ndarray  # the imaginary unit in the filter's dtype, or 0 if that is real


def points(config: Config) -> int:
    """The length of the fit's transforms, or 0 for no fit. An x made from d has no system."""
    small = config.size <= config.sizes.stride and config.inputs <= _RESIDUAL_LANE
    return 2 * config.sizes.stride * (small and config.reference is None)


def fit_scratch(points: int, dtype: np.dtype) -> FitScratch:
    taper = np.sqrt(np.sin(np.pi * (np.arange(points // 2) + 0.5) / max(points // 2, 1)))
    twiddles = fft.twiddles(max(points, 1), np.float32)
    imaginary = np.array([1j if dtype.kind == "c" else 0], dtype)
    return FitScratch(aligned(points * ROW + 1, np.float32), twiddles, taper, np.zeros(points // 2, dtype), imaginary)


def compare_fit(progress: Progress, fit_error: float, error: float) -> None:
    """Take in a probe's errors."""
    progress.fit_error += (fit_error - progress.fit_error) / _PROBES
    progress.rival_error += (error - progress.rival_error) / _PROBES


def is_fit_due(progress: Progress, last: np.ndarray, fit: np.ndarray, powers: np.ndarray, stride: int) -> bool:
    """The fit starts from the filter's weights when x turns out not to be steady, and ends when it is again."""
    mature = (progress.now - progress.start) * stride > MATURE
    gap = max(_GAP, _LEAST_GAP // stride, stride // _STRIDE_A_GAP) * (2 if mature else 1)
    progress.next_fit = progress.now + gap
    wanted = progress.known == 0 and progress.nonstationarity > STEADY / (1 + progress.fitting)
    if wanted and (progress.fitting == 0 or not progress.fit_error <= _WORSE * progress.rival_error):
        progress.fit_error = progress.rival_error
        progress.fit_energy = progress.fit_energy if progress.fitting else 0.0
        for i in range(0 if progress.fitting else len(powers)):
            powers[i] = 0
        for j in range(len(last)):
            fit[j] = last[j] if squared(last[j]) < HUGE else 0
    progress.fitting = 1.0 if wanted else 0.0
    return wanted and progress.now - progress.last_adapted <= gap


def update_fit(stats: Statistics, signals: Signals, end: int, weight_rows: np.ndarray, work: FitScratch) -> None:
    """Learn from the stride before `end`."""
    progress, fit, powers, x, inputs = stats.progress[0], stats.truth, stats.fit_powers, signals.x, signals.inputs
    size, count, points, rows, residual = len(fit), signals.stride, len(powers), work.rows, work.residual
    taps, span = size // inputs, count + size // inputs
    for j in range(size):
        weight_rows[REFERENCE, unsigned(weight_rows.shape[1] - size + j)] = fit[j]
    convolve(x, inputs, end - count, count, weight_rows, size, residual)
    left = energy = 0.0
    for i in range(count):
        residual[i] = signals.d[unsigned(end - count + i)] - residual[i]
        left += squared(residual[i])
    for i in range((end - span) * inputs, end * inputs):
        energy += squared(x[unsigned(i)])
    if not (1 / HUGE < energy < HUGE and 1 / HUGE < left < HUGE):
        return

    # At unit energy any level fits single precision.
    x_scale, scale = 1 / math.sqrt(energy), 1 / math.sqrt(left)
    for i in range(points * ROW):
        rows[i] = 0
    for channel in range(inputs):
        for i in range(span):
            sample = x[unsigned((end - span + i) * inputs + channel)]
            rows[unsigned(i * ROW + channel)] = sample.real * x_scale
            rows[unsigned(i * ROW + LANES + channel)] = sample.imag * x_scale
    for i in range(count):
        at = unsigned((taps + i) * ROW + _RESIDUAL_LANE)
        rows[at], rows[at + LANES] = residual[i].real * work.taper[i] * scale, residual[i].imag * work.taper[i] * scale
    data, table = pointer(rows.ctypes.data, rows.dtype), pointer(work.twiddles.ctypes.data, work.twiddles.dtype)
    fft.forward(data, points, table)

    progress.fit_energy = (1 - 1 / _MEMORY) * progress.fit_energy + energy
    share, past = energy / progress.fit_energy, min(progress.fit_energy / energy, 1e30) / _BOOST
    for i in range(points):
        at, own = unsigned(i * ROW), 0.0
        for lane in range(inputs):
            own += rows[at + lane] ** 2 + rows[at + LANES + lane] ** 2
        powers[i] = (1 - share) * powers[i] + share * own
        gain = 1 / (past * (abs(powers[i]) + _FLOOR) + _CAUTION * own)
        real, imaginary = rows[at + _RESIDUAL_LANE] * gain, rows[at + LANES + _RESIDUAL_LANE] * gain
        for lane in range(inputs):
            a, b = rows[at + lane], rows[at + LANES + lane]
            rows[at + lane], rows[at + LANES + lane] = a * real + b * imaginary, a * imaginary - b * real
    fft.inverse(data, points, table)

    step = x_scale / scale * span / (count * points)
    for channel in range(inputs):
        for tap in range(taps):
            at, j = unsigned(tap * ROW + channel), unsigned((taps - 1 - tap) * inputs + channel)
            weight = fit[j] + step * (rows[at] + rows[at + LANES] * work.imaginary[0])
            fit[j] = weight if squared(weight) < HUGE else 0
