"""What to change, in plain sentences. A filter that is doing well gets none."""

from collections.abc import Iterator

import numpy as np

from momentap.monitor.collect.statistics import tracking_score
from momentap.monitor.estimate.estimates import Estimates
from momentap.monitor.explain.timing import TimingWatch
from momentap.monitor.report import State

#: The misadjustment that advice aims for. It costs 0.2 dB.
_AIM = 0.05


def advise(found: Estimates, state: State, timing: TimingWatch | None) -> list[str]:
    if state == "diverging":
        return [_on_divergence(found)]
    if state == "idle":
        return [_on_idle(found)]
    # Searching for a delay takes milliseconds, so it is left to filters that may have one.
    mistimed = timing.advice() if timing and (state == "unrelated" or _may_be_mistimed(found)) else []
    if state == "unrelated":
        unrelated = "x does not explain d. Check that they are the right signals, and that x comes first."
        return [*(mistimed or [unrelated]), *_on_length(found)]
    advice = [*mistimed, *_on_change(found, state), *_on_length(found), *_on_offset(found)]
    if state == "steady" and not (mistimed or found.bursty):
        advice += [*_on_step(found), *_on_spare_taps(found)]
    return [*advice, *_on_figures(found)]


def _may_be_mistimed(found: Estimates) -> bool:
    """Whether much of d is left, and something other than plain noise may be the reason."""
    left = found.oldest.residual / found.oldest.desired
    moving = found.progress.changed or _is_tracking(found)
    least = 1e-4 if moving else 0.05 if found.bursty or found.is_truncated else 0.8
    return bool((moving or found.progress.time_constants > 3) and left > least)


def _is_tracking(found: Estimates) -> bool:
    """Whether the weights do clearly better than their own mean."""
    window = found.oldest
    return bool(window.residual > (1.05 if tracking_score(window) > 3 else 1.5) * window.error)


def _on_divergence(found: Estimates) -> str:
    config, step = found.config, found.rule.step
    trace = found.input * config.size
    stable = (
        config.rule.stable_step(trace, found.modes.largest if found.modes else trace, config.size) if trace else None
    )
    if config.rule.automatic:
        return "The error has jumped far above d. The filter will start over by itself."
    remedy = f"Lower the step to {min(stable, step / 2):.2g} or less" if stable and step else "Adapt more slowly"
    return f"The filter is diverging. {remedy}, or leave the step out and the filter chooses."


def _on_idle(found: Estimates) -> str:
    if not found.position:
        return "No samples have come yet."
    if not found.input > 0:
        return "x is silent, so there is nothing to learn from."
    if not found.desired > 0:
        return "d is silent, so there is nothing to learn."
    return "The weights are held: adaptation is off, or x is too faint to learn from."


def _on_change(found: Estimates, state: State) -> Iterator[str]:
    if state == "changed":
        yield f"The system moved at about sample {int(found.progress.changed) * found.config.sizes.stride:,}."
        if found.annealed and not found.config.rule.automatic:
            yield "A step that keeps falling follows a change slowly. Reset the filter, or use a constant step."


def _on_length(found: Estimates) -> Iterator[str]:
    if found.is_truncated:
        yield f"The response is longer than the filter. Try {2 * found.config.taps} taps."


def _on_offset(found: Estimates) -> Iterator[str]:
    steady = found.progress.settled and not (found.config.center or found.is_exact)
    if steady and found.oldest.frames > 3 and found.stats.spectra[0, 1, 0] > 0.6:
        yield "Most of the error is an offset or a slow wander. Turn on center to remove it."


def _on_step(found: Estimates) -> Iterator[str]:
    measured, rule, goal = found.measured, found.config.rule, found.rule.goal
    if _is_tracking(found):
        yield "The best weights keep moving, so the measured misadjustment includes their motion."
        return
    if measured is None or found.is_exact or goal or measured.low < _AIM or measured.misadjustment < 1.5 * _AIM:
        return
    value = measured.misadjustment
    ratio = value / (1 + value) * (1 + _AIM) / _AIM if value < 0.5 or found.rule.family else value / _AIM
    if found.predicted:
        ratio = max(ratio, value * (1 - found.normalised_step / 2) / _AIM + found.normalised_step / 2)
    if found.rule.family in ("lms", "nlms") and found.rule.step:
        change = "Halve the step" if 1.8 < ratio < 2.2 else "Lower the step"
        remedy = f"{change}, to {found.rule.step / ratio:.2g},"
    elif "misadjustment" in type(rule).model_fields:
        remedy = f"Set misadjustment={_AIM}"
    else:
        remedy = f"Adapt {ratio:.2g} times more slowly"
    yield f"The weights' jitter adds {value:.0%} to the error. {remedy} to reach {_AIM:.0%}, at the cost of speed."


def _on_spare_taps(found: Estimates) -> Iterator[str]:
    config, measured = found.config, found.measured
    if config.taps < 32 or config.align or not (measured and measured.covariance and found.oldest.time_constants > 10):
        return
    # In regressor order the last tap is first. The mean of ten time constants keeps a fifth of the jitter.
    tail = np.cumsum(np.abs(found.stats.means[0]) ** 2)[config.inputs - 1 :: config.inputs]
    needed = config.taps - int(np.searchsorted(tail, min(measured.covariance / 2, tail[-1] / 1000)))
    if 0 < needed <= config.taps // 4:
        yield f"The response ends by tap {needed} of {config.taps}. A shorter filter would learn faster."


def _on_figures(found: Estimates) -> Iterator[str]:
    """Why a figure is missing."""
    if found.caveat:
        yield found.caveat
    if found.annealed and not found.known:
        yield "The misadjustment of a falling step can be measured only against true_weights."
