"""The engine of the frequency-domain Kalman filter.

A Kalman filter must be told how large the weights may be and how fast they move. This one reads both from the
signals, by ratios alone, so the level of neither matters:

- The coupling, the power of d over that of x while x is loud, bounds the response in each band. It sets the
  first variances, which fall along the response as a room's do, and their ceiling.
- The variances grow where the weights are moving. They grow everywhere while the error is correlated with the
  output of that movement, which means that the weights lag, and shrink while the correlation is negative.
- While x is far below its usual level, the coupling is held, and the correlation changes no variance.

It learns from pre-emphasised signals, so that an offset or the low harmonics of speech do not leak into other bins.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.frequency.bands import Band, BandState, Workspace, band, bin_product, dot, fit_output
from momentap.engine.frequency.overlap_save import (
    WIDE,
    OverlapSaveEngine,
    Plan,
    clear_weights,
    emphasise,
    emphasised_spectrum,
    error_spectrum,
    learn,
    zero,
)
from momentap.engine.gate import gate_block
from momentap.engine.memory import Directory, Layout, carve
from momentap.errors import InputError
from momentap.jit.compile import routine
from momentap.jit.vectors import Pointer, ahead, fma, load, pointer, store, total
from momentap.rules.base import Rule
from momentap.rules.blocks import BlockRule
from momentap.sizes import Sizes
from momentap.state import Record, State, largest

_INDEX, _DOUBLE, _BYTE = np.dtype(np.int64), np.dtype(np.float64), np.dtype(np.uint8)

# Rates are per block.
_DECAY = 4.0  # the prior falls by this many factors of e along the response
_AVERAGING = 0.04  # the rate of the weights' running average
_NOISE_RATE = 0.25  # of Ψ: quick, so that learning slows as soon as double talk starts
_NOISE_WEIGHT = 0.5  # the rest of the error's power is taken to be echo, which the variances account for
_LEAKAGE = 0.3  # the share of its band's mean Φ that a bin adds to its own
_CERTAINTY = 0.6  # blocks overlap and speech repeats itself, so a block tells less than the model says
_COUPLING_RATE = 0.004  # slow, so that the coupling averages seconds of speech
_POOLING = 0.1  # the weight of the whole spectrum in a band's coupling
_GRANT, _WANDER, _CEILING = 0.5, 2e-5, 4.0  # the first variance, its growth and its limit, over the coupling
_MOTION = 0.08  # process noise, over the squared distance of a weight from its average
_GROWTH, _BAND_GROWTH = 0.3, 0.1  # of the variances, for each unit of the mean correlation and of the band's own
_QUIET = 0.003  # below this share of its peak power, x is inactive
_EVIDENT = 0.25  # a running correlation that chance does not reach
_FORGETTING, _QUICK_FORGETTING = 0.001, 0.05  # the rates at which `explained` fades: as a rule, and once it is evident
_QUICK_FADE = 0.8  # what is then left of a stale peak of x after each block
_CORRELATION_RATE, _POWER_RATE = 0.1, 0.03  # of the running statistics
_HARM = 2  # weights whose error has this many times the power of d are halved
_LEAP = 1e4  # a power this many times the usual one is a click, or a change of units
_ASTRAY = 1e7  # weights whose error has this many times the power of d are not worth keeping
_STALE = 1e-4  # a peak of x that explained nothing fades, until x is above this share of it
_USEFUL = 0.1  # the least `explained` that counts as something
_FAINT = 1e-3  # below this share of its peak power, x teaches in proportion; in a pause the weights would fit noise
_GAP, _CUT_GAP = 8, 2  # zeros in a row that are a gap in d: inside a block, and at either end of one
_EMPHASIS_CORNER = 12  # radians a block, or about four bins: below it the pre-emphasis is flat
_BANDS, _WARPING = 0.7, 0.6  # bands for each √block, evenly spaced in frequency to this power: wider as it rises


class Statistics(Record):
    x_peak: float  # the peak power of x, which falls only while x is active
    dd: float  # running powers of d, and of the error before the bands' gains
    ee: float
    explained: float  # the largest share of d that was recently removed
    correlation: float  # the running mean of the bands' error correlations
    slow_correlation: float  # likewise, of e with the slow component: near 1 if the weights are right but too small
    click: int  # whether the last block of d was left out as a click


class KalmanEngine(OverlapSaveEngine):
    """Holds a variance for each bin of each part, and the running average of the weights' spectra."""

    per_bin = ("variance", "average", "noise")

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        assert isinstance(rule, BlockRule)
        super().__init__(buffer, rule, sizes, emphasis=1 - _EMPHASIS_CORNER / rule.block_length(sizes))
        band_of = (round(_BANDS * self.block**0.5) * (np.abs(self.frequencies) / np.pi) ** _WARPING).astype(_INDEX)
        parts, count = (sizes.inputs, self.partitions), int(band_of.max()) + 1
        shapes = {"variance": (*parts, self.bins), "average": (*parts, 2, self.bins), "noise": (self.bins,)}
        records = {"statistics": Layout(1, Statistics.dtype), "bands": Layout(count, Band.dtype)}
        memory, learnt = carve({name: Layout(shape, self.real) for name, shape in shapes.items()} | records)
        self.state |= learnt | {"bands": np.ndarray(count, BandState.dtype, learnt["bands"], 0, Band.dtype.itemsize)}
        prior = np.tile(np.exp(-_DECAY * np.arange(self.partitions) / self.partitions), sizes.inputs)
        work = Directory(Workspace, learnt=memory, learnt_bytes=len(memory), **learnt)
        work.enter(band_count=count, band_of=band_of, prior=prior / prior.sum(), energies=np.zeros(self.parts))
        work.enter(**self.blocks(slow=2, fast=2, error=2, change=2, innovation=1, x_power=1, gain=1))
        work.enter(**self.blocks(growth=1, process_noise=1, ceiling=1))
        self.plan.enter(update=_update(self.real), workspace=work)
        # Snapshots hold the real and imaginary parts of the spectrum itself, and never those of its conjugate.
        self._signs = np.array([np.ones(self.bins), 1 - 2 * self.conjugated], self.real)

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.state["average"].ravel()[:] = self._work["weight_spectra"]

    def stored(self) -> State:
        stored = super().stored()
        stored["average"] *= self._signs[:, self._rising]
        return stored

    def restore(self, stored: State) -> None:
        super().restore(stored)
        state, stats, bands = self.state, self.state["statistics"], self.state["bands"]
        state["average"] *= self._signs
        powers = [bands[name] for name in bands.dtype.names or () if not name.endswith("_gain")]
        powers += [state["variance"], state["noise"], stats["x_peak"], stats["dd"], stats["ee"], 1 - stats["explained"]]
        if min(power.min() for power in powers) < 0 or largest(bands, stats) > 1e280:
            raise InputError("the snapshot's Kalman filter is invalid")

    def shift(self, samples: int) -> None:
        if not samples:
            self.loaded()
        else:
            super().shift(samples)
        if moved := round(samples / self.block):
            variance = self.state["variance"]
            variance[:] = variance.take(np.arange(self.partitions) + moved, axis=1, mode="clip")
            self.state["bands"]["granted"] = 0


@cache
def _update(real: np.dtype) -> Any:
    limit, tiny = float(np.finfo(real).max) ** 0.8, float(np.finfo(real).tiny) ** 0.85

    def update_kalman(address: int, work_address: int, held: int, _: int) -> int:
        if held:
            return 0
        plan, work = pointer(address, Plan), pointer(work_address, Workspace)
        stats, y = pointer(work.statistics, Statistics), pointer(plan.y, real)
        d, e = pointer(plan.d, real), pointer(plan.e, real)
        _skip_gaps(d, y, e, plan.block * (plan.bins == plan.block))
        dd, ee = dot(d, d, plan.bins), dot(e, e, plan.bins)
        sane = ee < limit and not ee > _ASTRAY * dd > tiny
        if sane:
            correlation = fit_output(plan, work, real, 1 - stats.explained, tiny)
            gate_block(d, y, plan.bins, 0.0)
            xx = _measure_powers(plan, work, real)
            # Digital silence on either side, as from a muted microphone, says nothing of the path.
            stats.click = not stats.click and dd > _LEAP * stats.dd > 0
            if xx > tiny and dd > tiny and not stats.click:
                activity = _accumulate(work, stats, dd, ee, xx, correlation)
                rate = min(xx / (_FAINT * stats.x_peak), 1.0)
                _set_gains(plan, work, real, activity, rate, correlation, limit, tiny)
                harmful = stats.ee > _HARM * stats.dd and ee > _HARM * dd
                if harmful:
                    stats.ee *= 0.5
                pointer(plan.step, _DOUBLE)[0] = _equivalent_step(plan, work, real)
                sane = _adapt(plan, work, real, 0.5 if harmful else 1.0) < limit
        if not sane:  # Start over after numbers too large for the type, or weights far too large for d.
            clear_weights(plan, real)
            zero(pointer(work.learnt, _BYTE), work.learnt_bytes)
            zero(y, plan.bins)
        return 0

    return routine(update_kalman, reorder=True)


def _skip_gaps(d: Pointer, y: Pointer, e: Pointer, count: int) -> None:
    """Silence y and e in each run of zeros in d, which is a lost packet and says nothing of the path."""
    start = 0
    for stop in range(count + 1):
        if stop == count or d[stop] != 0:
            if stop - start >= (_CUT_GAP if start == 0 or stop == count else _GAP):
                for n in range(start, stop):
                    y[n] = e[n] = 0
            start = stop + 1


def _measure_powers(plan: Plan, work: Workspace, real: np.dtype) -> float:
    """Find each bin's Φ, and the powers of x, d and the weights. Return that of x, weighted by the prior."""
    bins, energies, band_of = plan.bins, pointer(work.energies, _DOUBLE), pointer(work.band_of, _INDEX)
    innovation, x_power, noise = pointer(work.innovation, real), pointer(work.x_power, real), pointer(work.noise, real)
    desired, error, block = pointer(work.slow, real), pointer(work.error, real), pointer(work.change, real)
    emphasise(plan, real, pointer(plan.d, real), block)
    error_spectrum(plan, real, block, desired)
    emphasise(plan, real, pointer(plan.e, real), block)
    error_spectrum(plan, real, block, error)
    for k in range(bins):
        noise[k] += real.type(_NOISE_RATE) * (bin_product(error, error, k, bins) - noise[k])
    for k in range(bins):
        innovation[k], x_power[k] = real.type(_NOISE_WEIGHT) * noise[k], 0
    for part in range(plan.parts):
        x, variance = emphasised_spectrum(plan, real, part), ahead(pointer(work.variance, real), part * bins)
        prior = real.type(pointer(work.prior, _DOUBLE)[part])
        for k in range(0, bins, WIDE):
            power = _power(load(x, k, WIDE), load(x, bins + k, WIDE)) * real.type(0.5)
            store(innovation, k, fma(power, load(variance, k, WIDE), load(innovation, k, WIDE)))
            store(x_power, k, fma(power, prior, load(x_power, k, WIDE)))
        w = ahead(pointer(plan.w, real), part * bins)
        energies[part] = dot(w, w, bins)
    xx = 0.0
    for k in range(bins):
        b = band(work, band_of[k])
        b.dd += bin_product(desired, desired, k, bins)
        b.xx += x_power[k]
        b.innovation += innovation[k]
        xx += x_power[k]
    return xx


def _power(a: Any, b: Any) -> Any:
    return fma(a, a, b * b)


def _accumulate(work: Workspace, stats: Statistics, dd: float, ee: float, xx: float, correlation: float) -> float:
    """Bring the running statistics up to date, and return how active x is, from 0 to 1."""
    stats.correlation += _CORRELATION_RATE * (correlation - stats.correlation)
    # A lasting correlation shows that x matters, however loud it once was.
    evident = stats.correlation > _EVIDENT
    quiet = xx < _QUIET * stats.x_peak and (evident or stats.slow_correlation > _EVIDENT)
    fade = _QUICK_FADE if quiet or (xx < _STALE * stats.x_peak and stats.explained < _USEFUL) else 1.0
    if xx > stats.x_peak:
        stats.explained *= xx < _LEAP * stats.x_peak
        fade, stats.x_peak = stats.x_peak / xx, xx
    else:
        stats.x_peak *= fade
        fade *= fade  # The coupling from that time must be gone by when the peak is.
    weight, activity = xx / stats.x_peak, xx / (xx + _QUIET * stats.x_peak)
    stats.x_peak *= 1 - _COUPLING_RATE * activity
    slow_correlation = 0.0
    for index in range(work.band_count):
        b = band(work, index)
        slow_correlation += b.es / (math.sqrt(b.ee * b.ss) + 1e-300) / work.band_count
        b.d_power = fade * (1 - _COUPLING_RATE * activity) * b.d_power + weight * b.dd
        b.x_power = fade * (1 - _COUPLING_RATE * activity) * b.x_power + weight * b.xx
    stats.slow_correlation += _CORRELATION_RATE * (slow_correlation - stats.slow_correlation)
    stats.dd += _POWER_RATE * (dd - stats.dd)
    stats.ee += _POWER_RATE * (ee - stats.ee)
    forgetting = _QUICK_FORGETTING if evident or quiet else _FORGETTING * activity
    stats.explained = min(max(stats.explained * (1 - forgetting), 1 - stats.ee / stats.dd), 1.0)
    return activity


def _set_gains(
    plan: Plan,
    work: Workspace,
    real: np.dtype,
    activity: float,
    rate: float,
    correlation: float,
    limit: float,
    tiny: float,
) -> None:
    """Work out 1/Φ for each bin, and how its variances change."""
    unexplained = 1 - pointer(work.statistics, Statistics).explained
    bins, band_of, d_power, x_power = plan.bins, pointer(work.band_of, _INDEX), 0.0, 0.0
    for index in range(work.band_count):
        d_power += _POOLING / bins * band(work, index).d_power
        x_power += _POOLING / bins * band(work, index).x_power
    for index in range(work.band_count):
        b = band(work, index)
        b.coupling = min((b.d_power + b.size * d_power) / (b.x_power + b.size * x_power + tiny), limit)
        b.process_noise = _GRANT * unexplained * max(b.coupling - b.granted, 0.0) + _WANDER * activity * b.coupling
        b.granted = min(max(b.granted, b.coupling), _CEILING * b.coupling)
        b.growth = max(1 + activity * (_GROWTH * correlation + _BAND_GROWTH * b.correlation), 1.1 * _CERTAINTY)
        b.innovation = _LEAKAGE * b.innovation / b.size + tiny
    innovation, gain = pointer(work.innovation, real), pointer(work.gain, real)
    growth, added, ceiling = pointer(work.growth, real), pointer(work.process_noise, real), pointer(work.ceiling, real)
    for k in range(bins):
        b = band(work, band_of[k])
        gain[k], growth[k], added[k], ceiling[k] = b.innovation, b.growth, b.process_noise, _CEILING * b.coupling
    for k in range(bins):
        gain[k] = real.type(rate) / (gain[k] + innovation[k])


def _equivalent_step(plan: Plan, work: Workspace, real: np.dtype) -> float:
    """For the monitor: the step with which LMS would correct as much of the error."""
    bins, gain, spectra = plan.bins, pointer(work.gain, real), pointer(plan.input_spectra, real)
    innovation, noise = pointer(work.innovation, real), pointer(work.noise, real)
    corrected = dot(gain, innovation, bins) - _NOISE_WEIGHT * dot(gain, noise, bins)
    return 2 * (corrected if corrected > 1e-9 else 1e-9) / (dot(spectra, spectra, 2 * plan.parts * bins) + 1e-200)


def _adapt(plan: Plan, work: Workspace, real: np.dtype, keep: float) -> float:
    """Update the weights, their average and their variances. Return a sum that is finite if they all are."""
    bins, energies, check = plan.bins, pointer(work.energies, _DOUBLE), 0.0
    error, change, gain = pointer(work.error, real), pointer(work.change, real), pointer(work.gain, real)
    growth, added, ceiling = pointer(work.growth, real), pointer(work.process_noise, real), pointer(work.ceiling, real)
    energy = 1e-300
    for part in range(plan.parts):
        energy += energies[part]
    for part in range(plan.parts):
        x, variance = emphasised_spectrum(plan, real, part), ahead(pointer(work.variance, real), part * bins)
        prior = real.type(pointer(work.prior, _DOUBLE)[part])
        for k in range(0, bins, WIDE):
            a, b, c, d = load(x, k, WIDE), load(x, bins + k, WIDE), load(error, k, WIDE), load(error, bins + k, WIDE)
            p = load(variance, k, WIDE)
            step = p * load(gain, k, WIDE)
            store(change, k, step * fma(a, c, b * d))
            store(change, bins + k, step * (a * d - b * c))
            store(variance, k, p * (load(growth, k, WIDE) - step * _power(a, b) * real.type(_CERTAINTY / 2)))
        learn(plan, real, part, change, keep)

        w = ahead(pointer(plan.weight_spectra, real), part * 2 * bins)
        average, sums = ahead(pointer(work.average, real), part * 2 * bins), load(pointer(plan.silence, real), 0, WIDE)
        for k in range(0, bins, WIDE):
            a, b = load(average, k, WIDE), load(average, bins + k, WIDE)
            c, d = load(w, k, WIDE) - a, load(w, bins + k, WIDE) - b
            store(average, k, fma(c, real.type(_AVERAGING), a))
            store(average, bins + k, fma(d, real.type(_AVERAGING), b))
            p = fma(_power(c, d), real.type(_MOTION), fma(load(added, k, WIDE), prior, load(variance, k, WIDE)))
            store(variance, k, p)
            sums = sums + p
        check += total(sums)
        # Where the response has turned out to be large, it may also change much.
        share = real.type(prior + energies[part] / energy)
        for k in range(bins):
            variance[k] = min(variance[k], share * ceiling[k])
    return check
