"""Running a real filter on the samples analysed, to set beside what theory predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from momentap import theory
from momentap.errors import DivergenceError
from momentap.filter import Filter
from momentap.tuning.design.problem import Problem
from momentap.tuning.excerpts import Excerpt
from momentap.tuning.source import Block, Samples, lined_up
from momentap.tuning.trial import errors

TOLERANCE = 1.25
"""The factor, about 1 dB, by which a misadjustment may exceed its goal."""


@dataclass(frozen=True)
class Trial:
    """What one filter did."""

    config: dict[str, Any]
    shift: int
    """Samples by which x was delayed on its way to the filter."""
    e: Samples
    """In time with the problem's d; infinite if the filter diverged."""
    reduction_db: float


def try_filter(config: dict[str, Any], shift: int, excerpt: Excerpt, problem: Problem) -> Trial:
    """Run a new filter over the excerpt as it was recorded, offsets and all."""
    e = excerpt.d - excerpt.d.mean()  # Where the shift leaves no x, nothing is removed.
    try:
        left = errors(Filter(**config, monitor=False), Block(excerpt.x, excerpt.d[:, None]), shift)
    except DivergenceError:
        return Trial(config, shift, np.full(len(problem.d), np.inf), -np.inf)
    e[max(shift, 0) :][: len(left)] = left[:, 0]
    e = lined_up(excerpt.x, e, problem.delay).d
    with np.errstate(over="ignore", divide="ignore"):
        return Trial(config, shift, e, problem.reduction_db(float(np.sum(np.abs(e[problem.half :]) ** 2))))


def measured_misadjustment(problem: Problem, setting: theory.Setting, trial: Trial) -> float | None:
    """Return the excess error in the second half over the noise, if the filter has settled by then.

    The excess is e minus the Wiener filter's error. That does not hold if a stage has changed the signals,
    or the system moves.
    """
    noise_power = problem.modes.noise_power
    (left,) = problem.modes.learning_curve(problem.progress[problem.half], setting.step, setting.momentum)
    staged = trial.config.keys() & {"align", "center"}
    if (
        staged
        or problem.moves
        or left > TOLERANCE * setting.misadjustment * noise_power
        or problem.optimum.noise_power < noise_power
    ):
        return None
    with np.errstate(over="ignore"):
        excess = np.sum(np.abs((trial.e - problem.optimum.noise)[problem.half :]) ** 2)
    return float(excess / (max(problem.progress[-1] - problem.progress[problem.half], 1) * noise_power))
