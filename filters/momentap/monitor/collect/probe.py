"""One probe: the weights of the probe before, tried on a few regressors of this stride.

No matrix is needed to measure (w - w̄)ᵀR(w - w̄): it is the mean of |u·(w - w̄)|² over regressors u that came
too late to have shaped w. That holds for any number of inputs and for any rule.
"""

from typing import Any, NamedTuple

import numpy as np

from momentap.jit.vectors import Pointer, conjugate, fma, load, pointer, total
from momentap.monitor.collect.statistics import HUGE, REGRESSORS, WINDOWS, Probe
from momentap.scalars import squared
from momentap.state import Record

LANES = 8
#: Rows of the scratch vectors after w - w̄ for each window. They are padded in front to whole LANES.
TRUE, LAST, ONES, REFERENCE, ROWS = range(WINDOWS, WINDOWS + 5)


class Deviation(Record):
    """Of w from one window's mean or from the true weights, with the meanings that `Window` gives."""

    spread: float
    residual: float
    distance: float


class Signals(NamedTuple):
    """The sample buffer's arrays, with x flattened, and its layout."""

    x: np.ndarray
    d: np.ndarray
    e: np.ndarray
    step: np.ndarray
    snapshots: np.ndarray
    stride: int
    inputs: int


def unsigned(index: int) -> int:
    """An index that is known not to be negative, which lets the loop around it vectorise."""
    return index & 0x7FFFFFFFFFFFFFFF


def subtract(last: np.ndarray, means: np.ndarray, truth: np.ndarray, rows: np.ndarray, deviations: np.ndarray) -> None:
    """Fill the rows, and start each deviation with its distance."""
    size, pad = len(last), rows.shape[1] - len(last)
    for row in range(WINDOWS):
        for j in range(size):
            rows[row, unsigned(pad + j)] = last[j] - means[row, j]
    for j in range(size):
        rows[TRUE, unsigned(pad + j)] = last[j] - truth[j]
        rows[LAST, unsigned(pad + j)] = last[j]
    data, width = pointer(rows.ctypes.data, rows.dtype), rows.shape[1]
    for row in range(TRUE + 1):
        sum_ = load(data, ONES * width, LANES) * 0.0
        for j in range(row * width, (row + 1) * width, LANES):
            part = load(data, j, LANES)
            sum_ = fma(part, conjugate(part), sum_)
        deviations[row].spread = deviations[row].residual = 0.0
        deviations[row].distance = total(sum_).real


def try_regressors(signals: Signals, end: int, rows: np.ndarray, deviations: np.ndarray, probe: Probe) -> float:
    """Try the rows on regressors from the stride's later half, and return the mean step. Steps are μ, not μ_eff."""
    x, d, step, stride, inputs = signals.x, signals.d, signals.step, signals.stride, signals.inputs
    samples, data, width = pointer(x.ctypes.data, x.dtype), pointer(rows.ctypes.data, rows.dtype), rows.shape[1]
    error = desired = energy = steps = normalised_steps = noise = 0.0
    for i in range(REGRESSORS):
        n = end - 1 - i * (stride // (2 * REGRESSORS))
        origin = (n + 1) * inputs - width
        z0 = z1 = z2 = z3 = true = y = squares = load(data, ONES * width, LANES) * 0.0
        for j in range(0, width, LANES):
            u = load(samples, origin + j, LANES)
            if j == 0:
                u = u * load(data, ONES * width, LANES)
            z0 = fma(u, load(data, j, LANES), z0)
            z1 = fma(u, load(data, width + j, LANES), z1)
            z2 = fma(u, load(data, 2 * width + j, LANES), z2)
            z3 = fma(u, load(data, 3 * width + j, LANES), z3)
            true = fma(u, load(data, TRUE * width + j, LANES), true)
            y = fma(u, load(data, LAST * width + j, LANES), y)
            squares = fma(u, conjugate(u), squares)
        left = d[n] - total(y)
        for row, z in enumerate((total(z0), total(z1), total(z2), total(z3), total(true))):
            deviations[row].spread += squared(z) / REGRESSORS
            deviations[row].residual += squared(left + z) / REGRESSORS
        norm = total(squares).real
        normalised = min(step[n] * norm, 1e3)
        error += squared(left)
        desired += squared(d[n])
        energy += norm
        steps += step[n]
        normalised_steps += normalised
        noise += normalised * min(step[n], HUGE)
    probe.error, probe.desired, probe.energy = error / REGRESSORS, desired / REGRESSORS, energy / REGRESSORS
    probe.normalised_step, probe.gradient_noise = normalised_steps / REGRESSORS, noise / REGRESSORS
    return steps / REGRESSORS


def keep_weights(snapshots: np.ndarray, row: int, last: np.ndarray) -> None:
    """Hold the newest weights for the next probe."""
    inputs, taps = snapshots.shape[1], snapshots.shape[2]
    if inputs == 1:
        for k in range(taps):
            last[unsigned(k)] = snapshots[row, 0, unsigned(taps - 1 - k)]
        return
    for channel in range(inputs):
        for k in range(taps):
            last[unsigned((taps - 1 - k) * inputs + channel)] = snapshots[row, channel, k]


def reference_output(samples: Pointer, end: int, rows: Pointer, width: int) -> Any:
    """The REFERENCE row times the regressor that ends here."""
    y = load(rows, ONES * width, LANES) * 0.0
    for j in range(0, width, LANES):
        y = fma(load(samples, end - width + j, LANES), load(rows, REFERENCE * width + j, LANES), y)
    return total(y)


def movement(signals: Signals, end: int, last: np.ndarray, rows: np.ndarray) -> float:
    """The mean square of what the weights' move since the probe before does to y."""
    x, stride, inputs = signals.x, signals.stride, signals.inputs
    samples, data, width = pointer(x.ctypes.data, x.dtype), pointer(rows.ctypes.data, rows.dtype), rows.shape[1]
    pad, power = width - len(last), 0.0
    for j in range(len(last)):
        rows[REFERENCE, unsigned(pad + j)] = last[j] - rows[LAST, unsigned(pad + j)]
    for i in range(REGRESSORS):
        at = (end - i * (stride // REGRESSORS)) * inputs
        power += squared(reference_output(samples, at, data, width)) / REGRESSORS
    return power
