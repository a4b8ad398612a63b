"""A filter's trial on an excerpt, judged by what its weights do on later samples.

The error that a filter leaves as it adapts is no guide. A fast filter lowers it by cancelling the wanted signal, or by
chasing a sweep. So the second half of the excerpt is cut into stretches, and each is filtered with the weights frozen
at its start. That leaves the wanted signal plus the weights' own error, and only the latter depends on the filter.
"""

import math
from typing import NamedTuple

import numpy as np

from momentap.formulas.moments import correlation
from momentap.tuning.filtering import AnyFilter, filtered
from momentap.tuning.source import Block, Samples, lined_up

_STRETCHES = 16  # In the second half: enough for a standard error, and each far longer than a syllable or a heartbeat.
_FEWEST_STRETCHES = 4  # With fewer in common, two trials cannot be compared.
_GUARD = 4  # The first quarter of a stretch does not count: the weights still cancel what they last saw.
_LEAST_ERROR = 1e-20  # As a share of d's power. It keeps the score of a perfect fit finite.
_QUIETEST = 1e-4  # A stretch this far below the mean error counts as silent.
_FAINT_CORRELATION = 0.02  # Of the gradient with its own past. Below it, lags count as independent.
_CHANCE = 4.5  # Standard errors that the correlation of white noise does not reach at any lag.
_LONGEST_SPAN = 4096  # Lags that are searched for correlation.
_SPANS, _SHORTEST_HORIZON = 8, 64  # Frozen for so many spans, weights keep little of what they cancelled.


class Gain(NamedTuple):
    """By how much one error is below another."""

    db: float
    error: float
    """The standard error of that figure."""


class Score(NamedTuple):
    """What a filter's frozen weights left."""

    reduction_db: float
    """The variance of d over the power of e."""
    typical_db: float
    """The same as a mean over the stretches, to which a loud talker adds 0 dB and takes nothing away."""
    starts: Samples
    """Of the stretches, in the excerpt's d."""
    e: Samples
    """(stretches, samples, outputs)."""

    @classmethod
    def failed(cls) -> "Score":
        return cls(-math.inf, -math.inf, np.zeros(0, int), np.zeros((0, 1, 1)))

    @property
    def errors(self) -> list[Samples]:
        """e as one signal, (samples, outputs), if the trial could be run."""
        return [self.e.reshape(-1, self.e.shape[2])] * bool(self.e.size)

    def span(self, x: Samples) -> int:
        """The `gradient_span` of x and this error."""
        return max((gradient_span(x, e) for e in self.errors), default=1)

    def gain_over(self, other: "Score", horizon: int | None = None, pooled: bool = False) -> Gain:
        """The `gain` on the same samples: the first `horizon` of each stretch, or all."""
        common, own, others = np.intersect1d(self.starts, other.starts, return_indices=True)
        if len(common) < _FEWEST_STRETCHES:
            return Gain(-math.inf, 0.0)
        return gain(self.e[own, self._counted(horizon)], other.e[others, self._counted(horizon)], pooled)

    def power(self, horizon: int) -> float:
        """Of e within the horizon."""
        return float(np.mean(np.abs(self.e[:, self._counted(horizon)]) ** 2))

    def _counted(self, horizon: int | None) -> slice:
        end = min(horizon or self.e.shape[1], self.e.shape[1])
        return slice(end // _GUARD, end)


def reduction_db(d: Samples, e: Samples) -> float:
    """The power of d over that of e."""
    desired, error = (np.mean(np.abs(each).astype(float) ** 2) for each in (d, e))
    return float(10 * np.log10(desired / max(error, _LEAST_ERROR * desired))) if desired > 0 else 0.0


def gain(e: Samples, other: Samples, pooled: bool = False) -> Gain:
    """The mean difference in level between two errors, each (stretches, samples, outputs).

    In a mean of decibels the pauses of a wanted signal count, in which the filter's own error shows best.
    If `pooled`, total powers are compared, in which rare and loud artefacts count.
    """
    powers = np.mean(np.abs([e, other]).astype(float) ** 2, axis=(2, 3))
    powers += _QUIETEST * powers.mean(axis=1).min() + np.finfo(float).tiny
    means = powers.mean(axis=1, keepdims=True)
    logs = np.log(means) + powers / means if pooled else np.log(powers)  # Pooled, to first order about the means.
    gains = 10 / math.log(10) * (logs[1] - logs[0])
    return Gain(float(gains.mean()), float(gains.std() / math.sqrt(max(len(gains) - 1, 1))))


def errors(f: AnyFilter, excerpt: Block, shift: int, adapt: bool = True) -> Samples:
    """e for the samples that x and d have in common once x is delayed by `shift`."""
    return np.concatenate([part.e for part in filtered(f, [lined_up(*excerpt, shift)], adapt)])


def score(f: AnyFilter, excerpt: Block, shift: int) -> Score:
    """Run the filter over the excerpt with x delayed by `shift`, and a frozen copy of it over each stretch."""
    length, origin, latency = max(len(excerpt.d) // (2 * _STRETCHES), 1), max(shift, 0), f.latency
    x, d = lined_up(*excerpt, shift)
    # Stretches lie on one grid in d whatever the shift, so that trials can be compared sample by sample.
    starts = np.arange(-origin % length, len(excerpt.d) - abs(shift) - length - latency + 1, length)
    if len(starts := starts[2 * starts >= len(d) - length]) < _FEWEST_STRETCHES:
        return Score.failed()
    left, position = [], 0
    for start in map(int, starts):
        f.process(x[position:start], d[position:start])
        position, stretch = start, slice(start, start + length + latency)
        left.append(f.copy().process(x[stretch], d[stretch], adapt=False)[1][latency:])
    e = np.reshape(left, (len(starts), length, -1))
    d = d[starts[0] : position + length].astype(np.result_type(d, float))
    d = (d - d.mean(axis=0)).reshape(e.shape)
    return Score(reduction_db(d, e), gain(e, d).db, starts + origin, e)


def gradient_span(x: Samples, e: Samples) -> int:
    """The samples over which x and e both stay correlated, and over which adapting can cancel the wanted signal."""
    lags = min(max(min(len(x), len(e)) // 8, 1), _LONGEST_SPAN)
    least = max(_FAINT_CORRELATION, _CHANCE / math.sqrt(len(e)))
    correlated = np.flatnonzero(autocorrelation(x, lags) * autocorrelation(e, lags) > least)
    return int(correlated.max(initial=0)) + 1


def short_horizon(span: int) -> int:
    """The fewest samples over which frozen weights can be judged. On a system that moves fast, they soon go stale."""
    return max(_SPANS * span, _SHORTEST_HORIZON)


def autocorrelation(signal: Samples, lags: int) -> Samples:
    """The size of the correlation coefficient at each lag, for the column in which it is largest."""
    columns = (signal - signal.mean(axis=0)).reshape(len(signal), -1).T
    sizes = np.abs([correlation(column, column, lags).ravel() for column in columns])
    return np.asarray(np.max(sizes / (sizes[:, :1] + np.finfo(float).tiny), axis=0))
