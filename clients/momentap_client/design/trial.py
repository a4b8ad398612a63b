"""Running a real filter on the samples analysed, to set beside what theory predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from momentap import DivergenceError, Filter, theory
from momentap.formulas.arrays import Array
from momentap_client.design.excerpt import Excerpt
from momentap_client.design.problem import Problem, lined_up
from momentap_client.files.filtering import filtered


@dataclass(frozen=True)
class Trial:
    """What one filter did."""

    config: dict[str, Any]
    shift: int
    """Samples by which x was delayed on its way to the filter."""
    e: Array
    """In time with the problem's d; infinite if the filter diverged."""
    reduction_db: float


def try_filter(config: dict[str, Any], shift: int, excerpt: Excerpt, problem: Problem) -> Trial:
    """Run a new filter over the excerpt as it was recorded, offsets and all."""
    x, d = lined_up(excerpt.x, excerpt.d, shift)
    e = excerpt.d - excerpt.d.mean()  # Where the shift leaves no x, nothing is removed.
    try:
        pieces = [piece[-1] for piece in filtered(Filter(**config, monitor=False), iter([(x, d[:, None])]))]
    except DivergenceError:
        return Trial(config, shift, np.full(len(problem.d), np.inf), -np.inf)
    e[max(shift, 0) :][: len(d)] = np.concatenate(pieces)[:, 0]
    _, e = lined_up(excerpt.x, e, problem.delay)
    with np.errstate(over="ignore", divide="ignore"):
        return Trial(config, shift, e, problem.reduction_db(float(np.sum(np.abs(e[problem.half :]) ** 2))))


def measured_misadjustment(problem: Problem, setting: theory.Setting, trial: Trial) -> float | None:
    """Return the excess error in the second half over the noise, if the filter has settled by then.

    e less the Wiener filter's error is the weight error's doing, unless a stage has changed the signals too.
    """
    noise_power = problem.modes.noise_power
    (left,) = problem.modes.learning_curve(problem.clock[problem.half], setting.step, setting.momentum)
    staged = trial.config.keys() & {"align", "center"}
    if staged or left > 1.25 * setting.misadjustment * noise_power or problem.optimum.noise_power < noise_power:
        return None
    with np.errstate(over="ignore"):
        excess = np.sum(np.abs((trial.e - problem.optimum.noise)[problem.half :]) ** 2)
    return float(excess / (max(problem.clock[-1] - problem.clock[problem.half], 1) * noise_power))
