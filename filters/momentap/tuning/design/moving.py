"""The step for a system that moves, from tracking theory fitted to trials on the recording.

To least squares the movement looks like noise, and so calls for a small step when it needs a large one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from momentap import theory
from momentap.tuning.design.problem import Problem
from momentap.tuning.thresholds import BETTER_DB, SLIGHT_DB, SURE
from momentap.tuning.trial import Score, gradient_span, short_horizon

_RATIO, _STEPS = 2.5, 8  # Steps are tried from the largest stable one down, in this ratio, and at most so many.
_LEAST_NOISE = 0.01  # The share of the least error that is taken to be noise, if the fit leaves none.


class Movement(NamedTuple):
    problem: Problem
    """With the noise and the drift that the trials show."""
    step: float
    """The best of those tried."""


def as_moving(problem: Problem, ceiling: float, trial: Callable[[float], Score], still: Score) -> Movement | None:
    """The problem as a random walk under noise, or None if no step shows that the system moves.

    A step shows it by beating every fixed filter, or by clearly beating `still`, the design for a still system.
    `trial` scores a step on the problem's d. Its weights are frozen, so cancelling the noise earns nothing.
    """
    modes = problem.modes
    most = min(theory.stable_step(trace=modes.trace, largest=modes.eigenvalues.max(), size=modes.size), ceiling)
    noise = problem.optimum.noise[:, None]
    horizon = short_horizon(gradient_span(problem.x, noise))
    scores: dict[float, Score] = {}
    best, gain, error = most, -np.inf, 0.0
    for step in most / _RATIO ** np.arange(_STEPS):
        if not (tried := trial(step)).e.size:
            continue
        scores[step] = tried
        fixed = tried._replace(e=noise[tried.starts[:, None] + np.arange(tried.e.shape[1])])
        if (reached := tried.gain_over(fixed, horizon)).db < gain:
            break
        best, (gain, error) = step, reached
    if not scores:
        return None
    over_still, doubt = scores[best].gain_over(still, horizon)
    if gain < SLIGHT_DB + SURE * error and over_still < BETTER_DB + SURE * doubt:
        return None
    # A smooth movement is like a random walk only near one step, so the fit takes the best and its neighbours.
    near = {step: score.power(horizon) for step, score in scores.items() if step < best * _RATIO**1.5}
    moving = _fitted(problem, near)
    return Movement(moving, best) if moving.moves else None


def _fitted(problem: Problem, powers: dict[float, float]) -> Problem:
    """Find the white noise and the equal drift of each weight that explain the error's power at these steps."""
    from scipy.optimize import nnls

    modes = problem.modes
    unit = replace(modes, noise_power=1, diffusion=modes.counts * modes.eigenvalues, drift=modes.counts / modes.trace)
    terms = np.array([[1 + unit.misadjustment(step), unit.lag(step)] for step in powers])
    (noise, drift), _ = nnls(terms / np.array([*powers.values()])[:, None], np.ones(len(powers)))
    noise = max(noise, _LEAST_NOISE * min(powers.values()))
    modes = replace(unit, noise_power=noise, diffusion=noise * unit.diffusion, drift=drift * np.asarray(unit.drift))
    optimum = theory.Wiener(problem.optimum.weights, np.full(len(problem.d), np.sqrt(noise)), noise)
    return replace(problem, optimum=optimum, modes=modes)
