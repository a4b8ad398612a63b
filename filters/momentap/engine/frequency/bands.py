"""The Kalman engine's records, and the two gains in each band of bins that fit its output to d.

The output is y = (1 + slow_gain)·slow + (1 + fast_gain)·fast, where `slow` comes from the weights' running average
and `fast` from what they have learnt since. A scalar Kalman filter tracks each gain. The slow one tracks a limiter or
gain control that acts faster than weights can be learnt. The fast one falls to -1 when the latest learning was noise.
"""

import math
from typing import Any

import numpy as np

from momentap.engine.frequency.overlap_save import Plan, convolve, error_spectrum
from momentap.engine.frequency.spectrum import inverse
from momentap.jit.vectors import Pointer, pointer
from momentap.state import Record

_INDEX = np.dtype(np.int64)
_MEMORY = 0.92  # the share of a gain that is left after a block, so that it lasts about a syllable
_SLOW_NOISE, _FAST_NOISE = 0.02, 1.0  # the variance that each gain acquires in a block
_SQUARE_RATE = 0.01  # a block, for `slow_square`
_ERROR_SHARE = 0.2  # of a band's error, what may line up with one signal by chance; voiced speech has few harmonics
_MOST_SLOW, _MOST_FAST = 4.0, 0.4  # limits of the gains; more of the fast component would amplify the weights' noise


class BandState(Record):
    slow_gain: float
    slow_variance: float
    slow_square: float  # the running mean square of the gain: a path that has varied is expected to vary
    fast_gain: float
    fast_variance: float
    d_power: float  # running powers, weighted by the loudness of x. Their ratio is the coupling
    x_power: float
    granted: float  # the largest coupling for which the weights have been given variance


class Band(BandState):
    size: float  # sums over the band's bins in this block: of 1, and of products of e, slow, fast, d and x
    ee: float
    ss: float
    ff: float
    sf: float
    es: float
    ef: float
    dd: float
    xx: float
    innovation: float  # the sum of Φ
    correlation: float  # of e with the fast component
    growth: float  # the factor on the weights' variances, and the term added to them
    process_noise: float
    coupling: float


class Workspace(Record):
    """Two counts, and then addresses."""

    band_count: int
    learnt_bytes: int
    learnt: int  # the memory of the next five arrays, which is cleared to start over
    variance: int  # P, for each bin of each part
    average: int  # the running average of the weights' spectra
    noise: int  # Ψ
    statistics: int
    bands: int
    band_of: int  # each bin's band
    prior: int  # each part's expected share of the response's energy, and its actual energy
    energies: int
    slow: int  # spectra
    fast: int
    error: int
    change: int
    innovation: int  # a number for each bin, from Φ on
    x_power: int
    gain: int
    growth: int
    process_noise: int
    ceiling: int


_BAND_BYTES = Band.dtype.itemsize


def band(work: Workspace, index: int) -> Band:
    return pointer(work.bands + index * _BAND_BYTES, Band)


def dot(a: Pointer, b: Pointer, count: int) -> float:
    """The inner product, in double precision."""
    product = 0.0
    for n in range(count):
        product += np.float64(a[n]) * np.float64(b[n])
    return product


def bin_product(a: Pointer, b: Pointer, k: int, bins: int) -> Any:
    """Re(a conj(b)) in one bin."""
    return a[k] * b[k] + a[bins + k] * b[bins + k]


def fit_output(plan: Plan, work: Workspace, real: np.dtype, unexplained: float, tiny: float) -> float:
    """Apply the bands' gains to y, and return their mean error correlation."""
    bins, y, band_of = plan.bins, pointer(plan.y, real), pointer(work.band_of, _INDEX)
    slow, fast, error = pointer(work.slow, real), pointer(work.fast, real), pointer(work.error, real)
    change = pointer(work.change, real)
    convolve(plan, real, pointer(work.average, real), change)
    for n in range(bins):
        change[n] *= y[n] != 0  # Where y is silent, so are both its components.
    error_spectrum(plan, real, change, slow)
    for n in range(bins):
        change[n] = y[n] - change[n]
    error_spectrum(plan, real, change, fast)
    error_spectrum(plan, real, pointer(plan.e, real), error)
    for index in range(work.band_count):
        b = band(work, index)
        b.size = b.ee = b.ss = b.ff = b.sf = b.es = b.ef = b.dd = b.xx = b.innovation = 0.0
    for k in range(bins):
        b = band(work, band_of[k])
        b.size += 1
        b.ee += bin_product(error, error, k, bins)
        b.ss += bin_product(slow, slow, k, bins)
        b.ff += bin_product(fast, fast, k, bins)
        b.sf += bin_product(slow, fast, k, bins)
        b.es += bin_product(error, slow, k, bins)
        b.ef += bin_product(error, fast, k, bins)
    correlation = 0.0
    for index in range(work.band_count):
        _fit(band(work, index), unexplained, tiny)
        correlation += band(work, index).correlation / work.band_count
    for k in range(bins):
        b = band(work, band_of[k])
        change[k] = b.slow_gain * slow[k] + b.fast_gain * fast[k]
        change[bins + k] = b.slow_gain * slow[bins + k] + b.fast_gain * fast[bins + k]
    inverse(plan, change, slow, fast)
    for n in range(bins):
        y[n] += fast[n] * (y[n] != 0)
    return correlation


def _fit(b: Band, unexplained: float, tiny: float) -> None:
    """Update a band's gains and correlation from its sums, in which e is the error with both gains at 0.

    `unexplained` is the share of d that the weights leave at their best. A path whose gain varies leaves much.
    """
    slow, fast = _MEMORY * b.slow_gain, _MEMORY * b.fast_gain
    left = b.ee + slow * (slow * b.ss - 2 * b.es) + fast * (fast * b.ff - 2 * b.ef) + 2 * slow * fast * b.sf
    noise = _ERROR_SHARE * max(left, 0.0) + tiny

    variance = _MEMORY**2 * b.slow_variance + _SLOW_NOISE * unexplained + b.slow_square
    gain = variance / (variance * b.ss + noise)
    b.slow_gain = min(max(slow + gain * (b.es - slow * b.ss - fast * b.sf), -1.0), _MOST_SLOW)
    b.slow_variance = gain * noise
    b.slow_square += _SQUARE_RATE * (b.slow_gain**2 - b.slow_square)

    variance = _MEMORY**2 * b.fast_variance + _FAST_NOISE
    gain = variance / (variance * b.ff + noise)
    b.fast_gain = min(max(fast + gain * (b.ef - b.slow_gain * b.sf - fast * b.ff), -1.0), _MOST_FAST)
    b.fast_variance = gain * noise
    b.correlation = b.ef / (math.sqrt(b.ee * b.ff) + tiny)
