"""The compiled pass over the buffer: powers for every stride, and visits and frames for some.

No matrix is needed to measure (w - w̄)ᵀR(w - w̄): it is the mean of |u·(w - w̄)|² over regressors u that came
too late to have shaped w. That holds for any number of inputs and for any rule.
"""

import math
from typing import Any

from momentap.jit.compile import kernel
from momentap.jit.vectors import conjugate, fma, load, pointer, store, total
from momentap.monitor.books import BEYOND, BUCKETS, FRAME, PROBES, RESTLESS, WINDOWS

LANES = 8
#: Rows of the scratch vectors after w - w̄ for each window. They are padded in front to whole LANES.
TRUE, LAST, ONES, REFERENCE, ROWS = range(WINDOWS, WINDOWS + 5)
#: Columns of a visit's sums: |u·(w - w̄)|², |d - u·w̄|² and ‖w - w̄‖².
SPREAD, MISS, DISTANCE = range(3)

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


def _note_unrest(ledger: Any, stride: int, input_power: float) -> None:
    least = 1 / ledger.now
    ledger.fast_input += (input_power - ledger.fast_input) * max(min(stride / 512, 1), least)
    ledger.slow_input += (input_power - ledger.slow_input) * max(stride / 16384, least)
    contrast = (ledger.fast_input - ledger.slow_input) / (ledger.fast_input + ledger.slow_input + 1e-300)
    ledger.unrest += (contrast * contrast - ledger.unrest) * max(stride / 32768, least)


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


def _keep(marks: Any, mark: int, last: Any) -> None:
    """Hold the newest weights for the next visit."""
    inputs, taps = marks.shape[1], marks.shape[2]
    if inputs == 1:
        for k in range(taps):
            last[_at(k)] = marks[mark, 0, _at(taps - 1 - k)]
        return
    for channel in range(inputs):
        for k in range(taps):
            last[_at((taps - 1 - k) * inputs + channel)] = marks[mark, channel, k]


def _output(samples: Any, end: int, rows: Any, width: int) -> Any:
    """The REFERENCE row times the regressor that ends here."""
    y = load(rows, ONES * width, LANES) * 0.0
    for j in range(0, width, LANES):
        y = fma(load(samples, end - width + j, LANES), load(rows, REFERENCE * width + j, LANES), y)
    return total(y)


def _travel(x: Any, end: int, stride: int, inputs: int, last: Any, rows: Any) -> float:
    """The mean square of what the weights' move since the visit before does to y."""
    samples, data, width = pointer(x.ctypes.data, x.dtype), pointer(rows.ctypes.data, rows.dtype), rows.shape[1]
    pad, travel = width - len(last), 0.0
    for j in range(len(last)):
        rows[REFERENCE, _at(pad + j)] = last[j] - rows[LAST, _at(pad + j)]
    for probe in range(PROBES):
        travel += _square(_output(samples, (end - probe * (stride // PROBES)) * inputs, data, width)) / PROBES
    return travel


def _enter(ledger: Any, windows: Any, point: Any, trait: Any, span: Any, sums: Any, probed: Any, travel: float) -> bool:
    """Add a visit to the sums, unless the filter is at rest. Return whether it was added."""
    error, desired, energy, step, load_, drive = probed
    weight, heard, stride, size = span
    check = error + energy + travel
    for row in range(TRUE + 1):
        check += sums[row, SPREAD] + sums[row, DISTANCE] * 1e-100
    active = energy > 0 and desired + error > 0 and (step > 0 or travel > 0)
    if not (active and check < _HUGE and ledger.visited > ledger.began):
        return False
    samples, load_, drive = weight * stride, load_ * trait.gain, drive * trait.gain**2
    rate = trait.per_load * load_ + trait.per_step * step
    if trait.observed:
        # Whatever the rule, each of its modes wanders by its rate squared times the error, every sample.
        ratio = travel / (((ledger.now - ledger.visited) * stride / size + 1) * error)
        load_ = math.sqrt(ratio) if ratio < 1 else 1.0
        rate = load_ / size
    length = samples * min(rate, trait.fastest)
    ledger.clock += length
    ledger.adapted += samples
    ledger.moved, ledger.step = ledger.now, step
    for row in range(WINDOWS):
        window = windows[row]
        welford = weight * window.weight / (window.weight + weight)
        miss = sums[row, MISS] if window.weight else error
        window.length += length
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
        window.input += heard
        window.energy += weight * energy
        window.energy_squares += weight * energy * energy
        window.load += weight * load_
        window.drive += weight * drive * error
        window.command += weight * ledger.command
    if ledger.known or ledger.settled:
        row = TRUE if ledger.known else 0
        point.excess += weight * sums[row, SPREAD]
        point.noise += weight * sums[row, MISS]
    point.weight += weight
    point.level += weight * load_ * ledger.reviewed_colour
    return True


def _fold(ledger: Any, windows: Any, means: Any, rows: Any, shapes: Any, weight: float, u: Any) -> None:
    """Move each window's mean towards the weights just tried, and now and then note which of them stray."""
    variance, powers, products = shapes
    size = means.shape[1]
    pad = rows.shape[1] - size
    for row in range(WINDOWS):
        share = weight / windows[row].weight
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
        powers[channel] += _square(u[channel] * 1.0)
    for which in range(len(products)):
        vector = u if which else rows[row, pad:]
        for i in range(products.shape[1]):
            for j in range(products.shape[1]):
                products[which, i, j] += (vector[i] * 1.0 * vector[j].conjugate()).real


def _judge(ledger: Any, usual: Any, sums: Any, probed: Any, floor: float) -> int:
    """Look for a change of the system, against the oldest window as it was at the last review.

    A burst of noise also drives the weights from their mean, but only a change makes them *better* than it.
    """
    error, desired, energy = probed[0], probed[1], probed[2]
    spread, miss = sums[0, SPREAD], sums[0, MISS]
    if (ledger.settled or ledger.clock > 3) and miss > floor * desired and usual.error > 0:
        # Weights also beat their mean while they converge, or come back after a burst. But then the mean does no
        # worse than it did. And speech keeps finding modes that were never learnt, so there only a lot counts.
        level, share = 1 / usual.weight, energy / usual.energy
        worse = (
            2 * miss > usual.miss * min(level, share) if ledger.settled else miss > 6 * usual.miss * max(level, share)
        )
        if ledger.unrest > RESTLESS:
            worse = worse and miss > desired * min(max(0.1, 4 * usual.miss / usual.desired), 0.7)
        strayed = worse and spread > 4 * usual.spread * share
        # The cosine between what the weights' move adds to y, and what their mean leaves of d.
        cosine = (miss - error + spread) / (2 * math.sqrt(spread * miss) + 1e-300) if strayed else 0.0
        chance = 4 * max(usual.spread, usual.miss - usual.error) / usual.error
        gain = 2 * (miss - error) / (miss + error)
        gain = gain if worse else min(gain, 0.0)
        ledger.turning = max(ledger.turning + cosine - 0.5, 0.0)
        ledger.gaining = max(ledger.gaining + gain - 2 * chance / (2 + chance) - 0.01, 0.0)
        if ledger.turning > 3 or ledger.gaining > 12:
            return CHANGE
    else:
        ledger.turning = ledger.gaining = 0.0
    due = ledger.now >= ledger.next_review and ledger.clock >= ledger.review_clock
    return REVIEW if due and ledger.turning < 0.5 and ledger.gaining < 4 else DONE


def _frame(ledger: Any, x: Any, d: Any, end: int, stride: int, inputs: int, vectors: Any, rows: Any) -> bool:
    """Go on with a frame of the noise, d - u·w̄, and return whether it is full.

    e will not do: with coloured signals the weights follow the noise, and so change its spectrum.
    """
    means, _, truth, residual = vectors
    size, width = means.shape[1], rows.shape[1]
    source = 0 if ledger.settled else WINDOWS - 1
    for j in range(size):
        rows[REFERENCE, _at(width - size + j)] = truth[j] if ledger.known else means[source, j]
    samples, data = pointer(x.ctypes.data, x.dtype), pointer(rows.ctypes.data, rows.dtype)
    count, filled = min(stride, FRAME), int(ledger.filled)
    for i in range(0, count, 32):
        n = end - count + i
        if inputs == 1:
            y = load(samples, n, 32) * 0.0
            for j in range(size):
                y = fma(data[(REFERENCE + 1) * width - 1 - j], load(samples, n - j, 32), y)
            store(pointer(residual.ctypes.data, residual.dtype), filled + i, y)
        else:
            for k in range(32):
                residual[filled + i + k] = _output(samples, (n + k + 1) * inputs, data, width)
    for i in range(count):
        left = d[_at(end - count + i)] - residual[_at(filled + i)]
        residual[_at(filled + i)] = left if _square(left) < _HUGE else 0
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
    buffer: Any,
    records: Any,
    vectors: Any,
    shapes: Any,
    scratch: Any,
) -> tuple[int, int, int]:
    """Take in whole strides until one needs Python. Return the index reached, the frames made, and the reason."""
    x, d, e, step, marks = buffer
    ledgers, windows, buckets, history, traits = records
    means, last, truth, residual = vectors
    rows, sums, frames = scratch
    ledger, made, inputs, taps = ledgers[0], 0, marks.shape[1], marks.shape[2]
    trait = traits[0]
    for first in range(start, stop, stride):
        end = first + stride
        ledger.now += 1
        point = history[int(ledger.now - 1) // int(ledger.span)]
        input_power = _power(x, first * inputs, stride * inputs)
        desired, error = _power(d, first, stride), _power(e, first, stride)
        error = error if error < _HUGE else _HUGE
        _note_powers(ledger, buckets, point, stride, input_power, desired, error)
        _note_unrest(ledger, stride, input_power)
        alarm = error > 4 * ledger.usual_error or ledger.turning > 0.5 or ledger.gaining > 2
        ledger.usual_error += (error - ledger.usual_error) / 8

        reason = DONE
        ledger.skipped += 1
        ledger.skipped_input += input_power
        if alarm or ledger.now >= ledger.next_visit:
            # An alarm's visit stands for its own stride alone, or loud strides would count for quiet ones.
            weight, heard = (1.0, input_power) if alarm else (ledger.skipped, max(ledger.skipped_input, 0.0))
            _differences(means, last, truth, rows, sums)
            probed = _probe(x, d, step, end, stride, inputs, taps, rows, sums)
            _keep(marks, mark + (first - start) // stride, last)
            travel = _travel(x, end, stride, inputs, last, rows) if trait.observed else 0.0
            if _enter(ledger, windows, point, trait, (weight, heard, stride, len(last)), sums, probed, travel):
                _fold(ledger, windows, means, rows, shapes, weight, x[(end - taps) * inputs :])
                reason = _judge(ledger, windows[WINDOWS], sums, probed, trait.floor)
            ledger.visited, ledger.skipped = ledger.now, ledger.skipped - weight
            ledger.skipped_input = ledger.skipped_input - heard if alarm else 0.0
            if not alarm:
                ledger.next_visit = ledger.now + min(1 + (ledger.now - ledger.began) // 512, max(256 // stride, 2))

        due = ledger.now >= ledger.next_frame and ledger.now * stride >= taps + FRAME and error < _HUGE
        if due and _frame(ledger, x, d, end, stride, inputs, vectors, rows):
            _cut(x, end - FRAME - taps - BEYOND, inputs, int(ledger.now), residual, frames, made)
            made += 1
            ledger.frames += 1
            least = 1 if (ledger.now - ledger.began) * stride < 16 * FRAME else 2
            # The count at the last review, since frames are added to the windows later, in batches.
            sparseness = min(max(1 + windows[WINDOWS].frames // 32, least), trait.sparsest)
            ledger.next_frame = ledger.now + 1 + (max(FRAME, 2 * len(last)) * sparseness - FRAME) // stride
        if reason != DONE:
            return end, made, reason
    return stop, made, DONE
