"""Choosing the step and the momentum, and checking the choice on the recording."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from momentap import theory
from momentap.errors import DivergenceError, InputError
from momentap.filter import Filter
from momentap.tuning.design.moving import Movement, as_moving
from momentap.tuning.design.problem import USUAL_GOAL, Problem
from momentap.tuning.design.trial import TOLERANCE, Trial, measured_misadjustment, try_filter
from momentap.tuning.excerpts import Excerpt
from momentap.tuning.source import lined_up
from momentap.tuning.thresholds import CLEAR_DB, NOTABLE_DB, SLIGHT_DB
from momentap.tuning.trial import Score, score

_GOALS = tuple(USUAL_GOAL * 2**n for n in range(4))  # The first is taken unless the recording is too short for it.
_UNEVEN = 2  # ‖u‖² this far above a Gaussian input's bursts means that the level changes, as that of speech does.
_LEAST_SHARE = 1e-3  # The most by which loud noise scales the goals down.
_BACKOFF, _BACKOFFS = 1.5, 20  # A step that fails its trial is divided by this, at most so many times.


@dataclass(frozen=True)
class Choice:
    """A setting, and what it did."""

    goal: float
    ceiling: float
    """The effective step that the loudest moment allows; infinite if the level is even."""
    backed_off: bool
    """Whether the run called for a smaller step than theory did."""
    setting: theory.Setting
    trial: Trial
    problem: Problem
    """As the setting was chosen for it: with a drift, if the system moves."""


def choose(problem: Problem, excerpt: Excerpt, peak: float, goal: float | None, rate: float | None) -> Choice:
    """Return the best setting that holds up in a real run. `peak` is the largest ‖u‖²."""
    modes = problem.modes
    even = peak < _UNEVEN * theory.burst_energy(trace=modes.trace, largest=float(modes.eigenvalues.max()))
    # No LMS update magnifies the weight error while μ‖u‖² ≤ 2, so this has 3 dB to spare. Momentum has no such bound.
    ceiling = math.inf if even else 1 / peak
    choice = _for_still_system(problem, excerpt, ceiling, goal)
    trial_at = partial(_score, problem, excerpt)
    still = Score.failed() if goal else trial_at(choice.setting.step, choice.setting.momentum)
    if moving := as_moving(problem, ceiling, trial_at, still):
        tracking = _for_moving_system(moving, excerpt, ceiling, goal)
        choice = tracking if tracking.trial.reduction_db > choice.trial.reduction_db else choice
    if not math.isfinite((trial := choice.trial).reduction_db):
        raise InputError("no fixed step keeps a filter stable on these signals: leave the step to `run`")
    if problem.delay > 0:
        # A filter that finds the delay by itself serves live signals too, and follows a drifting clock.
        aligned = try_filter(trial.config | {"align": True} | ({"rate": rate} if rate else {}), 0, excerpt, problem)
        return replace(choice, trial=aligned) if aligned.reduction_db > trial.reduction_db - NOTABLE_DB else choice
    return choice


def _for_moving_system(movement: Movement, excerpt: Excerpt, ceiling: float, goal: float | None) -> Choice:
    """The step with the least jitter plus lag, or a smaller one if its jitter exceeds the user's goal."""
    problem, modes = movement.problem, movement.problem.modes
    setting = theory.tracking_setting(modes, ceiling=ceiling)
    if goal and setting.misadjustment > goal:
        setting = theory.setting_for(modes, goal)
    setting, trial = _attempt(problem, excerpt, setting)
    if movement.step < setting.step:
        smaller, result = _attempt(problem, excerpt, theory.Setting.of(modes, movement.step))
        if result.reduction_db > trial.reduction_db + SLIGHT_DB:
            return Choice(goal or smaller.misadjustment, ceiling, True, smaller, result, problem)
    return Choice(goal or setting.misadjustment, ceiling, False, setting, trial, problem)


def _for_still_system(problem: Problem, excerpt: Excerpt, ceiling: float, goal: float | None) -> Choice:
    """The fastest setting for the goal."""
    modes, even, attempt = problem.modes, ceiling == math.inf, partial(_attempt, problem, excerpt)

    def setting_at(goal: float) -> theory.Setting:
        return theory.fastest_setting(modes, goal) if even else theory.setting_for(modes, goal, ceiling=ceiling)

    # Where the noise is louder than what the filter can remove, the excess error must be small beside the latter.
    share = min(max(float(modes.excess.sum()) / modes.noise_power, _LEAST_SHARE), 1)
    settings = {each: setting_at(each) for each in ([goal] if goal else [share * each for each in _GOALS])}
    scores = {each: problem.predicted_db(setting) for each, setting in settings.items()}
    goal = min(each for each, score in scores.items() if score > max(scores.values()) - share * NOTABLE_DB / 4)
    setting, trial = attempt(settings[goal])
    first = setting
    for _ in range(_BACKOFFS):
        jittery = (measured_misadjustment(problem, setting, trial) or 0) > TOLERANCE * goal
        if not jittery and trial.reduction_db > problem.predicted_db(setting) - NOTABLE_DB:
            break
        # The signals are not what the theory assumes. A smaller step without momentum depends on that less.
        step = theory.effective_step(setting.step, setting.momentum) / _BACKOFF
        smaller, result = attempt(theory.Setting.of(modes, step))
        gain = result.reduction_db - trial.reduction_db
        if trial.reduction_db > -CLEAR_DB and gain < (0 if jittery else NOTABLE_DB / 4):
            break
        setting, trial = smaller, result
    return Choice(goal, ceiling, setting is not first, setting, trial, problem)


def _attempt(problem: Problem, excerpt: Excerpt, setting: theory.Setting) -> tuple[theory.Setting, Trial]:
    setting = _rounded(problem.modes, setting)
    return setting, try_filter(_config(problem, setting.step, setting.momentum), problem.delay, excerpt, problem)


def _score(problem: Problem, excerpt: Excerpt, step: float, momentum: float = 0.0) -> Score:
    """The trial with frozen weights, in time with the problem's d."""
    signals = lined_up(excerpt.x, excerpt.d[:, None], problem.delay)
    try:
        return score(Filter(**_config(problem, step, momentum), monitor=False), signals, 0)
    except DivergenceError:
        return Score.failed()


def _rounded(modes: theory.Modes, setting: theory.Setting) -> theory.Setting:
    """The same effective step, in numbers that people can type."""
    gap = float(f"{1 - setting.momentum:.2g}")
    step = theory.effective_step(setting.step, setting.momentum) * gap
    return theory.Setting.of(modes, float(f"{step:.3g}"), round(1 - gap, 15))


def _config(problem: Problem, step: float, momentum: float = 0.0) -> dict[str, Any]:
    rule: dict[str, Any] = {"name": "lms", "step": step}
    if momentum:
        rule |= {"name": "momentum", "momentum": momentum}
    config: dict[str, Any] = {"taps": problem.taps, "rule": rule}
    if problem.x.shape[1] > 1:
        config["inputs"] = problem.x.shape[1]
    if np.iscomplexobj(problem.d):
        config["dtype"] = "complex128"
    if problem.offset is not None:
        config["center"] = True
    return config
