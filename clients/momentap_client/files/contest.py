"""Plans for filtering a pair of recordings, and the contest between them on an excerpt."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

import momentap as mt
from momentap.config import Config
from momentap.presets.base import Signals
from momentap.stages.alignment.delay import Delay, estimate_delay, longest_delay
from momentap_client.files.pair import Pair
from momentap_client.files.recording import Samples
from momentap_client.files.trials import reduction_db

# Decibels that a change must gain: one that the signals call for, and one that might surprise the user.
SLIGHTLY, CLEARLY = 0.3, 3.0
_FINE = 30.0  # A reduction that leaves no fault of timing worth mending.
_ALIGNING_SECONDS = 4


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    """For `Config`."""
    shift: int = 0
    """Samples by which x is delayed on its way to the filter; negative if it is taken early."""
    reasons: tuple[str, ...] = ()

    @property
    def config(self) -> Config:
        return Config.parse(self.settings)

    def changed(self, *reasons: str, **settings: Any) -> Self:
        return replace(self, settings=self.settings | settings, reasons=self.reasons + reasons)

    def shifted(self, shift: int) -> Self:
        return replace(self, shift=shift)


def shifts_for(found: Delay, taps: int) -> list[int]:
    """Shifts of x that put the response's start inside the filter, or else at least its peak."""
    start = found.start - taps // 32  # A soft onset is found a little late.
    return list(dict.fromkeys(max(start, found.peak - taps // part) for part in (2, 8)))


class Contest:
    """Keeps the best plan so far on the excerpt (x, d)."""

    def __init__(self, pair: Pair, x: Samples, d: Samples, first: Plan, may_shift: bool) -> None:
        self._x, self._d, self._may_shift = x, d, may_shift
        self._frames, self._rate = pair.frames or len(d), pair.rate
        self._can_align = 0 < _ALIGNING_SECONDS * Signals(rate=pair.rate).audio_rate <= self._frames
        self._best, self._drift, self.score = first, 0.0, -np.inf
        self._enter(first, 0)

    @cached_property
    def found(self) -> Delay | None:
        """Where the response lies. The search is left until it is needed, as it takes longer than a trial."""
        return estimate_delay(self._x, self._d, self._rate)

    def try_centring(self, plan: Plan | None = None) -> None:
        has_offset = any((abs(each.mean(axis=0)) > 0.1 * each.std(axis=0)).any() for each in (self._x, self._d))
        if has_offset and self._is_open("center"):
            reason = "The signals have offsets, which are removed before filtering."
            self._enter((plan or self._best).changed(reason, center=True), CLEARLY)

    def try_shifting(self) -> None:
        for plan in self._placed(self._best) if self.score < _FINE else ():
            # Sound that is shown to be late is so, even where a talker or noise hides the gain.
            self._enter(plan, -SLIGHTLY if self._can_align and not self._best.shift else SLIGHTLY)
            self.try_centring(plan)  # Either fault can hide the gain from mending the other.

    def try_aligning(self) -> None:
        if self._can_align and self.score < _FINE and self._is_open("align") and self.found:
            reason = "Alignment is on, to take out delay and drift between x and d."
            is_beyond = self.found.peak - self._best.shift >= self._best.config.taps
            self._enter(self._best.changed(reason, align=True), SLIGHTLY if is_beyond else CLEARLY)

    def try_instead(self, settings: dict[str, Any]) -> None:
        """Try another filter. Of two that are about as good, the shorter wins."""
        best, plan = self._best.config, self._best.changed(**settings)
        margin = CLEARLY if best.preset else SLIGHTLY if plan.config.taps > best.taps else -SLIGHTLY / 3
        if self._may_shift and (self.score < _FINE or plan.shift):
            plan = next(iter(self._placed(plan)), plan.shifted(0))
        self._enter(plan, margin)

    def winner(self) -> Plan:
        """The best plan, with x early enough that clock drift will not make it late before the end."""
        plan = self._best
        if not (self._drift < 0 and self._may_shift and self._frames > len(self._d) and self.found):
            return plan
        last = self.found.start + 1.2 * self._drift * self._frames
        return plan.shifted(min(plan.shift, round(max(last, self.found.start - 0.9 * longest_delay(self._rate)))))

    def _is_open(self, stage: str) -> bool:
        """Whether a stage is off without the user having said so."""
        return stage not in self._best.settings and not getattr(self._best.config, stage)

    def _placed(self, plan: Plan) -> list[Plan]:
        """The plan with x shifted, if x is late, or leads by more than the filter holds and cannot be aligned."""
        found, taps = self.found if self._may_shift else None, plan.config.taps
        if found and (found.late or (found.peak >= taps and not self._can_align)):
            return [plan.shifted(shift) for shift in shifts_for(found, taps)]
        return []

    def _enter(self, plan: Plan, margin: float) -> None:
        """Keep `plan` if it leaves an error that is smaller by `margin` decibels."""
        is_steered = plan.config.rule.dynamics().goal is not None
        f = mt.Filter.from_config(plan.changed(monitor=is_steered).config)
        if (score := reduction_db(f, self._x, self._d, plan.shift)) > self.score + margin:
            self._best, self.score, self._drift = plan, score, 1e-6 * (f.report().drift_ppm or 0)
