"""What to change, in plain sentences. A filter that is doing well gets none.

Numbers are rounded coarsely, so that a sentence holds still from one report to the next.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from momentap.config import Config
from momentap.monitor.collect.trial import changes
from momentap.monitor.estimate.estimates import Estimates
from momentap.monitor.explain.hum import on_hum
from momentap.monitor.explain.timing import Timing
from momentap.monitor.explain.verdict import is_chasing, is_swamped
from momentap.monitor.report import State, Suggestion
from momentap.references import Mains, Past

_SETTLING = 5  # time constants, after which both figures are there
_MISSED = 1.5  # A goal is missed when the whole interval lies above this many times it.


class _Terms(NamedTuple):
    """What users call x and d."""

    x: str
    d: str
    unrelated: str


def _terms(config: Config) -> _Terms:
    if config.reference is not None:
        return _Terms("The signal", "The signal", "Nothing in the signal can be predicted, so it all stays in e.")
    if config.preset in ("echo", "voice"):
        check = "Check that x is what the loudspeaker plays, and that the microphone can hear it."
        return _Terms("The far end", "The microphone", f"No echo of the far end is found. {check}")
    return _Terms("x", "d", "x does not explain d. Check that they are the right signals, and that x comes first.")


def suggest(found: Estimates, state: State, stable: float | None) -> Suggestion | None:
    """A stable step for a filter that runs away, and else what a trial found. `stable` is from the failed call."""
    if state in ("diverging", "diverged"):
        step, is_mended = found.rule.step, bool(stable) or is_swamped(found)
        stable = stable or found.stable_step
        if not (step and stable) or (step <= stable and is_mended):
            return None
        return Suggestion(changes={"step": _round_down(min(stable, step / 2))})
    trial = found.trial
    if state in ("idle", "unrelated") or not trial.best or trial.settled != found.progress.settled or is_chasing(found):
        return None
    return Suggestion(changes=changes(found.config.rule, trial.best), gain_db=round(trial.gain_db, 1))


def advise(found: Estimates, state: State, timing: Timing, suggestion: Suggestion | None) -> list[str]:
    config = found.config
    if state in ("diverging", "diverged"):
        return [_on_divergence(found, state, suggestion)]
    if state == "converging" and is_swamped(found):
        return [
            "The weights ran away, and are slowly coming back. The step is stable now: reset the filter to be quick."
        ]
    if isinstance(config.reference, Mains) and found.position and (found.is_adapting or not found.input):
        return [on_hum(found)]
    if state == "idle":
        return [_on_idle(found)]
    mistimed = timing.sentences(config)
    if state == "unrelated":
        return [*(mistimed or [_terms(config).unrelated]), *_on_length(found)]
    if timing.late:
        return mistimed
    advice = [*mistimed, *_on_chasing(found), *_on_change(found, state), *_on_length(found), *_on_offset(found)]
    if suggestion:
        advice.append(_on_suggestion(found, state, suggestion))
    if state == "steady" and not (mistimed or found.bursty):
        advice += _on_spare_taps(found)
    return [*advice, *_on_goal(found, state), *_on_settling(found, state)]


def _round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(value))
    return max(each for digit in (0.5, 1, 2, 5) if (each := float(f"{digit}e{power}")) <= value)


def _on_divergence(found: Estimates, state: State, suggestion: Suggestion | None) -> str:
    if found.config.rule.automatic:
        return "The error has jumped far above d. The filter will start over by itself."
    what = "The filter is diverging." if state == "diverging" else "The last call diverged, and was undone."
    if suggestion is None and found.rule.step and is_swamped(found):
        return f"{what} The step is stable now, but the weights have run away: reset the filter."
    remedy = f"Lower the step to {suggestion.changes['step']:g}" if suggestion else "Adapt more slowly"
    reset = " Then reset it, since the weights have run away." if is_swamped(found) else ""
    return f"{what} {remedy}, or leave the step out and the filter chooses.{reset}"


def _on_idle(found: Estimates) -> str:
    terms = _terms(found.config)
    if not found.position:
        return "No samples have come yet."
    if not found.input > 0:
        return f"{terms.x} is silent, so there is nothing to learn from."
    if not found.desired > 0:
        return f"{terms.d} is silent, so there is nothing to learn."
    return f"The weights are held: adaptation is off, or {terms.x.lower()} is too faint to learn from."


def _on_chasing(found: Estimates) -> Iterator[str]:
    if not is_chasing(found):
        return
    if found.config.reference is None:
        remedy = "To measure the response, use noise for x, or the identify preset."
        yield f"The error is small only because the weights chase a narrow x. They are not the response. {remedy}"
    else:
        yield "The filter is so fast that it also takes out what it should leave. Adapt more slowly."


def _on_change(found: Estimates, state: State) -> Iterator[str]:
    if state == "changed":
        yield f"The system moved at about sample {int(found.progress.changed) * found.stride:,}."
    if state in ("changed", "tracking") and found.annealed and not found.config.rule.automatic:
        yield "A step that keeps falling follows a change slowly. Reset the filter, or use a constant step."


def _on_length(found: Estimates) -> Iterator[str]:
    config = found.config
    if found.is_truncated and config.preset in ("echo", "voice") and config.rate:
        yield f"The echo lasts longer than the filter. Try tail={2 * config.taps / config.rate:.2g}."
    elif found.is_truncated:
        yield f"The response is longer than the filter. Try {2 * config.taps} taps."


def _on_offset(found: Estimates) -> Iterator[str]:
    steady = found.progress.settled and not (found.config.center or found.is_exact)
    if steady and found.oldest.frames > 3 and found.stats.spectra[0, 1, 0] > 0.6:
        yield "Most of the error is an offset or a slow wander. Turn on center to remove it."


def _on_suggestion(found: Estimates, state: State, suggestion: Suggestion) -> str:
    ((name, value),) = suggestion.changes.items()
    if not found.trial.is_faster:
        cause, cost = "The weights' jitter adds to the error.", ", but would be slower to follow a change"
    elif state == "tracking":
        cause, cost = "The filter lags behind a system that keeps moving.", ""
    else:
        cause, cost = "The filter learns slowly.", " while it was learning"
    return f"{cause} Set {name}={value:.15g}: a copy that ran so had {suggestion.gain_db} dB less error{cost}."


def _on_spare_taps(found: Estimates) -> Iterator[str]:
    config, measured = found.config, found.measured
    if config.taps < 32 or config.align or isinstance(config.reference, Past):
        return
    if not (measured and measured.covariance and found.oldest.time_constants > 10):
        return
    # In regressor order the last tap is first. The mean of ten time constants keeps a fifth of the jitter.
    tail = np.cumsum(np.abs(found.stats.mean(0)) ** 2)[config.inputs - 1 :: config.inputs]
    needed = config.taps - int(np.searchsorted(tail, min(measured.covariance / 2, tail[-1] / 1000)))
    if 0 < needed <= config.taps // 4:
        yield f"The response ends by tap {needed} of {config.taps}. A shorter filter would learn faster."


def _on_goal(found: Estimates, state: State) -> Iterator[str]:
    goal, measured = found.rule.goal, found.measured
    if not (goal and measured and measured.misadjustment > _MISSED * goal) or found.is_exact:
        return
    missed = f"The misadjustment of {goal:g} that was asked for is not met"
    if state == "tracking":
        yield f"{missed}: the filter lags behind a system that keeps moving. Leave it out, and the filter chooses."
    elif state != "steady":
        yield f"{missed} yet: the filter is still learning."
    elif measured.low > _MISSED * goal:
        yield f"{missed}: these signals vary too much for the step to hold it."


def _on_settling(found: Estimates, state: State) -> Iterator[str]:
    if found.model and found.model.caveat:
        yield found.model.caveat
    elif state == "converging" and found.decay_rate and found.progress.adapted * found.decay_rate < 1:
        needed = 2 * _round_down(_SETTLING / found.decay_rate)
        yield f"There have been too few samples for the weights to settle. That takes some {needed:,.0f} at this pace."
