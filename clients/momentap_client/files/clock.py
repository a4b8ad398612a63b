"""Telling a time or index column from the signals, checking that it runs evenly, and the rate that it gives."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from momentap.tuning.source import Samples
from momentap_client.files.recording import Recording

_TIME = re.compile(r"(?:elapsed[ _]?)?(time|timestamp|tstamp|zeit|temps|tiempo|seconds?|secs?|tout)(?![a-z])")
_MAYBE_TIME = re.compile(r"(ts?|n|k|i|id|idx|index|no|nr|row|samples?|sequence|frame|tap|#)(?![a-z0-9])")
_UNIT = re.compile(r"[\s_(\[/](s|secs?|seconds?|ms|us|[µμ]s|ns|min|h|d|days?)[)\]]?$")
SECONDS = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
LONGEST_BARE_STEP = 0.5  # A longer step with no unit may as well be a count, or milliseconds.
_EXACT, _ROUNDED = 0.01, 0.75  # How far the steps of an index, and of a rounded time, stray from their mean.
_COARSE = 0.9  # A time that stands still in more than a tenth of its steps is rounded, and has no repeated rows.
_MOST_ROUNDING = 0.005  # The largest part of a rate that is put down to rounding.
_BLOCK = 4096


@dataclass
class Trend:
    """The least, greatest and mean step of a column from one row to the next."""

    least: float = np.inf
    most: float = -np.inf
    mean: float = 0.0
    steps: int = 0

    @classmethod
    def of(cls, blocks: Iterable[Samples]) -> Self:
        """Stops reading once the column has both risen and fallen, as a signal soon does."""
        trend, total = cls(), 0.0
        for steps in steps_of(blocks):
            trend.least, trend.most = steps.min(initial=trend.least), steps.max(initial=trend.most)
            trend.steps, total = trend.steps + len(steps), total + steps.sum()
            if trend.least < 0 < trend.most:
                break
        trend.mean = float(total / max(trend.steps, 1))
        return trend

    def is_even(self, tolerance: float) -> bool:
        return self.mean > 0 and max(self.most - self.mean, self.mean - self.least) <= tolerance * self.mean

    def keeps_time(self, blocks: Iterable[Samples]) -> bool:
        """Whether the column is an even time, rounded. If rounded to more than a step, it must stay near its line."""
        if not (self.least == 0 < self.mean < _COARSE * self.most):
            return self.is_even(_ROUNDED)
        offset = 0.0
        for steps in filter(len, steps_of(blocks)):
            offsets = offset + np.cumsum(steps - self.mean)
            offset = offsets[-1]
            if np.abs(offsets).max() > self.most or (steps[steps > 0] < _ROUNDED * self.most).any():
                return False
        return True

    def rate(self, unit: float = 1.0) -> float:
        """`unit` is that of the column, in seconds. Rounding spoils the mean step only through the two ends."""
        return rate_of_interval(unit * self.mean, unit * (self.most - self.least) * 2 / self.steps)


def steps_of(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """The differences between the finite values of a column."""
    last = np.empty(0)
    for block in blocks:
        values = np.concatenate([last, block[:, 0].real])
        values = values[np.isfinite(values)]
        last = values[-1:]
        yield np.diff(values)


def rate_of_interval(seconds: float, resolution: float = 0.0) -> float:
    """The roundest rate whose interval is `seconds` once rounded to `resolution`: 0.002778 s is 360 Hz."""
    rate, slack = 1 / seconds, min(resolution / seconds / 2, _MOST_ROUNDING)
    roundings = [float(f"{rate:.{digits}g}") for digits in range(1, 8)]
    return next((rounded for rounded in roundings if abs(rounded / rate - 1) <= slack), roundings[-1])


def mark_time(recording: Recording) -> None:
    """Give the role "time" to the columns that count rows or time, and note if they run unevenly."""
    signals = [index for index, column in enumerate(recording.columns) if column.role == "signal"]
    for index in signals if len(recording.columns) > 1 else ():
        column, trend = recording.columns[index], Trend.of(recording.blocks([index], _BLOCK))
        name = column.name.lower().rpartition(".")[2] or column.name.lower()
        names = [name, *(alias.lower() for alias in column.aliases)]
        one_way = trend.least > 0 or trend.most < 0
        named = _TIME.match(name) or (one_way and any(_TIME.match(each) or _MAYBE_TIME.match(each) for each in names))
        rising = trend.steps >= 7 and (trend.least > 0 if index == 0 else trend.is_even(_EXACT))
        if not (named or (rising and name not in ("x", "u", "d", "y"))):
            continue
        column.role = "time"
        where = f"{recording.name}: {recording.title(index)}"
        if trend.most <= 0 and trend.mean < 0:
            recording.notes.append(f"{where} runs backwards; the rows are filtered in the file's order.")
        elif trend.steps and not trend.keeps_time(recording.blocks([index], _BLOCK)):
            recording.notes.append(
                f"{where} is uneven, with steps from {trend.least:.4g} to {trend.most:.4g}; "
                "the rows are filtered as if evenly spaced."
            )
        elif trend.steps and named and (unit := _unit(names, trend.mean)):
            recording.clock_rate = trend.rate(unit)


def _unit(names: Iterable[str], step: float) -> float | None:
    """A time column's unit in seconds, if the header gives it or the step is too fine for a count."""
    for text in names:
        if not text[:1].isdigit() and (unit := _UNIT.search(f" {text}")):  # "0.004 sec" is an interval.
            return SECONDS.get(unit[1].removesuffix("ays").removesuffix("ay"), 1.0)
    return 1.0 if step < LONGEST_BARE_STEP else None
