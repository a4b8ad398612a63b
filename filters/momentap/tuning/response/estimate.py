"""The response that `run` gives: least squares over the whole recording, unless the system moved."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from momentap.config import Config
from momentap.monitor import Report
from momentap.tuning.filtering import AnyFilter
from momentap.tuning.response.regression import Fit, Regression
from momentap.tuning.response.sums import Sums
from momentap.tuning.source import Block, Samples, Source, overlap
from momentap.tuning.thresholds import AMPLE_DB, CLEAR_DB, NOTABLE_DB, SLIGHT_RATIO
from momentap.tuning.trial import Gain, gain, reduction_db

_MOST_WEIGHTS, _SAMPLES_A_WEIGHT = 1 << 15, 4  # How far a response may grow beyond the filter's length.
_MOST_INPUTS = 64  # The sums grow with the square of their number.
_FEWEST_SAMPLES = 64  # For a fit, and some more to hold out.
_LAST_PART, _LAST_STRETCHES = 8, 8  # The filter's weights are tried on at most the last eighth, in so many stretches.
_EARLIER_PART = 8  # A response may start earlier by this part of the longest that is tried.
_SO_LAST = "so the response is the filter's last weights"


class Response(NamedTuple):
    weights: Samples
    """With the axes of the filter's weights."""
    shift: int
    """Samples by which x is delayed before the first tap."""
    fit_db: float | None = None
    """d over the error, on samples held out of the estimate. None if the weights are the filter's own."""
    note: str | None = None


class _Estimate(NamedTuple):
    shift: int
    sums: Sums
    regressions: list[Regression]
    fits: list[Fit]
    fit_db: float


def last_response(f: AnyFilter, shift: int) -> Response:
    """The filter's weights as they are, if it was given x delayed by `shift`."""
    return Response(f.weights, shift + round(f.report().delay or 0))


def estimate_response(
    source: Source, config: Config, given: Mapping[str, Any], last: Response, report: Report
) -> Response:
    """Improve on the `last` response of a new filter, which was made from the settings `given`.

    Unless those fix its length, it is longer or starts earlier than the filter where that predicts better.
    """
    is_textbook = "rule" in given and not config.rule.automatic  # The user asked what that recursion does.
    if is_textbook or config.channels or not 0 < config.x_channels <= _MOST_INPUTS:
        return last
    if source.is_pipe:
        return last._replace(note=f"A pipe can be read only once, {_SO_LAST}.")
    may_grow = not given.keys() & {"taps", "preset"}
    estimate = partial(_estimate, source, config, may_grow, config.center or given.get("center"))
    if not (best := estimate(last.shift)):
        return last
    if report.drift_ppm and (report.reduction_db or 0) > best.fit_db + CLEAR_DB:
        return last._replace(note=f"The clocks of x and d drift apart, {_SO_LAST}.")
    lead, doubt = _lead_at_the_end(best, last.weights)
    if lead > CLEAR_DB + doubt:
        return last._replace(
            note=f"The system or the noise changes, {_SO_LAST}. At the end they do {lead:.1f} dB better than least "
            f"squares over the whole recording, whose error on held-out samples is {best.fit_db:.1f} dB below d."
        )
    if may_grow and last.shift and best.fit_db < AMPLE_DB:  # A shift that suits a short filter may cut the start off.
        start = last.shift - best.sums.taps // _EARLIER_PART
        earlier = estimate(max(start, 0) if last.shift > 0 else start)
        best = earlier if earlier and earlier.fit_db > best.fit_db + NOTABLE_DB else best
    weights = _stacked(best.regressions, best.fits)
    place = f" from a lag of {best.shift:,} samples" * bool(best.shift)
    return Response(
        weights.reshape(-1, *last.weights.shape[1:]).astype(last.weights.dtype),
        best.shift,
        best.fit_db,
        f"The response is fitted to the whole recording: {len(weights):,} taps{place}. On held-out samples its error "
        f"is {best.fit_db:.1f} dB below d, a fit of {100 - 100 * 10 ** (-best.fit_db / 20):.1f}%.",
    )


def _estimate(source: Source, config: Config, may_grow: bool, centred: bool | None, shift: int) -> _Estimate | None:
    """None if there are too few samples."""
    count = min(source.frames or math.inf, source.x_end(shift)) - max(shift, 0)
    lengths, fewest = [config.taps], max(config.size, _FEWEST_SAMPLES)
    while may_grow and 2 * lengths[-1] * config.inputs <= min(count / _SAMPLES_A_WEIGHT, _MOST_WEIGHTS):
        lengths.append(2 * lengths[-1])
    if count < fewest or (sums := Sums(overlap(source, shift), lengths[-1], centred)).count < fewest:
        return None
    regressions = [Regression(sums, output) for output in range(config.outputs)]
    fits = [_best_length(regression, lengths) for regression in regressions]
    d, e = zip(*map(Regression.held_out, regressions, fits), strict=True)
    fit_db = reduction_db(np.concatenate([each - each.mean() for each in d]), np.concatenate(e))
    return _Estimate(shift, sums, regressions, fits, fit_db)


def least_squares(excerpt: Block, taps: int, centred: bool) -> Samples:
    """The best fixed weights for an excerpt, shaped (taps, inputs, outputs)."""
    sums = Sums([excerpt], taps, centred)
    regressions = [Regression(sums, output) for output in range(excerpt.d.shape[1])]
    return _stacked(regressions, [regression.fit(taps) for regression in regressions])


def _best_length(regression: Regression, lengths: list[int]) -> Fit:
    """The shortest fit that predicts about as well as the longest."""
    allowed = SLIGHT_RATIO * regression.prediction_error(regression.longest)
    fit = regression.fit(lengths[0])
    for taps in lengths[1:]:
        if regression.prediction_error(fit) <= allowed:
            break
        fit = regression.fit(taps)
    return fit


def _stacked(regressions: list[Regression], fits: list[Fit]) -> Samples:
    taps = max(len(fit.weights) for fit in fits)
    each = (fit.weights / regression.scale for regression, fit in zip(regressions, fits, strict=True))
    return np.stack([np.pad(weights, ((0, taps - len(weights)), (0, 0))) for weights in each], axis=-1)


def _lead_at_the_end(estimate: _Estimate, final: Samples) -> Gain:
    """By how much the filter's weights beat the fit on the last samples in which x is active."""
    _, sums, regressions, fits, _ = estimate
    own = final.reshape(len(final), sums.inputs, -1)
    count = min(sums.count // _LAST_PART, len(sums.last_active.d)) // _LAST_STRETCHES * _LAST_STRETCHES

    def left(regression: Regression, weights: Samples) -> Samples:
        rows, d = regression.cases(sums.last_active, len(weights))
        e = (d - rows.outputs(weights))[-count:]
        return np.asarray(e - sums.centred * e.mean()).reshape(_LAST_STRETCHES, -1)

    filters = [left(each, own[..., output] * each.scale) for output, each in enumerate(regressions)]
    fitted = [left(each, fit.weights) for each, fit in zip(regressions, fits, strict=True)]
    return gain(np.stack(filters, axis=-1), np.stack(fitted, axis=-1))
