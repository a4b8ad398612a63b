"""The engine of the frequency-domain Kalman filter.

A Kalman filter must be told how large the weights may be and how fast they move. This one reads both from the
signals, by ratios alone, so the level of neither matters:

- The coupling, the power of d over that of x while x is loud, bounds the response in each band. It sets the
  first variances, which fall along the response as a room's do, and their ceiling.
- The variances grow where the weights are moving, and all over while the error leans the way that they have
  been moving, which means that they lag. They shrink while it leans the other way.
- While x is far below its usual level, all this stands still.

It learns from emphasised signals, so that an offset or the low harmonics of speech do not leak into other bins.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.frequency import bands
from momentap.engine.frequency.bands import BAND, band, bin_product, dot, fit_output
from momentap.engine.frequency.overlap_save import (
    PLAN,
    WIDE,
    PartitionedEngine,
    clear_weights,
    emphasise,
    emphasised_spectrum,
    error_spectrum,
    learn,
)
from momentap.engine.gate import gate_block
from momentap.errors import InputError
from momentap.jit.compile import routine
from momentap.jit.vectors import ahead, aligned, fma, load, pointer, store, total
from momentap.rules.base import Rule
from momentap.rules.blocks import BlockRule
from momentap.sizes import Sizes
from momentap.state import State

_VARIABLES = (
    "loud",  # the peak power of x, which falls only while x is active
    "dd",  # running powers of d and of the plain weights' error
    "ee",
    "proof",  # the best recent reduction, as the share of d that was removed
    "lean",  # the running mean of the bands' leans
)
_NOTES = np.dtype([(name, np.float64) for name in _VARIABLES])
_KEPT = ("variance", "average", "noise", "notes")
_TABLES = ("bands", "count", "band_of", "prior", "shares")  # the last two: each part's expected and actual energy
_SPECTRA = ("steady", "recent", "error", "change")
_ROWS = ("expected", "x_power", "gain", "growth", "fresh", "ceiling")
_OWN = np.dtype([(name, np.int64) for name in (*_KEPT, *_TABLES, *_SPECTRA, *_ROWS)])
_INDEX, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)

# Rates are per block.
_DECAY = 4.0  # the prior falls by this many factors of e along the response
_AVERAGING = 0.04  # the rate of the weights' running average
_NOISE_RATE = 0.25
_NOISE_WEIGHT = 0.5  # the rest of the error's power is taken to be echo, which the variances account for
_LEAKAGE = 0.3  # the share of its band's mean Φ that a bin adds to its own
_CERTAINTY = 0.6  # blocks overlap and speech repeats itself, so a block tells less than the model says
_COUPLING_RATE = 0.004
_POOLING = 0.1  # the weight of the whole spectrum in a band's coupling
_GRANT, _WANDER, _CEILING = 0.5, 2e-5, 4.0  # the first variance, its growth and its limit, over the coupling
_MOTION = 0.08  # process noise, over the squared distance of a weight from its average
_GROWTH, _BAND_GROWTH = 0.3, 0.1  # of the variances, for each unit of the mean lean and of the band's own
_QUIET = 0.003  # below this share of its peak power, x is inactive
_EVIDENT = 0.25  # a running lean that chance does not reach
_DOUBT = 0.001  # the rate at which `proof` fades


class KalmanEngine(PartitionedEngine):
    """Holds a variance for each bin of each part, and the running average of the weights' spectra."""

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        assert isinstance(rule, BlockRule)
        block = rule.block_length(sizes)
        super().__init__(buffer, rule, sizes, emphasis=1 - 12 / block)
        bins, parts, real = self.bins, self.parts, self.real
        band_of = bands.band_of_bins(block, bins)
        numbers = np.zeros((band_of.max() + 1, bands.BAND_BYTES // 8))
        self._bands = numbers.view(BAND)[:, 0]
        self._bands["size"] = np.bincount(band_of)
        prior = np.tile(np.exp(-_DECAY * np.arange(self.partitions) / self.partitions), sizes.inputs)
        kept = {
            "variance": aligned((parts, bins), real),
            "average": aligned((parts, 2 * bins), real),
            "noise": aligned(bins, real),
            "notes": np.zeros(len(_VARIABLES)),
        }
        self.state |= kept | {"bands": numbers[:, : len(bands.VARIABLES)]}
        work = {name: aligned(2 * bins, real) for name in _SPECTRA + _ROWS}
        facts = {"bands": numbers, "count": len(numbers), "band_of": band_of, "shares": np.zeros(parts)}
        self.connect(_update(real), _OWN, prior=prior / prior.sum(), **kept, **work, **facts)

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.state["average"][:] = self.weight_spectra

    def restore(self, stored: State) -> None:
        super().restore(stored)
        state, notes = self.state, self.state["notes"].view(_NOTES)[0]
        powers = [self._bands[name] for name in bands.VARIABLES if name not in ("level", "news")]
        powers += [state["variance"], state["noise"], notes["loud"], notes["dd"], notes["ee"], 1 - notes["proof"]]
        if min(power.min() for power in powers) < 0 or max(np.abs(state[n]).max() for n in ("bands", "notes")) > 1e280:
            raise InputError("the snapshot's Kalman filter is invalid")

    def shift(self, samples: int) -> None:
        if not samples:
            self.loaded()
            return
        super().shift(samples)
        if moved := round(samples / self.block):
            variance = self.state["variance"].reshape(-1, self.partitions, self.bins)
            variance[:] = variance.take(np.arange(self.partitions) + moved, axis=1, mode="clip")
            self._bands["granted"] = 0


@cache
def _update(real: np.dtype) -> Any:
    limit, tiny = float(np.finfo(real).max) ** 0.8, float(np.finfo(real).tiny) ** 0.85

    def update_kalman(address: int, own_address: int, held: int, _: int) -> int:
        if held:
            return 0
        plan, own = pointer(address, PLAN), pointer(own_address, _OWN)
        notes, y = pointer(own.notes, _NOTES), pointer(plan.y, real)
        d, e = pointer(plan.d, real), pointer(plan.e, real)
        dd, ee = dot(d, d, plan.bins), dot(e, e, plan.bins)
        sane = ee < limit
        if sane:
            lean = fit_output(plan, own, real, 1 - notes.proof, tiny)
            gate_block(d, y, plan.bins, 0.0)
            xx = _survey(plan, own, real)
            # Digital silence on either side, as from a muted microphone, says nothing of the path.
            if xx > tiny and dd > tiny:
                activity = _judge(own, notes, dd, ee, xx, lean)
                _set_gains(plan, own, real, notes, activity, lean, limit, tiny)
                # Weights that do clearly worse than none are halved.
                harmful = notes.ee > 2 * notes.dd and ee > 2 * dd
                if harmful:
                    notes.ee *= 0.5
                pointer(plan.step, _DOUBLE)[0] = _like_step(plan, own, real)
                sane = _adapt(plan, own, real, 0.5 if harmful else 1.0) < limit
        if not sane:
            _start_over(plan, own, real)
            for n in range(plan.bins):
                y[n] = 0
        return 0

    return routine(update_kalman, reorder=True)


def _survey(plan: Any, own: Any, real: Any) -> float:
    """Find each bin's Φ, and the powers of x, d and the weights. Return that of x, weighted by the prior."""
    bins, shares, band_of = plan.bins, pointer(own.shares, _DOUBLE), pointer(own.band_of, _INDEX)
    expected, x_power, noise = pointer(own.expected, real), pointer(own.x_power, real), pointer(own.noise, real)
    desired, error, block = pointer(own.steady, real), pointer(own.error, real), pointer(own.change, real)
    emphasise(plan, real, pointer(plan.d, real), block)
    error_spectrum(plan, real, block, desired)
    emphasise(plan, real, pointer(plan.e, real), block)
    error_spectrum(plan, real, block, error)
    for k in range(bins):
        noise[k] += real.type(_NOISE_RATE) * (bin_product(error, error, k, bins) - noise[k])
    for k in range(bins):
        expected[k], x_power[k] = real.type(_NOISE_WEIGHT) * noise[k], 0
    for part in range(plan.parts):
        x, variance = emphasised_spectrum(plan, real, part), ahead(pointer(own.variance, real), part * bins)
        prior = real.type(pointer(own.prior, _DOUBLE)[part])
        for k in range(0, bins, WIDE):
            power = _power(load(x, k, WIDE), load(x, bins + k, WIDE)) * real.type(0.5)
            store(expected, k, fma(power, load(variance, k, WIDE), load(expected, k, WIDE)))
            store(x_power, k, fma(power, prior, load(x_power, k, WIDE)))
        w = ahead(pointer(plan.w, real), part * bins)
        shares[part] = dot(w, w, bins)
    xx = 0.0
    for k in range(bins):
        b = band(own.bands, band_of[k])
        b.dd += bin_product(desired, desired, k, bins)
        b.xx += x_power[k]
        b.expected += expected[k]
        xx += x_power[k]
    return xx


def _power(a: Any, b: Any) -> Any:
    return fma(a, a, b * b)


def _judge(own: Any, notes: Any, dd: float, ee: float, xx: float, lean: float) -> float:
    """Bring the running figures up to date, and return how active x is, from 0 to 1."""
    notes.lean += 0.1 * (lean - notes.lean)
    # A lasting lean shows that x matters, however loud it once was.
    evident = notes.lean > _EVIDENT
    fade = 0.8 if evident and xx < _QUIET * notes.loud else 1.0
    if xx > notes.loud:
        fade, notes.loud = notes.loud / xx, xx
    else:
        notes.loud *= fade
    weight, activity = xx / notes.loud, xx / (xx + _QUIET * notes.loud)
    notes.loud *= 1 - _COUPLING_RATE * activity
    for index in range(own.count):
        b = band(own.bands, index)
        b.d_power = fade * (1 - _COUPLING_RATE * activity) * b.d_power + weight * b.dd
        b.x_power = fade * (1 - _COUPLING_RATE * activity) * b.x_power + weight * b.xx
    notes.dd += 0.03 * (dd - notes.dd)
    notes.ee += 0.03 * (ee - notes.ee)
    doubt = 0.05 if evident else _DOUBT * activity
    notes.proof = min(max(notes.proof * (1 - doubt), 1 - notes.ee / notes.dd), 1.0)
    return activity  # type: ignore[no-any-return]


def _set_gains(
    plan: Any, own: Any, real: Any, notes: Any, activity: float, lean: float, limit: float, tiny: float
) -> None:
    """Work out 1/Φ for each bin, and how its variances change."""
    bins, band_of, d_power, x_power = plan.bins, pointer(own.band_of, _INDEX), 0.0, 0.0
    for index in range(own.count):
        d_power += _POOLING / bins * band(own.bands, index).d_power
        x_power += _POOLING / bins * band(own.bands, index).x_power
    for index in range(own.count):
        b = band(own.bands, index)
        b.coupling = min((b.d_power + b.size * d_power) / (b.x_power + b.size * x_power + tiny), limit)
        b.fresh = _GRANT * (1 - notes.proof) * max(b.coupling - b.granted, 0.0) + _WANDER * activity * b.coupling
        b.granted = min(max(b.granted, b.coupling), _CEILING * b.coupling)
        b.growth = max(1 + activity * (_GROWTH * lean + _BAND_GROWTH * b.lean), 1.1 * _CERTAINTY)
        b.expected = _LEAKAGE * b.expected / b.size + tiny
    expected, gain = pointer(own.expected, real), pointer(own.gain, real)
    growth, fresh, ceiling = pointer(own.growth, real), pointer(own.fresh, real), pointer(own.ceiling, real)
    for k in range(bins):
        b = band(own.bands, band_of[k])
        gain[k], growth[k], fresh[k], ceiling[k] = b.expected, b.growth, b.fresh, _CEILING * b.coupling
    for k in range(bins):
        gain[k] = real.type(1) / (gain[k] + expected[k])


def _like_step(plan: Any, own: Any, real: Any) -> float:
    """For the monitor: the step with which LMS would correct as much of the error."""
    bins, gain, history = plan.bins, pointer(own.gain, real), pointer(plan.input_spectra, real)
    corrected = dot(gain, pointer(own.expected, real), bins) - _NOISE_WEIGHT * dot(gain, pointer(own.noise, real), bins)
    return 2 * (corrected if corrected > 1e-9 else 1e-9) / (dot(history, history, 2 * plan.parts * bins) + 1e-200)


def _adapt(plan: Any, own: Any, real: Any, keep: float) -> float:
    """Update the weights, their average and their variances. Return a sum that is finite if they all are."""
    bins, shares, check = plan.bins, pointer(own.shares, _DOUBLE), 0.0
    error, change, gain = pointer(own.error, real), pointer(own.change, real), pointer(own.gain, real)
    growth, fresh, ceiling = pointer(own.growth, real), pointer(own.fresh, real), pointer(own.ceiling, real)
    energy = 1e-300
    for part in range(plan.parts):
        energy += shares[part]
    for part in range(plan.parts):
        x, variance = emphasised_spectrum(plan, real, part), ahead(pointer(own.variance, real), part * bins)
        prior = real.type(pointer(own.prior, _DOUBLE)[part])
        for k in range(0, bins, WIDE):
            a, b, c, d = load(x, k, WIDE), load(x, bins + k, WIDE), load(error, k, WIDE), load(error, bins + k, WIDE)
            p = load(variance, k, WIDE)
            step = p * load(gain, k, WIDE)
            store(change, k, step * fma(a, c, b * d))
            store(change, bins + k, step * (a * d - b * c))
            store(variance, k, p * (load(growth, k, WIDE) - step * _power(a, b) * real.type(_CERTAINTY / 2)))
        learn(plan, real, part, change, keep)

        w = ahead(pointer(plan.weight_spectra, real), part * 2 * bins)
        average, sums = ahead(pointer(own.average, real), part * 2 * bins), load(pointer(plan.zeros, real), 0, WIDE)
        for k in range(0, bins, WIDE):
            a, b = load(average, k, WIDE), load(average, bins + k, WIDE)
            c, d = load(w, k, WIDE) - a, load(w, bins + k, WIDE) - b
            store(average, k, fma(c, real.type(_AVERAGING), a))
            store(average, bins + k, fma(d, real.type(_AVERAGING), b))
            p = fma(_power(c, d), real.type(_MOTION), fma(load(fresh, k, WIDE), prior, load(variance, k, WIDE)))
            store(variance, k, p)
            sums = sums + p
        check += total(sums)
        # Where the response has turned out to be large, it may also change much.
        share = real.type(prior + shares[part] / energy)
        for k in range(bins):
            variance[k] = min(variance[k], share * ceiling[k])
    return check


def _start_over(plan: Any, own: Any, real: Any) -> None:
    """Forget everything, after numbers too large for the type."""
    clear_weights(plan, real)
    _clear(pointer(own.average, real), 2 * plan.parts * plan.bins)
    _clear(pointer(own.variance, real), plan.parts * plan.bins)
    _clear(pointer(own.noise, real), plan.bins)
    _clear(pointer(own.notes, _DOUBLE), len(_VARIABLES))
    for index in range(own.count):
        _clear(pointer(own.bands + index * bands.BAND_BYTES, _DOUBLE), len(bands.VARIABLES))


def _clear(numbers: Any, count: int) -> None:
    for n in range(count):
        numbers[n] = 0
