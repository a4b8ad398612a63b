"""Telling a time or index column from the signals, and checking that it runs evenly."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from momentap.tuning.source import Samples
from momentap_client.files.recording import Recording

_TIME = re.compile(r"(?:elapsed[ _]?)?(time|timestamp|tstamp|zeit|temps|tiempo|seconds?|secs?|tout)(?![a-z])")
_MAYBE_TIME = re.compile(r"(ts?|n|k|i|id|idx|index|no|nr|row|samples?|frame|tap|#)(?![a-z0-9])")
_UNIT = re.compile(r"[\s_(\[/](s|secs?|seconds?|ms|us|[µμ]s|ns|min|h|d|days?)[)\]]?$")
_SECONDS = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
_EXACT, _ROUNDED = 0.01, 0.75  # How far the steps of an index, and of a rounded time, stray from their mean.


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
        trend, last, total = cls(), np.empty(0), 0.0
        for block in blocks:
            values = np.concatenate([last, block[:, 0].real])
            values = values[np.isfinite(values)]
            steps, last = np.diff(values), values[-1:]
            trend.least, trend.most = steps.min(initial=trend.least), steps.max(initial=trend.most)
            trend.steps, total = trend.steps + len(steps), total + steps.sum()
            if trend.least < 0 < trend.most:
                break
        trend.mean = float(total / max(trend.steps, 1))
        return trend

    def is_even(self, tolerance: float) -> bool:
        return self.mean > 0 and max(self.most - self.mean, self.mean - self.least) <= tolerance * self.mean


def mark_time(recording: Recording, trends: Sequence[Trend]) -> None:
    """Give the role "time" to the columns that count rows or time, and note if they run unevenly."""
    for index, (column, trend) in enumerate(zip(recording.columns, trends, strict=True)):
        name = column.name.lower().rpartition(".")[2] or column.name.lower()
        one_way = trend.least > 0 or trend.most < 0
        named = _TIME.match(name) or (_MAYBE_TIME.match(name) and one_way)
        rising = trend.steps >= 7 and (trend.least > 0 if index == 0 else trend.is_even(_EXACT))
        if column.role != "signal" or not (named or (rising and name not in ("x", "u", "d", "y"))):
            continue
        column.role = "time"
        where = f"{recording.name}: {recording.title(index)}"
        if trend.most <= 0 and trend.mean < 0:
            recording.notes.append(f"{where} runs backwards; the rows are filtered in the file's order.")
        elif trend.steps and not trend.is_even(_ROUNDED):
            recording.notes.append(
                f"{where} is uneven, with steps from {trend.least:.4g} to {trend.most:.4g}; "
                "the rows are filtered as if evenly spaced."
            )
        elif trend.steps and named and (seconds := _seconds(name, column.aliases, trend.mean)):
            recording.clock_rate = float(f"{1 / seconds:.6g}")


def _seconds(name: str, aliases: Sequence[str], step: float) -> float | None:
    """One step in seconds, if the header gives the unit or the step is too fine for a count."""
    for text in (name, *aliases):
        if unit := _UNIT.search(f" {text.lower()}"):
            return step * _SECONDS.get(unit[1].removesuffix("ays").removesuffix("ay"), 1.0)
    return step if step < 0.5 else None
