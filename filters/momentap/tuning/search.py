"""The configuration search: change one setting at a time, and keep the change if a trial shows a gain."""

from functools import cached_property
from typing import Any

import numpy as np

from momentap.filter import Filter
from momentap.presets.base import Signals
from momentap.stages.alignment.delay import Delay, estimate_delay, longest_delay
from momentap.tuning.source import Block, Source
from momentap.tuning.thresholds import AMPLE_DB, CLEAR_DB, SLIGHT_DB, has_offset
from momentap.tuning.trial import Plan, Score, score

_ALIGNING_SECONDS = 4  # Alignment needs about this much sound to find a delay and gain from it.
_SHORTER_DB = 0.1  # What a shorter filter may lose and still be preferred.
_DRIFT_MARGIN = 1.2  # The clock drift in an excerpt may understate that of the whole by this factor.
_ALIGNABLE = 0.9  # The share of the longest delay that a shift may leave to alignment.
_ONSET_PART = 32  # A soft onset is found late, so 1/32 of the taps come before it.
_PEAK_PARTS = (2, 8)  # The peak lies within the first half of the taps, or the first eighth.


def shifts_for(delay: Delay, taps: int) -> list[int]:
    """Shifts of x that put the response's start inside the filter, or else at least its peak."""
    return list(dict.fromkeys(max(delay.start - taps // _ONSET_PART, delay.peak - taps // n) for n in _PEAK_PARTS))


class Search:
    """Keeps the best plan so far on an excerpt of the source."""

    def __init__(self, source: Source, excerpt: Block, first: Plan, may_shift: bool) -> None:
        self._excerpt, self._may_shift = excerpt, may_shift
        self._frames, self._rate = source.frames or len(excerpt.d), source.rate
        self._can_align = 0 < _ALIGNING_SECONDS * Signals(rate=source.rate).audio_rate <= self._frames
        self._best, self._clock_drift, self.score = first, 0.0, Score(-np.inf, excerpt.d)
        self._try(first, 0)

    @cached_property
    def delay(self) -> Delay | None:
        """Where the response lies. It is estimated only when needed, as that takes longer than a trial."""
        return estimate_delay(*self._excerpt, self._rate)

    def try_centring(self, plan: Plan | None = None) -> None:
        if self._is_open("center") and has_offset(*self._excerpt, self.score.e):
            reason = "The signals have offsets, which are removed before filtering."
            self._try((plan or self._best).changed(reason, center=True), CLEAR_DB)

    def try_shifting(self) -> None:
        for plan in self._shifted(self._best) if self._may_gain else ():
            # Near-end talk or noise can hide the gain, so for sound the cross-correlation is proof enough.
            self._try(plan, -SLIGHT_DB if self._can_align and not self._best.shift else SLIGHT_DB)
            self.try_centring(plan)  # An offset and a delay can each hide the gain from mending the other.

    def try_aligning(self) -> None:
        if self._can_align and self._may_gain and self._is_open("align") and self.delay:
            reason = "Alignment is on, to take out delay and drift between x and d."
            is_beyond = self.delay.peak - self._best.shift >= self._best.config.taps
            self._try(self._best.changed(reason, align=True), SLIGHT_DB if is_beyond else CLEAR_DB)

    def try_instead(self, settings: dict[str, Any]) -> None:
        """Try another filter. Of two that are about as good, the shorter is kept."""
        best, plan = self._best.config, self._best.changed(**settings)
        margin = CLEAR_DB if best.preset else SLIGHT_DB if plan.config.taps > best.taps else -_SHORTER_DB
        if self._may_shift and (self._may_gain or plan.shift):
            plan = next(iter(self._shifted(plan)), plan.shifted(0))
        self._try(plan, margin)

    def result(self) -> Plan:
        """The best plan, with x early enough that clock drift will not make it late before the end."""
        if not (self._clock_drift < 0 and self._may_shift and self._frames > len(self._excerpt.d) and self.delay):
            return self._best
        slip = max(_DRIFT_MARGIN * self._clock_drift * self._frames, -_ALIGNABLE * longest_delay(self._rate))
        return self._best.shifted(min(self._best.shift, round(self.delay.start + slip)))

    @property
    def _may_gain(self) -> bool:
        return self.score.reduction_db < AMPLE_DB

    def _is_open(self, stage: str) -> bool:
        """Whether a stage is off without the user having said so."""
        return stage not in self._best.settings and not getattr(self._best.config, stage)

    def _shifted(self, plan: Plan) -> list[Plan]:
        """The plan with x shifted, if x is late, or leads by more than the filter holds and cannot be aligned."""
        delay, taps = self.delay if self._may_shift else None, plan.config.taps
        if delay and (delay.late or (delay.peak >= taps and not self._can_align)):
            return [plan.shifted(shift) for shift in shifts_for(delay, taps)]
        return []

    def _try(self, plan: Plan, margin_db: float) -> None:
        """Keep `plan` if it leaves an error that is smaller by the margin."""
        needs_monitor = plan.config.rule.dynamics().goal is not None
        f = Filter.from_config(plan.changed(monitor=needs_monitor).config)
        if (reached := score(f, self._excerpt, plan.shift)).reduction_db > self.score.reduction_db + margin_db:
            self._best, self.score, self._clock_drift = plan, reached, 1e-6 * (f.report().drift_ppm or 0)
