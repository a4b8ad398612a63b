"""Choosing what the user left open, by trying it on an excerpt.

A change is kept only if it clearly helps, so clean files get just what the library would do. A rule with a step of
the user's own is the textbook recursion on the files as they are.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

import momentap as mt
from momentap.conditioning.delay import Delay, estimate_delay
from momentap.config import Config
from momentap.errors import InputError
from momentap_client.files.pair import Pair
from momentap_client.files.recording import Samples
from momentap_client.files.trials import excerpts, reduction_db

# Decibels that a change must gain: a filter of another length, and a change to what the filter is given.
_SLIGHTLY, _CLEARLY = 0.3, 3.0
_WORKING, _FINE = 6.0, 30.0  # Reductions that show x and d to be related, and that leave no fault worth a search.
_AUDIO_RATES, _USUAL_RATE = (8000, 192_000), 16_000
_ROOM_SECONDS, _ALIGNING_SECONDS = 0.256, 4
_SAMPLES_A_WEIGHT, _MOST_RLS_WEIGHTS, _MOST_WEIGHTS = 16, 128, 1 << 16


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    """For `Config`."""
    shift: int = 0
    """Samples by which x is delayed on its way to the filter; negative if it is taken early."""
    notes: tuple[str, ...] = ()

    @property
    def config(self) -> Config:
        return Config.parse(self.settings)

    def changed(self, *notes: str, **settings: Any) -> Self:
        return replace(self, settings=self.settings | settings, notes=self.notes + notes)

    def shifted(self, shift: int, lag: int) -> Self:
        if shift < 0:
            note = f"The reference is late: x is taken {-shift:,} samples early, so that it precedes its effect in d."
        else:
            note = f"d lags x by {lag:,} samples, so x is delayed by {shift:,}."
        return replace(self, shift=shift, notes=(*self.notes, note))


def plan_new(pair: Pair, given: dict[str, Any], shift: int | None) -> Plan:
    """Complete the settings that were `given`. `shift` is None unless the user chose it."""
    plan = _from_the_files(pair, given, shift or 0)
    first, *others = _candidates(pair, given)
    plan = plan.changed(**first)
    config = plan.config
    if pair.is_pipe or not config.x_channels or not (config.rule.guarded or config.align):
        return plan
    for x, d in excerpts(pair, config):
        found = estimate_delay(x, d, pair.rate)
        may_shift = shift is None and given.get("align") is not False
        if not config.rule.guarded:  # A step of the user's own could diverge in a trial.
            if found:
                return plan.shifted(found.start, found.peak) if found.late and may_shift else plan
            continue
        contest = _Contest(x, d, plan)
        if "center" not in given:
            _try_centring(contest)
        if found and contest.score < _FINE:
            if may_shift:
                _try_shifting(contest, found, streaming=_can_align(pair))
            if "align" not in given and _can_align(pair):
                _try_aligning(contest, found)
        for other in others:
            contest.enter(contest.best.changed(**other), _CLEARLY if contest.best.config.preset else _SLIGHTLY)
        if found or contest.score > _WORKING or pair.frames == len(d):
            return contest.best
    return plan


def plan_continued(pair: Pair, earlier: "mt.Filter", shift: int | None) -> Plan:
    """Check that the files suit an earlier filter, and find the shift of x that its weights expect."""
    config = earlier.config
    if (pair.inputs, pair.outputs) != (config.x_channels, config.outputs):
        raise InputError(
            f"the saved filter takes {config.x_channels} columns of x and {config.outputs} of d, "
            f"but the input has {pair.inputs} and {pair.outputs}"
        )
    if pair.rate and config.rate and pair.rate != config.rate:
        raise InputError(f"the saved filter is for {config.rate:g} Hz, but the input is at {pair.rate:g} Hz")
    plan = Plan({}, shift or 0)
    if shift is not None or pair.is_pipe or not config.x_channels or not (config.rule.guarded or config.align):
        return plan
    for x, d in excerpts(pair, config):
        if (unshifted := reduction_db(earlier.copy(), x, d, 0, adapt=False)) > _WORKING:
            break
        if found := estimate_delay(x, d, pair.rate):
            strongest = int(np.abs(earlier.weights).reshape(config.taps, -1).max(axis=1).argmax())
            guess = found.peak - strongest - round(earlier.report().delay or 0)
            # The strongest tap is seldom exactly where the signals correlate best.
            shifts = [*range(guess - 4, guess + 5), *_shifts(found, config.taps)]
            score, best = max((reduction_db(earlier.copy(), x, d, each, adapt=False), each) for each in shifts)
            if score > unshifted + _CLEARLY:
                return plan.shifted(best, found.peak)
            return plan.shifted(_shifts(found, config.taps)[0], found.peak) if found.late else plan
    return plan


def _from_the_files(pair: Pair, given: dict[str, Any], shift: int) -> Plan:
    known: dict[str, Any] = {"outputs": pair.outputs}
    known |= {"inputs": pair.inputs} if pair.inputs else {}
    known |= {"rate": pair.rate} if pair.rate else {}
    known |= {"dtype": "complex128"} if pair.is_complex else {}
    plan = Plan(known | given, shift)
    if pair.rate or "preset" not in given:
        return plan
    try:
        Config.parse(plan.settings)
    except InputError as error:
        if "rate" not in str(error):
            raise
        if not pair.clock_rate:
            raise InputError(f"{error}. The input does not state its rate: give --rate") from None
        note = f"The rate is taken from the time column as {pair.clock_rate:g} Hz; --rate overrides it."
        return plan.changed(note, rate=pair.clock_rate)
    return plan


def _candidates(pair: Pair, given: dict[str, Any]) -> list[dict[str, Any]]:
    """Settings that suit this kind of file, the likeliest first."""
    if "preset" in given or "taps" in given:
        return [{}]
    rate, frames = pair.rate or _USUAL_RATE, pair.frames or np.inf
    is_audio = pair.is_sound and not pair.is_complex and _AUDIO_RATES[0] <= rate <= min(_AUDIO_RATES[1], frames)
    most = min(frames / _SAMPLES_A_WEIGHT, _MOST_WEIGHTS) / pair.inputs
    lengths = (round(_ROOM_SECONDS * rate), 1024, 256, 64) if is_audio else (32, 16, 8, 4, 2, 64, 128, 256, 1024)
    found: list[dict[str, Any]] = [{"taps": taps} for taps in lengths if taps <= most] or [{"taps": 1}]
    if "rule" in given:
        return found
    if not is_audio:
        return [each | {"rule": "rls" if each["taps"] * pair.inputs <= _MOST_RLS_WEIGHTS else "nlms"} for each in found]
    if pair.rate and pair.inputs == 1:
        return [{"preset": "echo"}, *({"preset": None} | each for each in found)]
    return found


class _Contest:
    """The best plan so far on one excerpt."""

    def __init__(self, x: Samples, d: Samples, first: Plan) -> None:
        self.x, self.d, self.best, self.score = x, d, first, -np.inf
        self.enter(first, 0)

    def enter(self, plan: Plan, margin: float) -> None:
        """Keep `plan` if it leaves an error that is smaller by `margin` decibels."""
        steered = plan.config.rule.dynamics().goal is not None
        f = mt.Filter.from_config(plan.changed(monitor=steered).config)
        score = reduction_db(f, self.x, self.d, plan.shift)
        if score > self.score + margin:
            self.best, self.score = plan, score


def _try_centring(contest: _Contest) -> None:
    signals = contest.x, contest.d
    if not contest.best.config.center and any((abs(s.mean(axis=0)) > 0.1 * s.std(axis=0)).any() for s in signals):
        note = "The signals have offsets, which are removed before filtering."
        contest.enter(contest.best.changed(note, center=True), _CLEARLY)


def _try_shifting(contest: _Contest, found: Delay, streaming: bool) -> None:
    """Mend a late reference, and a long delay unless alignment can find that while `streaming`."""
    plan, config = contest.best, contest.best.config
    if found.late or (found.peak >= config.taps and not streaming):
        for shift in _shifts(found, config.taps):
            contest.enter(plan.shifted(shift, found.peak), _SLIGHTLY)


def _try_aligning(contest: _Contest, found: Delay) -> None:
    plan, config = contest.best, contest.best.config
    if not config.align:
        note = "Alignment is on, to take out delay and drift between x and d."
        contest.enter(plan.changed(note, align=True), _SLIGHTLY if found.peak - plan.shift >= config.taps else _CLEARLY)


def _can_align(pair: Pair) -> bool:
    rate = pair.rate or 0
    return rate >= _AUDIO_RATES[0] and (pair.frames or np.inf) >= _ALIGNING_SECONDS * rate


def _shifts(found: Delay, taps: int) -> list[int]:
    """Shifts of x that put the response's start inside the filter, or else at least its peak."""
    return list(dict.fromkeys(max(found.start, found.peak - taps // part) for part in (2, 8)))
