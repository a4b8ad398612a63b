"""The compiled pass over the tape: powers for every stride, and visits and frames for some.

No matrix is needed to measure (w - w̄)ᵀR(w - w̄): it is the mean of |u·(w - w̄)|² over regressors u that came
too late to have shaped w. That holds for any number of inputs and for any rule.
"""

import math
from typing import Any

from momentap.engine.compile import kernel
from momentap.engine.vectors import conjugate, fma, load, pointer, total
from momentap.monitor.books import BEYOND, BUCKETS, FRAME, PROBES, WINDOWS

LANES = 8
#: Rows of the scratch vectors after w - w̄ for each window. They are padded in front to whole LANES.
TRUE, LAST, ONES, REFERENCE, ROWS = range(WINDOWS, WINDOWS + 5)
#: Columns of a visit's sums: |u·(w - w̄)|², |d - u·w̄|² and ‖w - w̄‖².
SPREAD, MISS, DISTANCE = range(3)
#: Places in `rule`: a mode's rate of decay is a linear form in the load and the step, or else is observed.
GAIN, PER_LOAD, PER_STEP, FIXED, FASTEST, OBSERVED, FLOOR = range(7)

#: Why `follow` returned.
DONE, REVIEW, CHANGE = range(3)

# A stride or a visit with a larger square than this is diverging, and is left out so that the sums stay finite.
_HUGE = 1e130


def _square(value: Any) -> Any:
    return value.real * value.real + value.imag * value.imag


def _power(signal: Any, first: int, count: int) -> Any:
    """The mean square of a multiple of 32 samples."""
    data = pointer(signal.ctypes.data, signal.dtype)
    part = load(data, first, 32)
    sum_ = part * conjugate(part)
    for i in range(first + 32, first + count, 32):
        part = load(data, i, 32)
        sum_ = fma(part, conjugate(part), sum_)
    return total(sum_).real / count


def _note_powers(
    ledger: Any, buckets: Any, point: Any, stride: int, input_power: float, desired: float, error: float
) -> None:
    if ledger.now > ledger.next_bucket:
        for i in range(BUCKETS - 1, 0, -1):
            buckets[i] = buckets[i - 1]
        fresh = buckets[0]
        fresh.strides = fresh.input = fresh.desired = fresh.error = 0.0
        ledger.next_bucket = ledger.now + min((ledger.now - ledger.began) // 32, 4096 // stride - 1)
    bucket = buckets[0]
    bucket.strides += 1
    bucket.input += input_power
    bucket.desired += desired
    bucket.error += error
    point.desired += desired
    point.error += error
    ledger.last_error = error
    ledger.peak_desired = max(desired, ledger.peak_desired * (1 - 1 / 256))


def _differences(means: Any, last: Any, truth: Any, rows: Any, sums: Any) -> None:
    size = len(last)
    pad = rows.shape[1] - size
    for row in range(WINDOWS):
        for j in range(size):
            rows[row, _at(pad + j)] = last[j] - means[row, j]
    for j in range(size):
        rows[TRUE, _at(pad + j)] = last[j] - truth[j]
        rows[LAST, _at(pad + j)] = last[j]
    data, width = pointer(rows.ctypes.data, rows.dtype), rows.shape[1]
    for row in range(TRUE + 1):
        sum_ = load(data, ONES * width, LANES) * 0.0
        for j in range(row * width, (row + 1) * width, LANES):
            part = load(data, j, LANES)
            sum_ = fma(part, conjugate(part), sum_)
        sums[row, SPREAD] = sums[row, MISS] = 0.0
        sums[row, DISTANCE] = total(sum_).real


def _at(index: int) -> int:
    """An index that is known not to be negative, which lets the loop around it vectorise."""
    return index & 0x7FFFFFFFFFFFFFFF


def _probe(x: Any, d: Any, step: Any, end: int, stride: int, inputs: int, taps: int, rows: Any, sums: Any) -> Any:
    """Try the rows on regressors from the stride's later half. Return means of e², d², ‖u‖², μ, μ‖u‖², μ²‖u‖²."""
    samples, data, width = pointer(x.ctypes.data, x.dtype), pointer(rows.ctypes.data, rows.dtype), rows.shape[1]
    error = desired = energy = steps = loads = drives = 0.0
    for probe in range(PROBES):
        n = end - 1 - probe * (stride // (2 * PROBES))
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
            sums[row, SPREAD] += _square(z) / PROBES
            sums[row, MISS] += _square(left + z) / PROBES
        norm = total(squares).real
        load_ = min(step[n] * norm, 1e3)
        error += _square(left)
        desired += _square(d[n])
        energy += norm
        steps += step[n]
        loads += load_
        drives += load_ * min(step[n], _HUGE)
    return error / PROBES, desired / PROBES, energy / PROBES, steps / PROBES, loads / PROBES, drives / PROBES


def _keep(marks: Any, mark: int, last: Any) -> float:
    """Hold the newest weights for the next visit, and return the square of how far they came."""
    inputs, taps, travel = marks.shape[1], marks.shape[2], 0.0
    for channel in range(inputs):
        for k in range(taps):
            j = _at((taps - 1 - k) * inputs + channel)
            travel += _square(marks[mark, channel, k] - last[j])
            last[j] = marks[mark, channel, k]
    return travel


def _enter(
    ledger: Any, windows: Any, point: Any, stride: int, size: int, sums: Any, probed: Any, travel: float, rule: Any
) -> bool:
    """Add a visit to the sums, unless the filter is at rest. Return whether it was added."""
    error, desired, energy, step, load_, drive = probed
    weight, check = ledger.now - ledger.visited, error + energy
    for row in range(TRUE + 1):
        check += sums[row, SPREAD] + sums[row, DISTANCE] * 1e-100
    active = energy > 0 and desired + error > 0 and (step > 0 or travel > 0)
    if not (active and check < _HUGE and ledger.visited > ledger.began):
        return False
    samples, load_, drive = weight * stride, load_ * rule[GAIN], drive * rule[GAIN] ** 2
    rate = rule[PER_LOAD] * load_ + rule[PER_STEP] * step + rule[FIXED]
    if rule[OBSERVED]:
        # Whatever the rule, weights that take steps of μ wander by μ²‖u‖²e² a sample.
        ratio = travel * energy / (samples * error)
        load_ = math.sqrt(ratio) if ratio < 1 else 1.0
        rate = load_ / size
    ledger.clock += samples * min(rate, rule[FASTEST])
    ledger.adapted += samples
    ledger.moved, ledger.step = ledger.now, step
    for row in range(WINDOWS):
        window = windows[row]
        welford = weight * window.weight / (window.weight + weight)
        miss = sums[row, MISS] if window.weight else error
        window.weight += weight
        window.weight_squares += weight * weight
        window.spread += welford * sums[row, SPREAD]
        window.spread_squares += (welford * sums[row, SPREAD]) ** 2
        window.distance += welford * sums[row, DISTANCE]
        window.excess += weight * sums[TRUE, SPREAD]
        window.true_distance += weight * sums[TRUE, DISTANCE]
        window.true_error += weight * sums[TRUE, MISS]
        window.error += weight * error
        window.error_squares += (weight * error) ** 2
        window.miss += weight * miss
        window.gain_squares += (weight * (miss - error)) ** 2
        window.desired += weight * desired
        window.energy += weight * energy
        window.energy_squares += weight * energy * energy
        window.load += weight * load_
        window.drive += weight * drive * error
    if ledger.known or ledger.settled:
        row = TRUE if ledger.known else 0
        point.excess += weight * sums[row, SPREAD]
        point.noise += weight * sums[row, MISS]
    point.weight += weight
    point.level += weight * load_ * ledger.colour
    return True


def _fold(ledger: Any, windows: Any, means: Any, rows: Any, shapes: Any, x: Any, origin: int) -> None:
    """Move each window's mean towards the weights just tried, and now and then note which of them stray."""
    variance, powers, products = shapes
    size = means.shape[1]
    pad = rows.shape[1] - size
    for row in range(WINDOWS):
        share = (ledger.now - ledger.visited) / windows[row].weight
        for j in range(size):
            means[row, j] += share * rows[row, _at(pad + j)]
    ledger.visits += 1
    if int(ledger.visits) & 3:
        return
    ledger.shaped += 1
    row = TRUE if ledger.known else 0
    for j in range(size):
        variance[j] += _square(rows[row, _at(pad + j)] * 1.0)
    for channel in range(len(powers)):
        powers[channel] += _square(x[origin + channel] * 1.0)
    for which in range(len(products)):
        vector = x[origin:] if which else rows[row, pad:]
        for i in range(products.shape[1]):
            for j in range(products.shape[1]):
                products[which, i, j] += (vector[i] * 1.0 * vector[j].conjugate()).real


def _judge(ledger: Any, oldest: Any, sums: Any, probed: Any, floor: float) -> int:
    """Look for a change of the system.

    A burst of noise also drives the weights from their mean, but only a change makes them *better* than it.
    """
    error, desired, energy = probed[0], probed[1], probed[2]
    spread, miss = sums[0, SPREAD], sums[0, MISS]
    if ledger.settled and miss > floor * desired and oldest.error > 0:
        strayed = spread * oldest.energy > 4 * oldest.spread * energy
        # The cosine between what the weights' move adds to y, and what their mean leaves of d.
        cosine = (miss - error + spread) / (2 * math.sqrt(spread * miss) + 1e-300) if strayed else 0.0
        usual = 4 * max(oldest.spread, oldest.miss - oldest.error) / oldest.error
        gain = 2 * (miss - error) / (miss + error)
        ledger.turning = max(ledger.turning + cosine - 0.5, 0.0)
        ledger.gaining = max(ledger.gaining + gain - 2 * usual / (2 + usual) - 0.01, 0.0)
        if ledger.turning > 3 or ledger.gaining > 12:
            return CHANGE
    else:
        ledger.turning = ledger.gaining = 0.0
    due = ledger.now >= ledger.next_review and ledger.clock >= ledger.review_clock
    return REVIEW if due and ledger.turning < 0.5 and ledger.gaining < 4 else DONE


def _frame(
    ledger: Any, x: Any, d: Any, end: int, stride: int, inputs: int, taps: int, means: Any, rows: Any, residual: Any
) -> bool:
    """Go on with a frame of the noise, d - u·w̄, and return whether it is full.

    e will not do: with coloured signals the weights follow the noise, and so change its spectrum.
    """
    size, width = means.shape[1], rows.shape[1]
    source = 0 if ledger.settled else WINDOWS - 1
    for j in range(size):
        rows[REFERENCE, _at(width - size + j)] = means[source, j]
    samples, data = pointer(x.ctypes.data, x.dtype), pointer(rows.ctypes.data, rows.dtype)
    count, filled = min(stride, FRAME), int(ledger.filled)
    for i in range(0, count, 4):
        n = end - count + i
        origin = (n + 1) * inputs - width
        y0 = y1 = y2 = y3 = load(data, ONES * width, LANES) * 0.0
        for j in range(0, width, LANES):
            w = load(data, REFERENCE * width + j, LANES)
            y0 = fma(w, load(samples, origin + j, LANES), y0)
            y1 = fma(w, load(samples, origin + inputs + j, LANES), y1)
            y2 = fma(w, load(samples, origin + 2 * inputs + j, LANES), y2)
            y3 = fma(w, load(samples, origin + 3 * inputs + j, LANES), y3)
        for k, y in enumerate((total(y0), total(y1), total(y2), total(y3))):
            left = d[n + k] - y
            residual[filled + i + k] = left if _square(left) < _HUGE else 0
    ledger.filled = (filled + count) % FRAME
    return bool(ledger.filled == 0)


def _cut(x: Any, first: int, inputs: int, seed: int, residual: Any, frames: Any, made: int) -> None:
    """Hand over a frame of x and of the noise. Inputs are added with random signs, so their spectra add."""
    for i in range(FRAME):
        frames[made, 0, i] = x[_at((first + i) * inputs)]
        frames[made, 1, i] = residual[i]
    for channel in range(1, inputs):
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        sign = 1.0 if seed & 0x10000 else -1.0
        for i in range(FRAME):
            frames[made, 0, i] += sign * x[_at((first + i) * inputs + channel)]


@kernel
def follow(
    start: int,
    stop: int,
    stride: int,
    mark: int,
    tape: Any,
    records: Any,
    vectors: Any,
    shapes: Any,
    scratch: Any,
    rule: Any,
) -> tuple[int, int, int]:
    """Take in whole strides until one needs Python. Return the index reached, the frames made, and the reason."""
    x, d, e, step, marks = tape
    ledgers, windows, buckets, history = records
    means, last, truth, residual = vectors
    rows, sums, frames = scratch
    ledger, made, inputs, taps = ledgers[0], 0, marks.shape[1], marks.shape[2]
    for first in range(start, stop, stride):
        end = first + stride
        ledger.now += 1
        point = history[int(ledger.now - 1) // int(ledger.span)]
        input_power = _power(x, first * inputs, stride * inputs)
        desired, error = _power(d, first, stride), _power(e, first, stride)
        error = error if error < _HUGE else _HUGE
        _note_powers(ledger, buckets, point, stride, input_power, desired, error)
        alarm = error > 4 * ledger.usual_error or ledger.turning > 0.5 or ledger.gaining > 2
        ledger.usual_error += (error - ledger.usual_error) / 8

        reason = DONE
        if alarm or ledger.now >= ledger.next_visit:
            _differences(means, last, truth, rows, sums)
            probed = _probe(x, d, step, end, stride, inputs, taps, rows, sums)
            travel = _keep(marks, mark + (first - start) // stride, last)
            if _enter(ledger, windows, point, stride, len(last), sums, probed, travel, rule):
                _fold(ledger, windows, means, rows, shapes, x, (end - taps) * inputs)
                reason = _judge(ledger, windows[0], sums, probed, rule[FLOOR])
            ledger.visited = ledger.now
            ledger.next_visit = ledger.now + min(1 + (ledger.now - ledger.began) // 512, max(256 // stride, 2))

        if ledger.now >= ledger.next_frame and ledger.now * stride >= taps + FRAME and error < _HUGE:
            if _frame(ledger, x, d, end, stride, inputs, taps, means, rows, residual):
                _cut(x, end - FRAME - taps - BEYOND, inputs, int(ledger.now), residual, frames, made)
                made += 1
                ledger.frames += 1
                sparseness = min(1 + (ledger.now - ledger.began) * stride // (32 * max(FRAME, len(last))), 8)
                ledger.next_frame = ledger.now + 1 + (max(FRAME, 2 * len(last)) * sparseness - FRAME) // stride
        if reason != DONE:
            return end, made, reason
    return stop, made, DONE
