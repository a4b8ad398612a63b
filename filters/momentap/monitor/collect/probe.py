"""One probe: the weights of the probe before, tried on a few regressors of this stride.

No matrix is needed to measure (w - w̄)ᵀR(w - w̄): it is the mean of |u·(w - w̄)|² over regressors u that came
too late to have shaped w. That holds for any number of inputs and for any rule. On speech the weights that really
met u do much better than those, since they have just adapted to sounds like it, so |y - u·w̄|² is taken too.
"""

from typing import Any, NamedTuple

import numpy as np

from momentap.jit.vectors import Pointer, conjugate, fma, load, pointer, store, total
from momentap.monitor.collect.statistics import HUGE, RECENT, REGRESSORS, Probe
from momentap.scalars import squared
from momentap.state import Record

LANES = 8
#: Rows of the scratch vectors after the offsets. They are padded in front to whole LANES.
TRUE, LAST, ONES, REFERENCE, ROWS = range(RECENT + 1, RECENT + 6)
_MOST_OFFSET = 1e37  # Single precision holds no more.


class Deviation(Record):
    """Of w from one window's mean or from the true weights, with the meanings that `Window` gives."""

    spread: float
    residual: float
    distance: float
    excess: float


class Signals(NamedTuple):
    """The sample buffer's arrays, with x flattened, and its layout."""

    x: np.ndarray
    d: np.ndarray
    y: np.ndarray
    e: np.ndarray
    step: np.ndarray
    snapshots: np.ndarray
    stride: int
    inputs: int
    latency: int


def unsigned(index: int) -> int:
    """An index that is known not to be negative, which lets the loop around it vectorise."""
    return index & 0x7FFFFFFFFFFFFFFF


def fill_rows(
    last: np.ndarray, offsets: np.ndarray, truth: np.ndarray, rows: np.ndarray, deviations: np.ndarray, has_truth: bool
) -> None:
    """Fill the rows, and start each deviation with its distance. With no truth, the oldest mean stands in for it."""
    size, pad = len(last), rows.shape[1] - len(last)
    for row in range(RECENT + 1):
        for j in range(size):
            rows[row, unsigned(pad + j)] = offsets[row, j]
    for j in range(size):
        rows[TRUE, unsigned(pad + j)] = last[j] - truth[j] if has_truth else offsets[0, j]
        rows[LAST, unsigned(pad + j)] = last[j]
    data, width = pointer(rows.ctypes.data, rows.dtype), rows.shape[1]
    for row in range(TRUE + 1):
        sum_ = load(data, ONES * width, LANES) * 0.0
        for j in range(row * width, (row + 1) * width, LANES):
            part = load(data, j, LANES)
            sum_ = fma(part, conjugate(part), sum_)
        deviations[row].spread = deviations[row].residual = deviations[row].excess = 0.0
        deviations[row].distance = total(sum_).real


def try_regressors(signals: Signals, end: int, rows: np.ndarray, deviations: np.ndarray, probe: Probe) -> float:
    """Try the rows on regressors from the stride's later half, and return the mean step. Steps are μ, not μ_eff."""
    x, d, step, stride, inputs = signals.x, signals.d, signals.step, signals.stride, signals.inputs
    samples, data, width = pointer(x.ctypes.data, x.dtype), pointer(rows.ctypes.data, rows.dtype), rows.shape[1]
    error = live_error = desired = energy = steps = normalised_steps = noise = 0.0
    # An output that lags belongs to an earlier regressor, which takes a second round.
    for i in range(2 * REGRESSORS if signals.latency else REGRESSORS):
        n, lag = end - 1 - i % REGRESSORS * (stride // (2 * REGRESSORS)), i // REGRESSORS * signals.latency
        origin = (n + 1 - lag) * inputs - width
        z0 = z1 = z2 = z3 = recent = true = y = squares = load(data, ONES * width, LANES) * 0.0
        for j in range(0, width, LANES):
            u = load(samples, origin + j, LANES)
            if j == 0:
                u = u * load(data, ONES * width, LANES)
            z0 = fma(u, load(data, j, LANES), z0)
            z1 = fma(u, load(data, width + j, LANES), z1)
            z2 = fma(u, load(data, 2 * width + j, LANES), z2)
            z3 = fma(u, load(data, 3 * width + j, LANES), z3)
            recent = fma(u, load(data, RECENT * width + j, LANES), recent)
            true = fma(u, load(data, TRUE * width + j, LANES), true)
            y = fma(u, load(data, LAST * width + j, LANES), y)
            squares = fma(u, conjugate(u), squares)
        left, outputs = d[n] - total(y), (total(z0), total(z1), total(z2), total(z3), total(recent), total(true))
        if lag == signals.latency:
            since = signals.y[n] - total(y)
            live_error += squared(signals.e[n])
            for row, z in enumerate(outputs):
                deviations[row].excess += squared(since + z) / REGRESSORS
        if lag:
            continue
        for row, z in enumerate(outputs):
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
    probe.live_error = live_error / REGRESSORS
    return steps / REGRESSORS


def lag_score(recent: Deviation, probe: Probe, rate: float) -> float:
    """How much better w does than its running mean, which forgets at this rate a probe. Jitter alone gives 0.

    With z = u·(w - mean) and e = d - u·w, any stationary jitter has E[z e] = -(1 - rate/2) E[z²]. What is left of
    their sum comes from weights that are behind: it is twice the lag, times the share of it that z spans.
    """
    return (recent.residual - probe.error + (1 - rate) * recent.spread) / 2


def move_offsets(offsets: np.ndarray, row: int, rows: np.ndarray, last: np.ndarray, share: float) -> None:
    """Move one mean this share of the way to the weights that were tried, and take it from the newest ones."""
    size, pad = len(last), rows.shape[1] - len(last)
    keep = np.float32(1 - share)
    for j in range(size):
        offset = keep * offsets[row, j] + (last[j] - rows[LAST, unsigned(pad + j)])
        offsets[row, j] = offset if abs(offset.real) + abs(offset.imag) < _MOST_OFFSET else 0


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


def convolve(x: np.ndarray, inputs: int, first: int, count: int, rows: np.ndarray, size: int, out: np.ndarray) -> None:
    """Write the outputs of the REFERENCE row for `count` indices from `first`, a multiple of 32 of them."""
    samples, data, width = pointer(x.ctypes.data, x.dtype), pointer(rows.ctypes.data, rows.dtype), rows.shape[1]
    for i in range(0, count if inputs == 1 else 0, 32):
        y = load(samples, first + i, 32) * 0.0
        for j in range(size):
            y = fma(data[(REFERENCE + 1) * width - 1 - j], load(samples, first + i - j, 32), y)
        store(pointer(out.ctypes.data, out.dtype), i, y)
    for i in range(count if inputs > 1 else 0):
        out[i] = reference_output(samples, (first + i + 1) * inputs, data, width)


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
