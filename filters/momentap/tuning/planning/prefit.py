"""Slow filters, for signals so narrow in band that any filter which adapts quickly cancels the wanted one.

A slow filter would be as slow to start, so it starts from weights fitted beforehand. Plain least squares takes up
whatever part of the wanted signal resembles x by chance. These fits avoid the times or the bands in which it is loud.
"""

from typing import Any

import numpy as np

from momentap.formulas.moments import correlation, toeplitz
from momentap.formulas.optimum import convolve
from momentap.tuning.response.estimate import least_squares
from momentap.tuning.source import Block, Samples
from momentap.tuning.trial import autocorrelation

TONE_MEMORIES = (16.0, 2.0, 0.25)
"""Seconds T in which a filter follows its strongest tone. It takes 1/(πT) Hz out of the wanted signal."""
TONE_TAPS_SECONDS = 0.064
"""Three periods of the mains, so that the filter tells harmonics apart."""

_LAG_SECONDS, _TONAL = (0.1, 0.2), 0.5  # A reference is tonal if it is so well correlated at one of these lags.
_REFINEMENTS = 2  # Each finds the pauses of the wanted signal with less of the tones left in them.
_QUIET_PERCENTILE = 10  # Frames quieter than this count no more than it does.
_ORDER = 32  # Of the predictor that whitens the wanted signal: enough for a few harmonics.
_DEEPEST = 0.01  # White noise of this share is assumed beside it, which limits the whitening to 20 dB.


def is_tonal(x: Samples, rate: float) -> bool:
    first, last = (round(seconds * rate) for seconds in _LAG_SECONDS)
    return bool(4 * last < len(x) and autocorrelation(x, last)[first:].max() > _TONAL)


def regularisation(energy: float) -> float:
    """In two digits, and within the range that rules accept."""
    return float(f"{min(max(float(energy), 1e-100), 1e100):.2g}")


def slow_rule(x: Samples, taps: int, memory: float) -> dict[str, Any]:
    """NLMS that follows a tone in `memory` samples.

    Each of a tone's two modes holds half of ‖u‖², and an ε of that size halves the step again.
    """
    return {"name": "nlms", "step": 4 / memory, "eps": regularisation(taps * np.var(x, axis=0).sum())}


def fit_in_pauses(excerpt: Block, taps: int, centred: bool) -> Samples:
    """Least squares in which each frame counts by its inverse error, so that it learns in the wanted signal's pauses.

    Steady tones look the same under any weighting, so plain least squares on the weighted error is a Newton step.
    """
    x, d = excerpt

    weights, d = least_squares(excerpt, taps, centred), d[taps:] - centred * d[taps:].mean(axis=0)
    frame, tiny = max(taps // 2, 64), np.finfo(float).tiny
    for _ in range(_REFINEMENTS):
        e = d - _output(x, weights, centred)
        powers = np.add.reduceat(e**2, np.arange(0, len(e), frame))
        floor = np.percentile(powers, _QUIET_PERCENTILE, axis=0) + tiny
        trust = np.repeat(floor / (powers + floor), frame, axis=0)[: len(e)]
        change = least_squares(Block(x[taps:], trust * e), taps, centred)
        y = _output(x, change, centred)
        weights = weights + change * np.sum(trust * e * y, axis=0) / (np.sum(trust * y**2, axis=0) + tiny)
    return weights


def fit_between_bands(excerpt: Block, taps: int, centred: bool) -> Samples:
    """Least squares after whitening the error (Cochrane and Orcutt): it learns where the wanted signal is weak."""
    x, d = excerpt
    errors = d[taps:] - _output(x, least_squares(excerpt, taps, centred), centred)
    fits = []
    for desired, e in zip(d.T, (errors - errors.mean(axis=0)).T, strict=True):
        lags = correlation(e, e, _ORDER + 1).ravel()
        lags[0] += _DEEPEST * lags[0] + np.finfo(float).tiny
        whitener = np.r_[1, -np.linalg.solve(toeplitz(lags[:-1]), lags[1:])]
        white = np.transpose([np.convolve(column, whitener, "valid") for column in (*x.T, desired)])
        fits.append(least_squares(Block(white[:, :-1], white[:, -1:]), taps, centred))
    return np.concatenate(fits, axis=-1)


def _output(x: Samples, weights: Samples, centred: bool) -> Samples:
    """y once the delay line is full."""
    y = np.stack([convolve(x, each)[len(weights) : len(x)] for each in np.moveaxis(weights, -1, 0)], axis=1)
    return np.asarray(y - centred * y.mean(axis=0))
