"""Bands of bins, and the two quick gains in each that fit a frequency-domain filter's output to d.

The output is y = (1 + level)·steady + (1 + news)·recent, where `steady` comes from the weights' running average
and `recent` from what they have learnt since. A scalar Kalman filter follows each gain from block to block.
`level` follows a limiter or gain control that acts faster than weights can be learnt. `news` falls to -1 when the
latest learning was noise, so one set of weights serves as both a fast filter and a careful one.
"""

import math
from typing import Any

import numpy as np

from momentap.engine.frequency.overlap_save import convolve, error_spectrum
from momentap.engine.frequency.spectrum import angles, inverse
from momentap.jit.vectors import pointer

#: What a band keeps between blocks.
VARIABLES = (
    "level",
    "level_variance",
    "level_power",  # the running mean square of `level`: a path that has varied is expected to vary
    "news",
    "news_variance",
    "d_power",  # running powers of d and x, weighted by the loudness of x. Their ratio is the coupling
    "x_power",
    "granted",  # the largest coupling for which the weights have been given variance
)
#: Sums over the band's bins in the present block: products of e, steady and recent, and powers.
_SUMS = ("ee", "ss", "rr", "sr", "es", "er", "dd", "xx", "expected")
#: `lean` is the correlation of e with `recent`. The others are per-bin figures for the weights' variances.
_RESULTS = ("lean", "growth", "fresh", "coupling")
BAND = np.dtype([(name, np.float64) for name in (*VARIABLES, *_SUMS, *_RESULTS, "size")])
BAND_BYTES = BAND.itemsize
_INDEX = np.dtype(np.int64)

# From block to block, each gain keeps this much of itself and gains this much variance.
_MEMORY = 0.92
_LEVEL_NOISE, _NEWS_NOISE = 0.02, 1.0
_ERROR_SHARE = 0.2  # of a band's error, what may line up with one signal by chance; voiced speech has few harmonics
_MOST_LEVEL, _MOST_NEWS = 4.0, 0.4


def band_of_bins(block: int, bins: int) -> np.ndarray:
    """Each bin's band. Bands widen with frequency."""
    count = round(0.7 * math.sqrt(block))
    return np.resize(count * (angles(block) / np.pi) ** 0.6, bins).astype(np.int64)


def band(address: int, index: int) -> Any:
    """One record of an array of BAND."""
    return pointer(address + index * BAND_BYTES, BAND)


def dot(a: Any, b: Any, count: int) -> float:
    """The inner product, in double precision."""
    product = 0.0
    for n in range(count):
        product += np.float64(a[n]) * np.float64(b[n])
    return product


def bin_product(a: Any, b: Any, k: int, bins: int) -> Any:
    """Re(a conj(b)) in one bin."""
    return a[k] * b[k] + a[bins + k] * b[bins + k]


def fit_output(plan: Any, own: Any, real: Any, unexplained: float, tiny: float) -> float:
    """Apply the bands' gains to y, and return their mean lean. `own` is the Kalman engine's record."""
    bins, y, band_of = plan.bins, pointer(plan.y, real), pointer(own.band_of, _INDEX)
    steady, recent, error = pointer(own.steady, real), pointer(own.recent, real), pointer(own.error, real)
    change = pointer(own.change, real)
    convolve(plan, real, pointer(own.average, real), change)
    error_spectrum(plan, real, change, steady)
    for n in range(bins):
        change[n] = y[n] - change[n]
    error_spectrum(plan, real, change, recent)
    error_spectrum(plan, real, pointer(plan.e, real), error)
    for index in range(own.count):
        b = band(own.bands, index)
        b.ee = b.ss = b.rr = b.sr = b.es = b.er = b.dd = b.xx = b.expected = 0.0
    for k in range(bins):
        b = band(own.bands, band_of[k])
        b.ee += bin_product(error, error, k, bins)
        b.ss += bin_product(steady, steady, k, bins)
        b.rr += bin_product(recent, recent, k, bins)
        b.sr += bin_product(steady, recent, k, bins)
        b.es += bin_product(error, steady, k, bins)
        b.er += bin_product(error, recent, k, bins)
    lean = 0.0
    for index in range(own.count):
        _fit(band(own.bands, index), unexplained, tiny)
        lean += band(own.bands, index).lean / own.count
    for k in range(bins):
        b = band(own.bands, band_of[k])
        change[k] = b.level * steady[k] + b.news * recent[k]
        change[bins + k] = b.level * steady[bins + k] + b.news * recent[bins + k]
    inverse(plan, change, steady, recent)
    for n in range(bins):
        y[n] += recent[n]
    return lean


def _fit(b: Any, unexplained: float, tiny: float) -> None:
    """Update a band's gains and lean from its sums. e is the error of the plain weights, for which both gains are 0.

    `unexplained` is the share of d that the weights leave at their best. A path whose gain varies leaves much.
    """
    level, news = _MEMORY * b.level, _MEMORY * b.news
    left = b.ee + level * (level * b.ss - 2 * b.es) + news * (news * b.rr - 2 * b.er) + 2 * level * news * b.sr
    noise = _ERROR_SHARE * max(left, 0.0) + tiny

    variance = _MEMORY**2 * b.level_variance + _LEVEL_NOISE * unexplained + b.level_power
    gain = variance / (variance * b.ss + noise)
    b.level = min(max(level + gain * (b.es - level * b.ss - news * b.sr), -1.0), _MOST_LEVEL)
    b.level_variance = gain * noise
    b.level_power += 0.01 * (b.level**2 - b.level_power)

    variance = _MEMORY**2 * b.news_variance + _NEWS_NOISE
    gain = variance / (variance * b.rr + noise)
    b.news = min(max(news + gain * (b.er - b.level * b.sr - news * b.rr), -1.0), _MOST_NEWS)
    b.news_variance = gain * noise
    b.lean = b.er / (math.sqrt(b.ee * b.rr) + tiny)
