"""The whole job, from a recording to the answer."""

import math
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from momentap import theory
from momentap.errors import InputError
from momentap.presets.base import DEFAULT_RULE
from momentap.tuning.arrays import ArraySource
from momentap.tuning.design import length
from momentap.tuning.design.choice import Choice, choose
from momentap.tuning.design.plot import draw_design
from momentap.tuning.design.problem import Problem, analyse, doubled
from momentap.tuning.design.result import Alternative, Design, Figures, Prediction
from momentap.tuning.design.trial import Trial, measured_misadjustment, try_filter
from momentap.tuning.excerpts import Excerpt, loudest, peak_energy
from momentap.tuning.planning import plan_new
from momentap.tuning.source import Source
from momentap.tuning.thresholds import AMPLE_DB, BETTER_DB, CLEAR_DB, SLIGHT_DB

_NEARLY = 0.99  # A share that counts as the whole.
_LEAST_GOAL, _MOST_GOAL = 1e-6, 0.5  # The misadjustments that the theory can design for.


def design(
    x: Any, d: Any, rate: float | None = None, *, taps: int | None = None, misadjustment: float | None = None
) -> Design:
    """Recommend taps, a fixed step and momentum for arrays, as `momentap design` does for files, and try them."""
    if x is None:
        raise InputError("x is missing: a design needs a reference and a desired signal")
    return study(ArraySource(x, d, rate), taps, misadjustment)


def study(source: Source, taps: int | None, misadjustment: float | None) -> Design:
    """Design a filter for the first column of d."""
    if taps is not None and not (isinstance(taps, Integral) and taps >= 1):
        raise InputError(f"{source.option('taps')} must be a whole number, at least 1")
    if misadjustment is not None and not _LEAST_GOAL <= misadjustment <= _MOST_GOAL:
        limits = f"from {_LEAST_GOAL:g} to {_MOST_GOAL:g}, where 0.05 means 5%"
        raise InputError(f"{source.option('misadjustment')} must be {limits}")
    excerpt = loudest(source.blocks())
    problem = analyse(source, excerpt.x, excerpt.d, taps and int(taps))
    choice = _choice(source, excerpt, problem, misadjustment)
    # Least squares took the movement for noise, and left out taps that matter to a filter which follows it.
    while choice.problem.moves and taps is None and (longer := doubled(problem)):
        other_choice = _choice(source, excerpt, longer, misadjustment)
        if other_choice.trial.reduction_db < choice.trial.reduction_db + SLIGHT_DB:
            break
        problem, choice = longer, other_choice
    problem = choice.problem
    setting, trial, other = choice.setting, choice.trial, _alternative(source, excerpt, problem, choice)
    answer = Design(
        config=trial.config,
        shift=trial.shift,
        taps=problem.taps,
        step=setting.step,
        momentum=setting.momentum,
        c=theory.c_value(setting.step, setting.momentum),
        effective_step=theory.effective_step(setting.step, setting.momentum),
        samples=len(excerpt.d),
        predicted=Prediction(
            reduction_db=problem.predicted_db(setting),
            misadjustment=setting.misadjustment,
            lag=setting.lag,
            convergence_time=setting.convergence_time,
            final_reduction_db=problem.best_db - 10 * math.log10(1 + setting.misadjustment + setting.lag),
        ),
        measured=Figures(
            reduction_db=trial.reduction_db, misadjustment=measured_misadjustment(problem, setting, trial)
        ),
        alternative=Alternative.model_validate(other, from_attributes=True) if other else None,
        notes=[*_notes_on_signals(source, excerpt, problem, choice), *_notes_on_step(problem, choice)],
    )
    answer._draw = partial(draw_design, problem, choice, other)
    return answer


def _choice(source: Source, excerpt: Excerpt, problem: Problem, misadjustment: float | None) -> Choice:
    # A step must survive the loudest moment, which may lie outside the loudest stretch.
    whole = [excerpt.x] if source.is_pipe or len(excerpt.d) == excerpt.total else (x for x, _ in source.blocks())
    offset = np.zeros(1) if problem.offset is None else problem.offset
    return choose(problem, excerpt, peak_energy((x - offset for x in whole), problem.taps), misadjustment, source.rate)


def _alternative(source: Source, excerpt: Excerpt, problem: Problem, choice: Choice) -> Trial | None:
    """The filter that tunes itself, if it does clearly better than the best fixed step."""
    reached = choice.trial.reduction_db
    if choice.ceiling == math.inf and reached > AMPLE_DB and abs(reached - problem.best_db) < BETTER_DB:
        return None
    try:
        plan = plan_new(source, {}, None)
    except InputError:  # `run` would refuse these signals, so it is no alternative.
        return None
    if plan.weights is not None:  # Settings alone would not describe it.
        plan = plan_new(source, {"rule": DEFAULT_RULE}, None)
    config = {name: value for name, value in plan.settings.items() if name != "outputs" and value is not None}
    trial = try_filter(config, plan.shift, excerpt, problem)
    return trial if trial.reduction_db > reached + BETTER_DB else None


def _notes_on_signals(source: Source, excerpt: Excerpt, problem: Problem, choice: Choice) -> Iterator[str]:
    if source.outputs > 1:
        yield "The design is for the first column of d."
    if (count := len(excerpt.d)) < excerpt.total:
        first, last = excerpt.start + 1, excerpt.start + count
        yield f"The design rests on the loudest stretch, samples {first:,} to {last:,} of {excerpt.total:,}."
    if problem.offset is not None:
        yield "The signals have offsets. The step is for a filter that removes them, and reductions leave them out."
    if problem.delay < 0:
        yield f"x comes after its effect on d. Unless the two are swapped, take x {-problem.delay:,} samples early."
    elif problem.delay:
        remedy = "delay x by as much" if choice.trial.shift else "alignment removes that"
        yield f"d lags x by {problem.delay:,} samples or a little more: {remedy}."
    enough = length.enough_taps(problem.errors)
    if min(problem.errors.values()) > _NEARLY:
        yield "x explains less than 1% of d."
    elif problem.taps < enough:
        yield f"The response is longer than the filter: it calls for {enough:,} taps."
    elif enough == max(problem.errors):
        yield "The response may be longer still: no longer filter could be tried."


def _notes_on_step(problem: Problem, choice: Choice) -> Iterator[str]:
    setting, goal = choice.setting, choice.goal
    if problem.moves:
        best = theory.tracking_setting(problem.modes, ceiling=choice.ceiling).misadjustment
        yield f"The system seems to move. Jitter plus lag is least at a misadjustment of {best:.2g}."
    if choice.backed_off:
        yield "The step that theory gives did worse in a run than predicted, so a smaller one is recommended."
    elif setting.misadjustment < 0.9 * goal and not problem.moves:
        cause = "the loudest moment of x" if setting.step > _NEARLY * choice.ceiling else "stability"
        yield f"The step is limited by {cause}, and not by the misadjustment."
    if choice.ceiling < math.inf:
        yield "The level of x varies widely, which suits a fixed step badly and makes the predictions rough."
    if setting.convergence_time > len(problem.d):
        yield "The filter does not converge within these samples."
    gap = choice.trial.reduction_db - problem.predicted_db(setting)
    if not problem.moves and gap > BETTER_DB and choice.trial.reduction_db > problem.best_db:
        yield "The filter beats every fixed one: the system changes, or the noise is predictable from its past."
    elif abs(gap) > CLEAR_DB:
        yield "The run departs from the prediction, so trust the measured figure."
