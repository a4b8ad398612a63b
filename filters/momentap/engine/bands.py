"""Bands of bins, and the two quick gains in each that fit a frequency-domain filter's output to d.

The output is y = (1 + level)·steady + (1 + news)·recent, where `steady` comes from the weights' running average
and `recent` from what they have learnt since. A scalar Kalman filter follows each gain from block to block.
`level` follows a limiter or gain control that acts faster than weights can be learnt. `news` falls to -1 when the
latest learning was noise, so one set of weights serves as both a fast filter and a careful one.
"""

import math
from typing import Any

import numpy as np

from momentap.engine.spectrum import angles
from momentap.engine.vectors import pointer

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
BAND = np.dtype([(name, np.float64) for name in VARIABLES + _SUMS + _RESULTS + ("size",)])
BAND_BYTES = BAND.itemsize

_LEVEL_MEMORY = 0.92
_LEVEL_NOISE = 0.02
_NEWS_MEMORY = 0.9
_NEWS_NOISE = 1.0
_ERROR_SHARE = 0.2  # of a band's error, what may line up with one signal by chance; voiced speech has few harmonics
_MOST_LEVEL = 4.0
_MOST_NEWS = 0.4


def band_of_bins(block: int, bins: int) -> np.ndarray:
    """Each bin's band. Bands widen with frequency."""
    count = round(0.7 * math.sqrt(block))
    return np.resize(count * (angles(block) / np.pi) ** 0.6, bins).astype(np.int64)


def band(address: int, index: int) -> Any:
    """One record of an array of BAND."""
    return pointer(address + index * BAND_BYTES, BAND)


def fit(b: Any, unexplained: float, tiny: float) -> None:
    """Update a band's gains and lean from its sums. e is the error of the plain weights, for which both gains are 0.

    `unexplained` is the share of d that the weights leave at their best. A path whose gain varies leaves much.
    """
    level, news = _LEVEL_MEMORY * b.level, _NEWS_MEMORY * b.news
    left = b.ee + level * (level * b.ss - 2 * b.es) + news * (news * b.rr - 2 * b.er) + 2 * level * news * b.sr
    noise = _ERROR_SHARE * max(left, 0.0) + tiny

    variance = _LEVEL_MEMORY**2 * abs(b.level_variance) + _LEVEL_NOISE * unexplained + abs(b.level_power)
    gain = variance / (variance * b.ss + noise)
    b.level = min(max(level + gain * (b.es - level * b.ss - news * b.sr), -1.0), _MOST_LEVEL)
    b.level_variance = gain * noise
    b.level_power += 0.01 * (b.level**2 - b.level_power)

    variance = _NEWS_MEMORY**2 * abs(b.news_variance) + _NEWS_NOISE
    gain = variance / (variance * b.rr + noise)
    b.news = min(max(news + gain * (b.er - b.level * b.sr - news * b.rr), -1.0), _MOST_NEWS)
    b.news_variance = gain * noise
    b.lean = b.er / (math.sqrt(b.ee * b.rr) + tiny)
