"""Choosing what the user left open, by trying it on an excerpt.

e is taken before each update, so its power is an honest score: a longer filter wins only if it predicts better.
A change is kept only if it clearly helps, and clean files therefore get just what the library would do.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import momentap as mt
from momentap.config import Config
from momentap.errors import InputError
from momentap_client.files.filtering import filtered
from momentap_client.files.pair import Pair
from momentap_client.files.recording import Samples

_CLEARLY = 10 ** (-1 / 10)  # A change must take 1 dB off the error.
_FINE = 10 ** (-30 / 10)  # Below this share of d, no fault of timing is worth looking for.
_EXCERPT_SECONDS, _EXCERPT_SAMPLES, _EXCERPT_VALUES = 20, 1 << 16, 1 << 21
_TRIAL_WORK = 8e9  # Multiply-adds.
_AUDIO_RATES = (8000, 192_000)


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    """For `Config`."""
    shift: int = 0
    """Samples by which x is delayed on its way to the filter; negative if it is taken early."""
    notes: tuple[str, ...] = ()

    def with_(self, note: str | None = None, **settings: Any) -> "Plan":
        return Plan(self.settings | settings, self.shift, self.notes + ((note,) if note else ()))

    def shifted(self, shift: int, lag: int) -> "Plan":
        if shift < 0:
            note = f"The reference is late: x is taken {-shift} samples early, so that it comes before its effect in d."
        else:
            note = f"d lags x by {lag} samples, so x is delayed by {shift}."
        return replace(self, shift=shift, notes=(*self.notes, note))


def plan_new(pair: Pair, given: dict[str, Any], shift: int | None) -> Plan:
    """Complete the settings that were `given`. `shift` is None unless the user chose it."""
    plan, alternatives = _first_guess(pair, given)
    plan = replace(plan, shift=shift or 0)
    config = Config.parse(plan.settings)
    as_it_is = not config.rule.guarded and not given.get("align")
    if pair.is_pipe or not config.x_channels or as_it_is:
        return plan
    loudest = 0.0
    for x, d in _excerpts(pair, config):
        # A recording may open with silence or faint noise: look again only where it gets much louder.
        if (power := float(np.var(x, axis=0).sum())) > 4 * loudest:
            loudest = power
            trials = _Trials(x, d, plan, config.rule.guarded)
            related = _mend(trials, given, pair, may_shift=shift is None)
            for change in alternatives:
                trials.attempt(trials.best.with_(**change), _CLEARLY**3 if config.preset else _CLEARLY**0.2)
            if related or trials.error < 0.25 or pair.frames == len(d):
                return trials.best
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
    x, d = next(_excerpts(pair, config))

    def error(shift: int) -> float:
        return _error(earlier.copy(), x, d, shift, adapt=False)

    if (unshifted := error(0)) < 0.25 or not (found := _find_delay(x, d, pair.rate)):
        return plan
    strongest = int(np.abs(earlier.weights).reshape(config.taps, -1).max(axis=1).argmax())
    guess = found.peak - strongest - round(earlier.report().delay or 0)
    # The strongest tap is seldom exactly where the signals correlate best.
    least, best = min((error(shift), shift) for shift in {found.start, *range(guess - 4, guess + 5)})
    if least < unshifted * _CLEARLY**3:
        return plan.shifted(best, found.peak)
    return plan.shifted(found.start, found.peak) if found.late and unshifted > _CLEARLY else plan


def _first_guess(pair: Pair, given: dict[str, Any]) -> tuple[Plan, list[dict[str, Any]]]:
    """Settings that suit this kind of file, and others to try."""
    known = {"outputs": pair.outputs} | ({"inputs": pair.inputs} if pair.inputs else {})
    known |= ({"rate": pair.rate} if pair.rate else {}) | ({"dtype": "complex128"} if pair.is_complex else {})
    plan = Plan(known | given)
    if "preset" in given:
        try:
            Config.parse(plan.settings)
        except InputError as error:
            if pair.rate or "rate" not in str(error):
                raise
            if not pair.clock_rate:
                raise InputError(f"{error}. The input does not state its rate: give --rate") from None
            note = f"The rate is taken from the time column as {pair.clock_rate:g} Hz; --rate overrides it."
            return plan.with_(note, rate=pair.clock_rate), []
    if "preset" in given or "taps" in given:
        return plan, []
    rate, frames = pair.rate or 16_000, pair.frames or 1 << 40
    is_audio = pair.is_sound and not pair.is_complex and _AUDIO_RATES[0] <= rate <= _AUDIO_RATES[1] and frames >= rate

    def affordable(taps: int, rule: Any) -> bool:
        """Whether there are samples enough to learn so many taps, and the work stays moderate."""
        size = taps * pair.inputs
        return 16 * size <= frames and Config.parse(plan.settings | {"taps": taps, "rule": rule}).work <= max(
            size * 8, 20_000
        )

    rule = given.get("rule")
    lengths = (round(0.256 * rate), 1024, 256, 64) if is_audio else (32, 2, 4, 8, 16, 64, 256, 1024)
    rules = [rule] if rule or "misadjustment" in given else ["nlms"] if is_audio else ["rls", "nlms"]
    options: list[dict[str, Any]] = [
        {"taps": taps, "rule": each}
        for taps in lengths
        if (each := next((each for each in rules if taps * pair.inputs <= 1 << 16 and affordable(taps, each)), False))
        is not False
    ] or [{"taps": 1, "rule": rules[-1]}]
    if is_audio and pair.rate and pair.inputs == 1 and not given.keys() & {"rule", "misadjustment"}:
        return plan.with_(preset="echo"), [{"preset": None} | option for option in options]
    return plan.with_(**options[0]), options[1:]


class _Trials:
    """The best plan so far on one excerpt."""

    def __init__(self, x: Samples, d: Samples, first: Plan, active: bool) -> None:
        self.x, self.d, self.best, self._active = x, d, first, active
        self.error = self._score(first)

    def attempt(self, plan: Plan, margin: float = _CLEARLY) -> None:
        if (error := self._score(plan)) < self.error * margin:
            self.best, self.error = plan, error

    def impose(self, plan: Plan) -> None:
        self.best, self.error = plan, self._score(plan)

    def _score(self, plan: Plan) -> float:
        if not self._active:  # A step of the user's own might diverge here.
            return 1.0
        return _error(mt.Filter(**plan.settings | _unmonitored(plan)), self.x, self.d, plan.shift)


def _unmonitored(plan: Plan) -> dict[str, Any]:
    return {} if Config.parse(plan.settings).rule.dynamics().goal else {"monitor": False}


def _mend(trials: _Trials, given: dict[str, Any], pair: Pair, may_shift: bool) -> bool:
    """Deal with offsets, a late reference, delay and drift. Return whether x and d proved to be related."""
    config = Config.parse(trials.best.settings)
    has_offset = any((np.abs(s.mean(axis=0)) > 0.1 * s.std(axis=0)).any() for s in (trials.x, trials.d))
    if has_offset and not config.center and "center" not in given:
        trials.attempt(trials.best.with_("The signals have offsets, which are removed before filtering.", center=True))
    if trials.error < _FINE:
        return True
    found = _find_delay(trials.x, trials.d, pair.rate)
    if found is None:
        return False
    may_align = not config.align and "align" not in given
    can_align = bool(pair.rate) and len(trials.d) >= 4 * (pair.rate or 0) >= 4 * _AUDIO_RATES[0]
    if may_shift and given.get("align") is not False:
        if found.late and config.align:
            trials.impose(trials.best.shifted(found.start, found.peak))
        elif found.late or (found.start > 0 and may_align and not can_align):
            trials.attempt(trials.best.shifted(found.start, found.peak))
    if may_align and can_align:
        trials.attempt(trials.best.with_("Alignment is on, to take out delay and drift between x and d.", align=True))
    return True


def _find_delay(x: Samples, d: Samples, rate: float | None) -> Any:
    from momentap.conditioning.delay import estimate_delay

    return estimate_delay(x, d, rate)


def _error(f: "mt.Filter", x: Samples, d: Samples, shift: int, adapt: bool = True) -> float:
    """The power of e in the second half, as a share of the variance of d."""
    count = max(len(d) - abs(shift), 0)
    if count < 4:
        return np.inf
    block = x[max(-shift, 0) :][:count], d[max(shift, 0) :][:count]
    e = np.concatenate([e for *_, e in filtered(f, iter([block]), adapt)])[count // 2 :]
    return float(np.mean(np.abs(e) ** 2) / max(np.var(block[1][count // 2 :], axis=0).mean(), 1e-300))


def _excerpts(pair: Pair, config: Config) -> Iterator[tuple[Samples, Samples]]:
    """The recording in stretches that are long enough to judge by, and short enough to be quick."""
    length = max(int(_EXCERPT_SECONDS * (pair.rate or 0)), _EXCERPT_SAMPLES)
    length = int(max(min(length, _EXCERPT_VALUES / (pair.inputs + pair.outputs), _TRIAL_WORK / config.work), 64))
    held: list[tuple[Samples, Samples]] = []
    count, first = 0, True
    for x, d in pair.blocks():
        while len(d):
            room = length - count
            held.append((x[:room], d[:room]))
            count, x, d = count + len(d[:room]), x[room:], d[room:]
            if count == length:
                yield _joined(held)
                held, count, first = [], 0, False
    if held and (first or 4 * count >= length):
        yield _joined(held)


def _joined(blocks: list[tuple[Samples, Samples]]) -> tuple[Samples, Samples]:
    x, d = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return x, d
