"""Choosing what the user left open, by trying it on an excerpt.

A change is kept only if it clearly helps, so clean signals get just what the library would do. A rule with a step of
the user's own is the textbook recursion on the signals as they are.
"""

from numbers import Integral
from typing import Any

import numpy as np

from momentap.config import Config
from momentap.errors import InputError
from momentap.filter import Filter
from momentap.presets.base import MOST_FOR_RLS, Signals
from momentap.stages.alignment.delay import estimate_delay
from momentap.tuning.excerpts import ever_louder
from momentap.tuning.search import Search, shifts_for
from momentap.tuning.source import Source
from momentap.tuning.thresholds import CLEAR_DB, RELATED_DB
from momentap.tuning.trial import Plan, score

_USUAL_RATE = 16_000  # Hz, for sound that states none.
_ROOM_SECONDS, _MOST_LOUDSPEAKERS = 0.256, 8  # What the echo preset is made for.
_SOUND_TAPS, _DATA_TAPS = (1024, 256, 64), (32, 16, 8, 4, 2, 64, 128, 256, 1024)  # The likeliest first.
_SAMPLES_A_WEIGHT, _MOST_WEIGHTS = 16, 1 << 16  # A longer filter would not converge within its trial.
_PEAK_ERROR = 4  # Samples by which the strongest tap may miss the peak of the cross-correlation.
_LONGEST_SHIFT = 1 << 24  # Samples, for a pipe, whose length is unknown.


def plan_new(source: Source, given: dict[str, Any], shift: int | None) -> Plan:
    """Complete the settings that were `given`. `shift` is None unless the user chose it."""
    plan = _from_the_source(source, given, _checked(source, shift))
    first, *others = _candidates(source, plan)
    plan = plan.changed(**first)
    config = plan.config
    if not _may_try(source, config):
        return plan
    may_shift = shift is None and given.get("align") is not False
    for excerpt in ever_louder(source, config):
        if not config.rule.automatic:  # A step of the user's own could diverge in a trial.
            if found := estimate_delay(*excerpt, source.rate):
                return plan.shifted(shifts_for(found, config.taps)[0]) if found.late and may_shift else plan
            continue
        search = Search(source, excerpt, plan, may_shift)
        search.try_centring()
        search.try_shifting()
        search.try_aligning()
        for other in others:
            search.try_instead(other)
        if search.score.reduction_db > RELATED_DB or source.frames == len(excerpt.d) or search.delay:
            return search.result()
    return plan


def plan_continued(source: Source, earlier: Filter, shift: int | None) -> Plan:
    """Check that the signals suit an earlier filter, and find the shift of x that its weights expect."""
    config = earlier.config
    if (source.inputs, source.outputs) != (config.x_channels, config.outputs):
        raise InputError(
            f"the saved filter takes {config.x_channels} columns of x and {config.outputs} of d, "
            f"but the input has {source.inputs} and {source.outputs}"
        )
    if source.rate and config.rate and source.rate != config.rate:
        raise InputError(f"the saved filter is for {config.rate:g} Hz, but the input is at {source.rate:g} Hz")
    plan = Plan({}, _checked(source, shift))
    if shift is not None or not _may_try(source, config):
        return plan
    for excerpt in ever_louder(source, config):
        if (unshifted := score(earlier.copy(), excerpt, 0, adapt=False).reduction_db) > RELATED_DB:
            break
        if found := estimate_delay(*excerpt, source.rate):
            strongest = int(np.abs(earlier.weights).reshape(config.taps, -1).max(axis=1).argmax())
            guess = found.peak - strongest - round(earlier.report().delay or 0)
            shifts = [*range(guess - _PEAK_ERROR, guess + _PEAK_ERROR + 1), *shifts_for(found, config.taps)]
            reached, best = max((score(earlier.copy(), excerpt, n, adapt=False).reduction_db, n) for n in shifts)
            if reached > unshifted + CLEAR_DB:
                return plan.shifted(best)
            return plan.shifted(shifts_for(found, config.taps)[0]) if found.late else plan
    return plan


def takes_x(given: dict[str, Any]) -> bool:
    """Whether the filter needs a reference. The rate may not be known yet, and any will do to find out."""
    return not given.keys() & {"preset", "reference"} or bool(Config.parse({"rate": 48_000} | given).x_channels)


def _may_try(source: Source, config: Config) -> bool:
    return not source.is_pipe and bool(config.x_channels) and (config.rule.automatic or config.align)


def _checked(source: Source, shift: int | None) -> int:
    if not isinstance(shift or 0, Integral):
        raise InputError(f"{source.option('shift')} is a whole number of samples, not {shift!r}")
    if abs(shift or 0) >= (source.frames or _LONGEST_SHIFT):
        raise InputError(f"{source.option('shift')} {shift} is longer than the recording")
    return int(shift or 0)


def _from_the_source(source: Source, given: dict[str, Any], shift: int) -> Plan:
    known: dict[str, Any] = {"outputs": source.outputs}
    known |= {"inputs": source.inputs} if source.inputs else {}
    known |= {"rate": source.rate} if source.rate else {}
    known |= {"dtype": "complex128"} if source.is_complex else {}
    plan = Plan(known | given, shift)
    if source.rate or "preset" not in given:
        return plan
    try:
        Config.parse(plan.settings)
    except InputError as error:
        if "rate" not in str(error):
            raise
        option = source.option("rate")
        if not source.clock_rate:
            raise InputError(f"{error}. The input does not state its rate: give {option}") from None
        note = f"The rate is taken from the time column as {source.clock_rate:g} Hz; {option} overrides it."
        return plan.changed(note, rate=source.clock_rate)
    return plan


def _candidates(source: Source, plan: Plan) -> list[dict[str, Any]]:
    """Changes to the plan that suit this kind of signal, the likeliest first."""
    if plan.settings.keys() & {"preset", "taps"}:
        return [{}]
    rate, frames = Signals(rate=source.rate or _USUAL_RATE).audio_rate, source.frames or np.inf
    is_audio = source.is_sound and not source.is_complex and 0 < rate <= frames
    most = min(frames / _SAMPLES_A_WEIGHT, _MOST_WEIGHTS) / source.inputs
    lengths = (round(_ROOM_SECONDS * rate), *_SOUND_TAPS) if is_audio else _DATA_TAPS
    found: list[dict[str, Any]] = [
        {"taps": taps} for taps in lengths if taps <= most and _is_affordable(plan.changed(taps=taps).config)
    ] or [{"taps": 1}]
    if "rule" in plan.settings:
        return found
    if not is_audio:
        return [each | {"rule": "rls" if each["taps"] * source.inputs <= MOST_FOR_RLS else "nlms"} for each in found]
    if source.rate and source.inputs <= _MOST_LOUDSPEAKERS:
        return [{"preset": "echo"}, *({"preset": None} | each for each in found)]
    return found


def _is_affordable(config: Config) -> bool:
    """Not so for a long filter with a rule whose work grows with the square of its length."""
    return config.size <= MOST_FOR_RLS or config.work < config.outputs * config.size**2
