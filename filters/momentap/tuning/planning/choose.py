"""The plan for a new filter or an earlier one.

A change is kept only if it clearly helps, so clean signals get just what the library would do. A rule with a step of
the user's own is the textbook recursion on the signals as they are.
"""

import math
from numbers import Integral
from typing import Any

import numpy as np

from momentap.config import Config
from momentap.errors import InputError
from momentap.filter import Filter
from momentap.stages.alignment.delay import estimate_delay
from momentap.tuning.excerpts import ever_louder
from momentap.tuning.planning import candidates, prefit
from momentap.tuning.planning.mistakes import refuse_equal, refuse_swapped
from momentap.tuning.planning.offset import distant_shift
from momentap.tuning.planning.plan import Plan
from momentap.tuning.planning.search import Search, shifts_for
from momentap.tuning.source import Block, Source, lined_up
from momentap.tuning.thresholds import CLEAR_DB, NOTABLE_DB, RELATED_DB
from momentap.tuning.trial import errors, reduction_db

_PEAK_ERROR = 4  # Samples by which the strongest tap may miss the peak of the cross-correlation.
_MOST_TRIED_BYTES = 1 << 28  # A trial copies its filter many times, and takes twice its memory.
_LONGEST_SHIFT = 1 << 24  # Samples, for a pipe, whose length is unknown.


def plan_new(source: Source, given: dict[str, Any], shift: int | None) -> Plan:
    """Complete the settings that were `given`. `shift` is None unless the user chose it."""
    plan = _from_the_source(source, given, _checked(source, shift))
    lengths = candidates.lengths(source, plan)
    first = plan.changed(**lengths[0])
    config = first.config
    if source.is_pipe or not config.x_channels or not (config.rule.automatic or config.align):
        return first
    may_shift = shift is None and given.get("align") is not False
    if not config.rule.automatic or config.nbytes > _MOST_TRIED_BYTES:  # A given step could diverge in a trial.
        delays = (estimate_delay(*excerpt, source.rate) for excerpt in ever_louder(source, config))
        found = next(filter(None, delays), None)
        return first.shifted(shifts_for(found, config.taps)[0]) if found and found.late and may_shift else first

    def searched(excerpt: Block) -> Search:
        search = Search(source, excerpt, first, may_shift)
        search.try_stages()
        if may_shift and config.align and config.preset:
            refuse_swapped(source, excerpt, first, search)
        _try_filters(search, source, excerpt, given, lengths)
        return search

    for index, excerpt in enumerate(ever_louder(source, config)):
        if shift is None:
            refuse_equal(source, excerpt)
        search = searched(excerpt)
        is_related = search.score.reduction_db > RELATED_DB
        if may_shift and not (is_related or index) and (distant := distant_shift(source)):
            for moved in map(searched, ever_louder(source, config, distant)):
                if moved.score.typical_db > max(search.score.typical_db, 0) + NOTABLE_DB:
                    return moved.result().shifted(moved.result().shift + distant)
        if is_related or source.frames == len(excerpt.d) or search.delay or search.best.weights is not None:
            return search.result()
    return first


def _try_filters(
    search: Search, source: Source, excerpt: Block, given: dict[str, Any], lengths: list[dict[str, Any]]
) -> None:
    if given.keys() & {"rule", "preset", "misadjustment"}:
        search.try_lengths(lengths[1:])
    elif rate := candidates.audio_rate(source):
        if prefit.is_tonal(excerpt.x, rate):
            search.try_for_tones(given.get("taps") or round(prefit.TONE_TAPS_SECONDS * rate), rate)
        else:
            search.try_lengths(lengths[1:])
    else:
        shorter = [each for each in lengths[1:] if each["taps"] < lengths[0]["taps"]]
        search.try_long_memory()
        search.try_lengths(shorter)
        search.try_long_memory()  # At the right length, its gain stands out better from chance.
        if search.try_short_memories():  # The lengths were judged by weights that lagged.
            search.try_lengths([lengths[0], *shorter])
            search.try_short_memories()
        search.try_lengths(lengths[1 + len(shorter) :])
        search.try_for_still_system(given.get("taps") or max(each["taps"] for each in lengths))


def plan_continued(source: Source, earlier: Filter, shift: int | None) -> Plan:
    """Check that the signals suit an earlier filter, and find the shift of x that its weights expect."""
    config = earlier.config
    if (source.inputs, source.outputs) != (config.x_channels, config.d_channels):
        raise InputError(
            f"the saved filter takes {config.x_channels} columns of x and {config.d_channels} of d, "
            f"but the input has {source.inputs} and {source.outputs}"
        )
    if source.rate and config.rate and source.rate != config.rate:
        raise InputError(f"the saved filter is for {config.rate:g} Hz, but the input is at {source.rate:g} Hz")
    plan = Plan({}, _checked(source, shift))
    if shift is not None or source.is_pipe or not config.x_channels:
        return plan
    for excerpt in ever_louder(source, config):
        if (unshifted := _held_db(earlier, excerpt, 0)) > RELATED_DB:
            break
        if found := estimate_delay(*excerpt, source.rate):
            strongest = int(np.abs(earlier.weights).reshape(config.taps, -1).max(axis=1).argmax())
            guess = found.peak - strongest - round(earlier.report().delay or 0)
            shifts = [*range(guess - _PEAK_ERROR, guess + _PEAK_ERROR + 1), *shifts_for(found, config.taps)]
            reached, best = max((_held_db(earlier, excerpt, n), n) for n in shifts)
            if reached > unshifted + CLEAR_DB:
                return plan.shifted(best)
            is_textbook = not (config.rule.automatic or config.align)
            return plan.shifted(shifts_for(found, config.taps)[0]) if found.late and not is_textbook else plan
    return plan


def takes_x(given: dict[str, Any]) -> bool:
    """Whether the filter needs a reference. The rate may not be known yet, and any will do to find out."""
    return not given.keys() & {"preset", "reference"} or bool(Config.parse({"rate": 48_000} | given).x_channels)


def _held_db(earlier: Filter, excerpt: Block, shift: int) -> float:
    """The reduction by a filter's weights as they are."""
    if abs(shift) >= len(excerpt.d):
        return -math.inf
    e = errors(earlier.copy(), excerpt, shift, adapt=False)
    d, e = lined_up(*excerpt, shift).d[len(e) // 2 :], e[len(e) // 2 :]
    return reduction_db(d - d.mean(axis=0), e)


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
