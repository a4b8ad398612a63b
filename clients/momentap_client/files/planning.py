"""Choosing what the user left open, by trying it on an excerpt.

A change is kept only if it clearly helps, so clean files get just what the library would do. A rule with a step of
the user's own is the textbook recursion on the files as they are.
"""

from typing import Any

import numpy as np

import momentap as mt
from momentap.config import Config
from momentap.errors import InputError
from momentap.presets.base import MOST_FOR_RLS, Signals
from momentap.stages.alignment.delay import estimate_delay
from momentap_client.files.contest import CLEARLY, Contest, Plan, shifts_for
from momentap_client.files.pair import Pair
from momentap_client.files.trials import excerpts, reduction_db

_WORKING = 6.0  # A reduction, in decibels, that shows x and d to be related.
_USUAL_RATE, _ROOM_SECONDS, _MOST_LOUDSPEAKERS = 16_000, 0.256, 8
_SAMPLES_A_WEIGHT, _MOST_WEIGHTS = 16, 1 << 16


def plan_new(pair: Pair, given: dict[str, Any], shift: int | None) -> Plan:
    """Complete the settings that were `given`. `shift` is None unless the user chose it."""
    plan = _from_the_files(pair, given, shift or 0)
    first, *others = _candidates(pair, plan)
    plan = plan.changed(**first)
    config = plan.config
    if pair.is_pipe or not config.x_channels or not (config.rule.automatic or config.align):
        return plan
    may_shift = shift is None and given.get("align") is not False
    for x, d in excerpts(pair, config):
        if not config.rule.automatic:  # A step of the user's own could diverge in a trial.
            if found := estimate_delay(x, d, pair.rate):
                return plan.shifted(shifts_for(found, config.taps)[0]) if found.late and may_shift else plan
            continue
        contest = Contest(pair, x, d, plan, may_shift)
        contest.try_centring()
        contest.try_shifting()
        contest.try_aligning()
        for other in others:
            contest.try_instead(other)
        if contest.score > _WORKING or pair.frames == len(d) or contest.found:
            return contest.winner()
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
    if shift is not None or pair.is_pipe or not config.x_channels or not (config.rule.automatic or config.align):
        return plan
    for x, d in excerpts(pair, config):
        if (unshifted := reduction_db(earlier.copy(), x, d, 0, adapt=False)) > _WORKING:
            break
        if found := estimate_delay(x, d, pair.rate):
            strongest = int(np.abs(earlier.weights).reshape(config.taps, -1).max(axis=1).argmax())
            guess = found.peak - strongest - round(earlier.report().delay or 0)
            # The strongest tap is seldom exactly where the signals correlate best.
            shifts = [*range(guess - 4, guess + 5), *shifts_for(found, config.taps)]
            score, best = max((reduction_db(earlier.copy(), x, d, each, adapt=False), each) for each in shifts)
            if score > unshifted + CLEARLY:
                return plan.shifted(best)
            return plan.shifted(shifts_for(found, config.taps)[0]) if found.late else plan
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


def _candidates(pair: Pair, plan: Plan) -> list[dict[str, Any]]:
    """Changes to the plan that suit this kind of file, the likeliest first."""
    if plan.settings.keys() & {"preset", "taps"}:
        return [{}]
    rate, frames = Signals(rate=pair.rate or _USUAL_RATE).audio_rate, pair.frames or np.inf
    is_audio = pair.is_sound and not pair.is_complex and 0 < rate <= frames
    most = min(frames / _SAMPLES_A_WEIGHT, _MOST_WEIGHTS) / pair.inputs
    lengths = (round(_ROOM_SECONDS * rate), 1024, 256, 64) if is_audio else (32, 16, 8, 4, 2, 64, 128, 256, 1024)
    found: list[dict[str, Any]] = [
        {"taps": taps} for taps in lengths if taps <= most and _is_affordable(plan.changed(taps=taps).config)
    ] or [{"taps": 1}]
    if "rule" in plan.settings:
        return found
    if not is_audio:
        return [each | {"rule": "rls" if each["taps"] * pair.inputs <= MOST_FOR_RLS else "nlms"} for each in found]
    if pair.rate and pair.inputs <= _MOST_LOUDSPEAKERS:
        return [{"preset": "echo"}, *({"preset": None} | each for each in found)]
    return found


def _is_affordable(config: Config) -> bool:
    """Not so for a long filter with a rule whose work grows with the square of its length."""
    return config.size <= MOST_FOR_RLS or config.rule.work(config) < config.size**2
