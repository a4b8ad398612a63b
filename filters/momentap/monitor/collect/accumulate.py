"""The compiled pass over the sample buffer: powers for every stride, and probes and frames for some."""

import math
from typing import NamedTuple

import numpy as np

from momentap.jit.compile import kernel
from momentap.jit.vectors import conjugate, fma, load, pointer, total
from momentap.monitor.collect import statistics
from momentap.monitor.collect.change import has_changed, is_abrupt, is_suspicious
from momentap.monitor.collect.fit import FitScratch, compare_fit, is_fit_due, update_fit
from momentap.monitor.collect.probe import (
    TRUE,
    Signals,
    fill_rows,
    keep_weights,
    lag_score,
    move_offsets,
    movement,
    try_regressors,
    unsigned,
)
from momentap.monitor.collect.spectra import add_frames, copy_frame, fill_frame
from momentap.monitor.collect.statistics import (
    FRAME,
    HUGE,
    RECENT,
    WINDOWS,
    Point,
    Probe,
    Progress,
    Statistics,
    Traits,
)
from momentap.scalars import squared

#: Why `accumulate` returned: the strides are used up, a window selection is due, or the system changed.
DONE, SELECT, CHANGE = range(3)
_FAST, _SLOW, _CONTRAST = 512, 16384, 32768  # memories in samples: below a syllable, a phrase, and several phrases
_LONGEST_BUCKET = 4096  # samples, so that recent powers cover seconds at most
_BREAKDOWN_GAP = 4  # probes, since only plots need it
_RECENT_MEMORY = 0.25  # time constants: a longer mean blurs a system that turns, and a shorter one is noisy
#: An excess this many times that about the oldest mean is the error of a young one, as after a pause in speech.
_YOUNG_MEAN = 3
_PEAK_DECAY = 1 - 1 / 256  # a stride, so that d's peak outlasts a pause


class Scratch(NamedTuple):
    traits: np.ndarray
    rows: np.ndarray
    deviations: np.ndarray
    probe: np.ndarray
    frames: np.ndarray  # made in this call: (x, noise) pairs
    fft_rows: np.ndarray
    fit: FitScratch


def power(signal: np.ndarray, first: int, count: int) -> float:
    """The mean square of a multiple of 32 samples."""
    data = pointer(signal.ctypes.data, signal.dtype)
    part = load(data, first, 32)
    sum_ = part * conjugate(part)
    for i in range(first + 32, first + count, 32):
        part = load(data, i, 32)
        sum_ = fma(part, conjugate(part), sum_)
    return float(total(sum_).real / count)


def _add_powers(progress: Progress, buckets: np.ndarray, stride: int, input_power: float, desired: float) -> None:
    if progress.now > progress.next_bucket:
        for i in range(len(buckets) - 1, 0, -1):
            buckets[i] = buckets[i - 1]
        fresh = buckets[0]
        fresh.strides = fresh.input = fresh.desired = fresh.error = 0.0
        progress.next_bucket = progress.now + min((progress.now - progress.start) // 32, _LONGEST_BUCKET // stride - 1)
    bucket = buckets[0]
    bucket.strides += 1
    bucket.input += input_power
    bucket.desired += desired
    bucket.error += progress.last_error
    progress.peak_desired = max(desired, progress.peak_desired * _PEAK_DECAY)
    least = 1 / progress.now
    progress.fast_input += (input_power - progress.fast_input) * max(min(stride / _FAST, 1), least)
    progress.slow_input += (input_power - progress.slow_input) * max(stride / _SLOW, least)
    contrast = (progress.fast_input - progress.slow_input) / (progress.fast_input + progress.slow_input + 1e-300)
    progress.nonstationarity += (contrast * contrast - progress.nonstationarity) * max(stride / _CONTRAST, least)


def _add_sums(progress: Progress, windows: np.ndarray, deviations: np.ndarray, probe: Probe, length: float) -> None:
    weight, error = probe.strides, probe.error
    for row in range(WINDOWS):
        window = windows[row]
        welford = weight * window.strides / (window.strides + weight)
        residual = deviations[row].residual if window.strides else error
        window.time_constants += length
        window.strides += weight
        window.strides_squares += weight * weight
        window.spread += welford * deviations[row].spread
        window.spread_squares += (welford * deviations[row].spread) ** 2
        window.distance += welford * deviations[row].distance
        excess = welford * min(deviations[row].excess, _YOUNG_MEAN * deviations[0].excess)
        window.excess += excess
        window.excess_squares += excess * excess
        window.true_excess += weight * deviations[TRUE].excess
        window.live_error += weight * probe.live_error
        window.true_spread += weight * deviations[TRUE].spread
        window.true_distance += weight * deviations[TRUE].distance
        window.true_residual += weight * deviations[TRUE].residual
        window.error += weight * error
        window.error_squares += (weight * error) ** 2
        window.residual += weight * residual
        window.gain_squares += (weight * (residual - error)) ** 2
        window.desired += weight * probe.desired
        window.input += probe.input
        window.energy += weight * probe.energy
        window.normalised_step += weight * probe.normalised_step
        window.gradient_noise += weight * probe.gradient_noise * error
        window.requested_step += weight * progress.requested_step
    progress.span_excess += weight * deviations[0].excess
    progress.span_residual += weight * deviations[0].residual
    progress.span_true_excess += weight * deviations[TRUE].excess
    progress.span_true_residual += weight * deviations[TRUE].residual


def _add_to_history(progress: Progress, point: Point, deviations: np.ndarray, probe: Probe) -> None:
    if progress.known or progress.settled:
        row = TRUE if progress.known else 0
        point.spread += probe.strides * deviations[row].excess
        point.residual += probe.strides * deviations[row].residual
    point.strides += probe.strides
    point.coloured_step += probe.strides * probe.normalised_step * progress.selected_colour


def _add_lag(windows: np.ndarray, deviations: np.ndarray, probe: Probe, length: float) -> float:
    """Return the share by which the RECENT mean moves, for a probe that stands for `length` time constants."""
    rate, decay = -math.expm1(-length / _RECENT_MEMORY), math.exp(-length)
    shown = 2 * (1 - decay) / max(1 - (1 - rate) * decay, 1e-300)
    score = probe.strides * lag_score(deviations[RECENT], probe, rate)
    for row in range(WINDOWS):
        windows[row].lag += score
        windows[row].lag_squares += score * score
        windows[row].lag_share += probe.strides * shown
    return rate


def _add_to_breakdown(progress: Progress, stats: Statistics, scratch: Scratch, u: np.ndarray) -> None:
    variance, powers, products, rows = stats.variance, stats.powers, stats.products, scratch.rows
    size, pad = len(variance), rows.shape[1] - len(variance)
    progress.breakdown_probes += 1
    row = TRUE if progress.known else 0
    progress.breakdown_distance += scratch.deviations[row].distance
    scale = 1 / (progress.breakdown_distance + 1e-300)
    keep = 1 - scratch.deviations[row].distance * scale
    for j in range(size):
        variance[j] = keep * variance[j] + min(scale * squared(rows[row, unsigned(pad + j)]), 1.0)
    for channel in range(len(powers)):
        powers[channel] += squared(u[channel])
    for which in range(len(products)):
        vector = u if which else rows[row, pad:]
        for i in range(products.shape[1]):
            for j in range(products.shape[1]):
                products[which, i, j] += (vector[i] * 1.0 * vector[j].conjugate()).real


def _is_usable(progress: Progress, probe: Probe, deviations: np.ndarray, step: float, moved: float) -> bool:
    """Whether the filter is adapting and not diverging, and w is from after the start."""
    check = probe.error + probe.live_error + probe.energy + moved
    for row in range(TRUE + 1):
        check += deviations[row].spread + deviations[row].excess + deviations[row].distance * 1e-100
    active = probe.energy > 0 and probe.desired + probe.error > 0 and (step > 0 or moved > 0)
    return active and check < HUGE and progress.last_probe > progress.start


def _probe_gap(progress: Progress, age: float, stride: int) -> float:
    """In strides."""
    if age * stride < statistics.MATURE:
        return min(1 + age // 512, max(statistics.PROBE_GAP // stride, 2))
    return max(statistics.PROBE_GAP * (4 if progress.nonstationarity < statistics.STEADY else 2) // stride, 2)


def _advance(progress: Progress, traits: Traits, probe: Probe, moved: float, stride: int, size: int) -> float:
    """Count the samples that a probe stands for, and return them in time constants."""
    probe.normalised_step *= traits.momentum_gain
    probe.gradient_noise *= traits.momentum_gain**2
    rate = traits.rate_per_normalised_step * probe.normalised_step + traits.rate_per_step * progress.step
    if traits.rate_observed:
        # Whatever the rule, each of its modes wanders by its rate squared times the error, every sample.
        ratio = moved / (((progress.now - progress.last_probe) * stride / size + 1) * probe.error)
        probe.normalised_step = math.sqrt(ratio) if ratio < 1 else 1.0
        rate = probe.normalised_step / size
    length = probe.strides * stride * min(rate, traits.fastest_rate)
    progress.time_constants += length
    progress.exposure += length
    progress.input_energy += probe.input * stride
    progress.adapted += probe.strides * stride
    return length


@kernel
def accumulate(stats: Statistics, signals: Signals, scratch: Scratch, end: int, stop: int, row: int) -> tuple[int, int]:
    """Take in the strides after `end`, whose snapshots begin at `row`. Return the new end, and why it stopped."""
    # Frequent helpers get single arrays: passing a tuple counts a reference to each array in it.
    progress, traits, probe = stats.progress[0], scratch.traits[0], scratch.probe[0]
    windows, last, rows, deviations = stats.windows, stats.last, scratch.rows, scratch.deviations
    stride, inputs, baseline = signals.stride, signals.inputs, windows[statistics.BASELINE]
    start, reason, made, taps = end, DONE, 0, len(last) // inputs
    may_fit = len(stats.fit_powers) > 0 and traits.fits != 0
    while end < stop and reason == DONE:
        first, end = end, end + stride
        progress.now += 1
        age, point = progress.now - progress.start, stats.history[int(progress.now - 1) // int(progress.point_strides)]
        input_power = power(signals.x, first * inputs, stride * inputs)
        desired, error = power(signals.d, first, stride), power(signals.e, first, stride)
        progress.last_error = error = error if error < HUGE else HUGE
        input_power, desired = input_power if input_power < HUGE else HUGE, desired if desired < HUGE else HUGE
        point.desired += desired
        point.error += error
        _add_powers(progress, stats.buckets, stride, input_power, desired)
        alarm = error > 4 * progress.mean_error or is_suspicious(progress)
        progress.mean_error += (error - progress.mean_error) / 8
        if not alarm:
            progress.usual_error += (error - progress.usual_error) * max(stride / _LONGEST_BUCKET, 4 / (age + 3))

        progress.pending_strides += 1
        progress.pending_input += input_power
        if alarm or progress.now >= progress.next_probe:
            # An alarm's probe stands for its own stride alone, or loud strides would count for quiet ones.
            probe.strides = 1.0 if alarm else progress.pending_strides
            probe.input = input_power if alarm else max(progress.pending_input, 0.0)
            fill_rows(last, stats.offsets, stats.truth, rows, deviations, progress.known + progress.fitting > 0)
            step = try_regressors(signals, end, rows, deviations, probe)
            keep_weights(signals.snapshots, row + (first - start) // stride, last)
            moved = movement(signals, end, last, rows) if traits.rate_observed else 0.0
            usable, recent_share = _is_usable(progress, probe, deviations, step, moved), 1.0
            if usable:
                progress.last_adapted, progress.step = progress.now, step
                length = _advance(progress, traits, probe, moved, stride, len(last))
                _add_sums(progress, windows, deviations, probe, length)
                _add_to_history(progress, point, deviations, probe)
                recent_share = _add_lag(windows, deviations, probe, length)
                compare_fit(progress, deviations[TRUE].residual, probe.error)
                progress.probes += 1
                if int(progress.probes) % _BREAKDOWN_GAP == 0:
                    _add_to_breakdown(progress, stats, scratch, signals.x[(end - taps) * inputs :])
                if has_changed(progress, baseline, deviations[0], probe, traits.rounding):
                    reason = CHANGE if is_abrupt(progress) else DONE
                elif progress.now >= progress.next_selection and progress.time_constants >= progress.selection_due:
                    reason = SELECT if progress.direction_cusum < 0.5 and progress.gain_cusum < 4 else DONE
            for mean in range(RECENT + 1):
                share = recent_share if mean == RECENT else probe.strides / windows[mean].strides if usable else 0.0
                move_offsets(stats.offsets, mean, rows, last, share)
            progress.last_probe, progress.pending_strides = progress.now, progress.pending_strides - probe.strides
            progress.pending_input = progress.pending_input - probe.input if alarm else 0.0
            if not alarm:
                progress.next_probe = progress.now + _probe_gap(progress, age, stride)

        if (
            may_fit
            and progress.now >= progress.next_fit
            and is_fit_due(progress, last, stats.truth, stats.fit_powers, stride)
        ):
            update_fit(stats, signals, end, rows, scratch.fit)
        due = progress.now >= progress.next_frame and progress.now * stride >= taps + FRAME and error < HUGE
        if due and fill_frame(progress, stats, signals, end, rows):
            origin = end - FRAME - taps - statistics.TAIL
            copy_frame(signals.x, origin, inputs, int(progress.now), stats.noise_frame, scratch.frames[made])
            made += 1
            # The count at the last selection, since frames are added to the windows in batches.
            spacing = min(max(1 + baseline.frames // 32, 1 if age * stride < 16 * FRAME else 2), traits.frame_spacing)
            progress.next_frame = progress.now + 1 + (max(FRAME, 2 * len(last)) * spacing - FRAME) // stride
    add_frames(stats, scratch.frames[:made], scratch.fft_rows, traits.is_real != 0)
    return end, reason
