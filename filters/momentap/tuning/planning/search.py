"""The configuration search: change one setting at a time, and keep the change if a trial shows a gain."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from momentap.presets.base import Signals
from momentap.stages.alignment.delay import Delay, estimate_delay, longest_delay
from momentap.tuning.planning import candidates, prefit
from momentap.tuning.planning.plan import Plan
from momentap.tuning.source import Block, Samples, Source, lined_up
from momentap.tuning.thresholds import AMPLE_DB, BETTER_DB, CLEAR_DB, NOTABLE_DB, SLIGHT_DB, SURE, has_offset
from momentap.tuning.trial import Score, score, short_horizon

_ALIGNING_SECONDS = 4  # Alignment needs about this much sound to find a delay and gain from it.
_UNLESS_WORSE = -0.02, -SURE  # A filter that jitters less may lose what chance explains, and so many dB besides.
_IF_BETTER = 0.0, 1.0  # Any gain beyond one standard error.
_SMALL_DB = 0.1  # Under a loud wanted signal, the gain from removing an error 16 dB below it.
_RIVALS = 2  # If so many lengths do not beat the echo preset, shorter ones will not either.
_LEVEL_FRAMES, _STEADY = 200, 16  # x is steady if its loud and its quiet frames are within 12 dB.
_SAMPLES_A_WEIGHT, _FEWEST_FOR_A_FIT = 8, 512  # The least from which weights are fitted beforehand.
_STILL_MEMORY = 4  # In lengths of the recording.
_DRIFT_MARGIN = 1.2  # The clock drift in an excerpt may understate that of the whole by this factor.
_ALIGNABLE = 0.9  # The share of the longest delay that a shift may leave to alignment.
_ONSET_PART = 32  # A soft onset is found late, so 1/32 of the taps come before it.
_PEAK_PARTS = (2, 8)  # The peak lies within the first half of the taps, or the first eighth.


def shifts_for(delay: Delay, taps: int) -> list[int]:
    """Shifts of x that put the response's start inside the filter, or else at least its peak."""
    return list(dict.fromkeys(max(delay.start - taps // _ONSET_PART, delay.peak - taps // n) for n in _PEAK_PARTS))


class Search:
    """Keeps the best plan so far on an excerpt of the source.

    A filter that jitters less, being shorter or slower, is kept unless it is surely worse. One that jitters more
    must be surely better. Under a loud wanted signal, chance is larger than many real differences.
    """

    def __init__(self, source: Source, excerpt: Block, first: Plan, may_shift: bool) -> None:
        self._excerpt, self._may_shift = excerpt, may_shift
        self._frames, self._rate = source.frames or len(excerpt.d), source.rate
        self._is_sound = bool(candidates.audio_rate(source))
        self._is_whole = len(excerpt.d) >= self._frames
        self._can_align = 0 < _ALIGNING_SECONDS * Signals(rate=source.rate).audio_rate <= self._frames
        self._horizon: int | None = None  # Samples of each stretch that count, once the system is known to move.
        self.best = first
        self.score, self._clock_drift = self._trial(first)

    @cached_property
    def delay(self) -> Delay | None:
        """Where the response lies. It is estimated only when needed, as that takes longer than a trial."""
        return estimate_delay(*self._excerpt, self._rate)

    @cached_property
    def is_steady(self) -> bool:
        """Whether x keeps its level, as the noise of a machine does and speech does not."""
        frames = np.array_split(self._excerpt.x, min(_LEVEL_FRAMES, len(self._excerpt.x)))
        quiet, loud = np.percentile([np.var(frame, axis=0).sum() for frame in frames], [10, 90])
        return bool(loud < _STEADY * quiet)

    @property
    def may_gain(self) -> bool:
        return self.score.reduction_db < AMPLE_DB

    def try_stages(self) -> None:
        """Mend offsets, delay and drift."""
        self._try_centring(self.best)
        for plan in self._shifted(self.best) if self.may_gain else ():
            # Near-end talk or noise can hide the gain, so for sound the cross-correlation is proof enough.
            self._try_stage(plan, -SLIGHT_DB if self._can_align and not self.best.shift else SLIGHT_DB)
            self._try_centring(plan)  # An offset and a delay can each hide the gain from mending the other.
        if self._can_align and self.may_gain and self._is_open("align") and self.delay:
            reason = "Alignment is on, to take out delay and drift between x and d."
            is_beyond = self.delay.peak - self.best.shift >= self.best.config.taps
            self._try_stage(self.best.changed(reason, align=True), SLIGHT_DB if is_beyond else CLEAR_DB)

    def try_lengths(self, changes: list[dict[str, Any]]) -> None:
        for index, settings in enumerate(changes):
            best = self.best.config
            if best.preset and index == _RIVALS:
                return
            plan = self.best.changed(**candidates.keeping_memory(best, settings))
            if self._may_shift and (self.may_gain or plan.shift):
                plan = next(iter(self._shifted(plan)), plan.shifted(0))
            if best.preset:  # Echo is worth its preset for the talk and the drift that the excerpt may lack.
                self._try_filter(plan, *_IF_BETTER if self.is_steady else (CLEAR_DB, SURE))
            else:
                self._try_filter(plan, *_UNLESS_WORSE if plan.config.taps <= best.taps else (SLIGHT_DB, SURE))

    def try_long_memory(self) -> None:
        for rule in candidates.long_memory(self.best.config, self._excerpt) if self._is_coloured else ():
            self._try_filter(self.best.changed(rule=rule), *_UNLESS_WORSE if self._is_whole else (_SMALL_DB, SURE))

    def try_short_memories(self) -> bool:
        """Return whether one did better, which shows that the system moves."""
        horizon, before = short_horizon(self.score.span(self._excerpt.x)), self.best
        for rule in candidates.short_memories(self.best.config):
            margin = SLIGHT_DB if self.best.config.rule.name == rule["name"] else CLEAR_DB
            if self._try_filter(self.best.changed(rule=rule), margin, SURE, horizon):
                self._horizon = horizon
        return self.best is not before

    def try_for_tones(self, taps: int, rate: float) -> None:
        """Slow filters for a tonal x, with which a shift means nothing."""
        reason = "x is steady tones, so the filter starts from least squares and adapts slowly, to spare the rest of d."
        plan = self.best.shifted(0) if self._may_shift else self.best
        plan = plan.changed(
            reason, preset=None, taps=taps, center=plan.settings.get("center", has_offset(*self._excerpt))
        )
        # The longest memory would be slow to mend a change in samples that no trial has seen.
        memories = [rate * seconds for seconds in prefit.TONE_MEMORIES[not self._is_whole :]]
        self._try_prefitted(plan, prefit.fit_in_pauses, memories)

    def try_for_still_system(self, most_taps: int) -> None:
        """A slow filter for a short recording, in which chance resemblance to the wanted signal is strong."""
        if self._is_whole and self._horizon is None and self._is_coloured:
            reason = "The system stands still, so the filter starts from least squares and adapts slowly."
            plan = self.best.changed(reason, taps=min(2 * self.best.config.taps, most_taps))
            self._try_prefitted(plan, prefit.fit_between_bands, [_STILL_MEMORY * self._frames])

    def result(self) -> Plan:
        """The best plan, with x early enough that clock drift will not make it late before the end."""
        if not (self._clock_drift < 0 and self._may_shift and not self._is_whole and self.delay):
            return self.best
        slip = max(_DRIFT_MARGIN * self._clock_drift * self._frames, -_ALIGNABLE * longest_delay(self._rate))
        return self.best.shifted(min(self.best.shift, round(self.delay.start + slip)))

    @property
    def _is_coloured(self) -> bool:
        """Whether x and the wanted signal both are. Only then does jitter cancel the latter."""
        return self.score.span(self._excerpt.x) > 1

    def _is_open(self, stage: str) -> bool:
        """Whether a stage is off without the user having said so."""
        return stage not in self.best.settings and not getattr(self.best.config, stage)

    def _shifted(self, plan: Plan) -> list[Plan]:
        """The plan with x shifted, if x is late, or leads by more than the filter holds and cannot be aligned."""
        delay, taps = self.delay if self._may_shift else None, plan.config.taps
        if delay and (delay.late or (delay.peak >= taps and not self._can_align)):
            return [plan.shifted(shift) for shift in shifts_for(delay, taps)]
        return []

    def _try_centring(self, plan: Plan) -> None:
        if self._is_open("center") and has_offset(*self._excerpt, *self.score.errors):
            reason = "The signals have offsets, which are removed before filtering."
            self._try_stage(plan.changed(reason, center=True), BETTER_DB)

    def _try_prefitted(self, plan: Plan, fit: Callable[[Block, int, bool], Samples], memories: list[float]) -> None:
        """The trials' weights know only the samples before those that score them. The plan's know them all."""
        (x, d), config = lined_up(*self._excerpt, plan.shift), plan.config
        if len(x) < max(_SAMPLES_A_WEIGHT * config.size, _FEWEST_FOR_A_FIT):
            return
        plan = replace(plan, weights=fit(Block(x[: len(x) // 2], d[: len(x) // 2]), config.taps, config.center))
        margin, doubt = _UNLESS_WORSE
        for memory in memories:
            if self._try_filter(plan.changed(rule=prefit.slow_rule(x, config.taps, memory)), margin, doubt):
                margin, doubt = SLIGHT_DB, SURE
        if self.best.weights is not None:
            self.best = replace(self.best, weights=fit(Block(x, d), config.taps, config.center))

    def _try_stage(self, plan: Plan, margin_db: float) -> None:
        """Keep `plan` if it leaves an error that is smaller by the margin."""
        reached, drift = self._trial(plan)
        if reached.reduction_db > self.score.reduction_db + margin_db:
            self._keep(plan, reached, drift)

    def _try_filter(self, plan: Plan, margin_db: float, doubt: float, horizon: int | None = None) -> bool:
        """Keep `plan` if it gains the margin and `doubt` standard errors more. Return whether it was kept."""
        if plan == self.best:
            return False
        reached, drift = self._trial(plan)
        gain, error = reached.gain_over(self.score, horizon or self._horizon, pooled=not self._is_sound)
        # Chance excuses only a small loss: on few samples it would excuse any.
        needed = margin_db + float(np.clip(doubt * error, -SLIGHT_DB, NOTABLE_DB))
        if gain > needed:
            self._keep(plan, reached, drift)
        return gain > needed

    def _trial(self, plan: Plan) -> tuple[Score, float]:
        """The score, and the clock drift that the filter found."""
        f = plan.for_trial().new_filter()
        return score(f, self._excerpt, plan.shift), 1e-6 * (f.report().drift_ppm or 0)

    def _keep(self, plan: Plan, reached: Score, clock_drift: float) -> None:
        self.best, self.score, self._clock_drift = plan, reached, clock_drift
