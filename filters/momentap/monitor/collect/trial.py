"""Trying advice before it is given: a slower and a faster copy of the filter run beside it on the real signals.

Less error is not always a better filter, since a fast one also cancels a wanted signal where x is narrow. So the
faster copy is also scored with weights that were frozen well before.
"""

import math

import numpy as np

from momentap.engine.base import Engine
from momentap.jit.compile import kernel
from momentap.monitor.collect.accumulate import power
from momentap.monitor.collect.probe import Signals, keep_weights, unsigned
from momentap.monitor.collect.shadow import Experiment, Run, Schedule
from momentap.monitor.collect.statistics import HUGE
from momentap.rules.base import Rule
from momentap.scalars import squared
from momentap.state import State

_FROZEN = 2048  # samples between two freezes, a multiple of every stride; the later half of them are scored
_SCORED_GAP = 16  # samples between those scored, which bounds the cost


class TrialRecord(Schedule):
    """The episode under way, and then what the last one found. Values are those of the rule's `pace`."""

    slower: float  # the value that each copy runs with; 0 if there is none, or if it diverged
    faster: float
    error: float  # sums of |e|²
    slower_error: float
    faster_error: float
    frozen_error: float  # the same for frozen weights
    faster_frozen_error: float
    is_faster: float  # whether the faster copy won
    best: float  # the value to suggest, or 0, and the decibels that it gained
    gain_db: float
    last_lap: float  # when the last episode ended, and whether the filter was then settled, and tracking
    settled: float
    tracking: float
    count: float  # episodes so far


def pace(rule: Rule) -> tuple[str, float] | None:
    """The parameter that was given to set how fast the rule adapts, and a value that is proportional to that speed."""
    dynamics, memory, forgetting = rule.dynamics(), getattr(rule, "memory", None), getattr(rule, "forgetting", None)
    if memory:
        return "memory", 1 / memory
    if forgetting and forgetting < 1:
        return "forgetting", 1 - forgetting
    return ("step", dynamics.step) if dynamics.step and not dynamics.annealed else None


def changes(rule: Rule, value: float) -> dict[str, float]:
    """The arguments of `retune` that give about this pace, in round numbers."""
    name, _ = pace(rule) or ("step", 0)
    rounded = float(f"{1 / value if name == 'memory' else value:.2g}")
    return {name: round(1 - rounded, 15) if name == "forgetting" else rounded}


class Trial(Experiment):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, TrialRecord.zeros())
        self.sums = TrialRecord.view(self.record)

    def rules(self) -> dict[str, Rule]:
        rule, values = self.rule, {"slower": self.sums.slower, "faster": self.sums.faster}
        return {name: rule.retuned(changes(rule, value)) for name, value in values.items() if value > 0}

    def new_vectors(self) -> State:
        return {"frozen": np.zeros((2, self._engine.sizes.size), self._engine.sizes.dtype)}

    def start(self, time_constant: float, slower: float, faster: float) -> None:
        sums = self.sums
        sums.slower, sums.faster = slower, faster
        sums.error = sums.slower_error = sums.faster_error = sums.frozen_error = sums.faster_frozen_error = 0
        self.begin(time_constant)

    def gains_db(self) -> tuple[float, float, float]:
        """What the slower and the faster copy have gained so far, and the faster one with frozen weights."""
        sums = self.sums
        return (
            _decibels(sums.error, sums.slower_error),
            _decibels(sums.error, sums.faster_error),
            _decibels(sums.frozen_error, sums.faster_frozen_error),
        )

    def run(self, signals: Signals, start: int, stop: int, jobs: list[Run]) -> None:
        if not self.schedule.length:
            return
        sums, buffer, scoring = self.sums, self._engine.buffer, self.is_scoring
        for name, shadow in list(self.shadows.items()):
            shadow.buffer.d[start:stop] = signals.d[start:stop]
            if not shadow.run(stop, jobs):
                del self.shadows[name]
                setattr(sums, name, 0)
                setattr(sums, f"{name}_error", 0)
            elif scoring:
                total = _add_error(getattr(sums, f"{name}_error"), shadow.buffer.e, start, stop)
                setattr(sums, f"{name}_error", total)
        if scoring:
            sums.error = _add_error(sums.error, signals.e, start, stop)
        frozen, span = self.vectors["frozen"], (start, stop, buffer.history, scoring)
        sums.frozen_error = _add_frozen(sums.frozen_error, signals, signals.snapshots, frozen[0], *span)
        if faster := self.shadows.get("faster"):
            snapshots = faster.buffer.weight_snapshots
            sums.faster_frozen_error = _add_frozen(sums.faster_frozen_error, signals, snapshots, frozen[1], *span)
        else:
            sums.faster_frozen_error = frozen[1] = 0

    def warm_up(self, signals: Signals, start: int) -> None:
        _add_error(0.0, signals.e, start, start)
        _add_frozen(0.0, signals, signals.snapshots, signals.d[:0], start, start, start, False)


def _decibels(before: float, after: float) -> float:
    return 10 * (math.log10(before) - math.log10(after)) if before > 0 < after else -math.inf


@kernel
def _add_error(total: float, e: np.ndarray, start: int, stop: int) -> float:
    for first in range(start, stop, 32):
        total += 32 * power(e, first, 32)
        total = total if total < HUGE else HUGE
    return total


@kernel
def _add_frozen(
    total: float,
    signals: Signals,
    snapshots: np.ndarray,
    w: np.ndarray,
    start: int,
    stop: int,
    first: int,
    scoring: bool,
) -> float:
    """Add the errors of `w`, and renew it when it is time. `first` is the index at which a lap starts."""
    x, size = signals.x, len(w)
    for end in range(start + _SCORED_GAP, stop + 1, _SCORED_GAP):
        if scoring and (end - first - 1) % _FROZEN >= _FROZEN // 2:
            y = w[0] * 0
            for j in range(size):
                y += w[j] * x[unsigned(end * signals.inputs - size + j)]
            total += squared(signals.d[end - 1] - y)
            total = total if total < HUGE else HUGE
        if (end - first) % _FROZEN == 0:
            keep_weights(snapshots, (end - first) // signals.stride - 1, w)
            for j in range(size):
                w[j] = w[j] if squared(w[j]) < np.inf else 0
    return total
