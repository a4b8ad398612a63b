"""Choosing the step and the momentum, and checking the choice on the recording."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from momentap import theory
from momentap.errors import InputError
from momentap.tuning.design.problem import USUAL_GOAL, Problem
from momentap.tuning.design.trial import TOLERANCE, Trial, measured_misadjustment, try_filter
from momentap.tuning.excerpts import Excerpt
from momentap.tuning.thresholds import CLEAR_DB, NOTABLE_DB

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


def choose(problem: Problem, excerpt: Excerpt, peak: float, goal: float | None, rate: float | None) -> Choice:
    """Return the fastest setting for the goal that holds up in a real run. `peak` is the largest ‖u‖²."""
    modes = problem.modes
    even = peak < _UNEVEN * theory.burst_energy(trace=modes.trace, largest=float(modes.eigenvalues.max()))
    # No LMS update magnifies the weight error while μ‖u‖² ≤ 2, so this has 3 dB to spare. Momentum has no such bound.
    ceiling = math.inf if even else 1 / peak

    def setting_at(goal: float) -> theory.Setting:
        return theory.fastest_setting(modes, goal) if even else theory.setting_for(modes, goal, ceiling=ceiling)

    def attempt(setting: theory.Setting) -> tuple[theory.Setting, Trial]:
        setting = _rounded(modes, setting)
        return setting, try_filter(_config(problem, setting), problem.delay, excerpt, problem)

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
    if not math.isfinite(trial.reduction_db):
        raise InputError("no fixed step keeps a filter stable on these signals: leave the step to `run`")
    if problem.delay > 0:
        # A filter that finds the delay by itself serves live signals too, and follows a drifting clock.
        aligned = try_filter(trial.config | {"align": True} | ({"rate": rate} if rate else {}), 0, excerpt, problem)
        trial = aligned if aligned.reduction_db > trial.reduction_db - NOTABLE_DB else trial
    return Choice(goal=goal, ceiling=ceiling, backed_off=setting is not first, setting=setting, trial=trial)


def _rounded(modes: theory.Modes, setting: theory.Setting) -> theory.Setting:
    """The same effective step, in numbers that people can type."""
    gap = float(f"{1 - setting.momentum:.2g}")
    step = theory.effective_step(setting.step, setting.momentum) * gap
    return theory.Setting.of(modes, float(f"{step:.3g}"), round(1 - gap, 15))


def _config(problem: Problem, setting: theory.Setting) -> dict[str, Any]:
    rule: dict[str, Any] = {"name": "lms", "step": setting.step}
    if setting.momentum:
        rule |= {"name": "momentum", "momentum": setting.momentum}
    config: dict[str, Any] = {"taps": problem.taps, "rule": rule}
    if problem.x.shape[1] > 1:
        config["inputs"] = problem.x.shape[1]
    if np.iscomplexobj(problem.d):
        config["dtype"] = "complex128"
    if problem.offset is not None:
        config["center"] = True
    return config
