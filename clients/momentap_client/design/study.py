"""The whole job, from the opened files to the answer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from momentap import theory
from momentap_client.design import length
from momentap_client.design.choice import Choice, choose
from momentap_client.design.excerpt import Excerpt, loudest, peak_energy
from momentap_client.design.problem import Problem, analyse
from momentap_client.design.result import Alternative, Design, Figures, Prediction
from momentap_client.design.trial import Trial, measured_misadjustment, try_filter
from momentap_client.files.pair import Pair
from momentap_client.files.planning import plan_new

_CLEARLY_DB = 1.5
_GOOD_DB = 20  # Below this, the best fixed filter may itself be held back by drift or a moving system.


@dataclass(frozen=True)
class Study:
    """The answer, and what a plot needs besides."""

    design: Design
    problem: Problem
    choice: Choice
    rival: Trial | None


def study(pair: Pair, taps: int | None = None, misadjustment: float | None = None) -> Study:
    """Design a filter for the first column of d."""
    excerpt = loudest(pair.blocks())
    problem = analyse(excerpt.x, excerpt.d, pair.rate, taps)
    # A step must survive the loudest moment, which may lie outside the loudest stretch.
    whole = [excerpt.x] if pair.is_pipe or len(excerpt.d) == excerpt.total else (x for x, _ in pair.blocks())
    offset = np.zeros(1) if problem.offset is None else problem.offset
    peak = peak_energy((x - offset for x in whole), problem.taps)
    choice = choose(problem, excerpt, peak, misadjustment, pair.rate)
    setting, trial, rival = choice.setting, choice.trial, _rival(pair, excerpt, problem, choice)
    design = Design(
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
            convergence_time=setting.convergence_time,
            final_reduction_db=problem.best_db - 10 * math.log10(1 + setting.misadjustment),
        ),
        measured=Figures(
            reduction_db=trial.reduction_db, misadjustment=measured_misadjustment(problem, setting, trial)
        ),
        alternative=Alternative.model_validate(rival, from_attributes=True) if rival else None,
        notes=[*pair.notes, *_notes_on_signals(pair, excerpt, problem, choice), *_notes_on_step(problem, choice)],
    )
    return Study(design, problem, choice, rival)


def _rival(pair: Pair, excerpt: Excerpt, problem: Problem, choice: Choice) -> Trial | None:
    """The filter that tunes itself, if it does clearly better than the best fixed step."""
    reached = choice.trial.reduction_db
    if choice.ceiling == math.inf and reached > _GOOD_DB and abs(reached - problem.best_db) < _CLEARLY_DB:
        return None
    plan = plan_new(pair, {}, None)
    config = {name: value for name, value in plan.settings.items() if name != "outputs" and value is not None}
    trial = try_filter(config, plan.shift, excerpt, problem)
    return trial if trial.reduction_db > reached + _CLEARLY_DB else None


def _notes_on_signals(pair: Pair, excerpt: Excerpt, problem: Problem, choice: Choice) -> Iterator[str]:
    if pair.outputs > 1:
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
    if min(problem.errors.values()) > 0.99:
        yield "x explains less than 1% of d."
    elif problem.taps < enough:
        yield f"The response is longer than the filter: it calls for {enough:,} taps."
    elif enough == max(problem.errors):
        yield "The response may be longer still: no longer filter could be tried."


def _notes_on_step(problem: Problem, choice: Choice) -> Iterator[str]:
    setting, goal = choice.setting, choice.goal
    if choice.retreated:
        yield "The step that theory gives did worse in a run than predicted, so a smaller one is recommended."
    elif setting.misadjustment < 0.9 * goal:
        cause = "the loudest moment of x" if setting.step > 0.99 * choice.ceiling else "stability"
        yield f"The step is limited by {cause}, and not by the misadjustment."
    if choice.ceiling < math.inf:
        yield "The level of x varies widely, which suits a fixed step badly and makes the predictions rough."
    if setting.convergence_time > len(problem.d):
        yield "The filter does not converge within these samples."
    gap = choice.trial.reduction_db - problem.predicted_db(setting)
    if gap > _CLEARLY_DB and choice.trial.reduction_db > problem.best_db:
        yield "The filter beats every fixed one: the system changes, or the noise is predictable from its past."
    elif abs(gap) > 2 * _CLEARLY_DB:
        yield "The run departs from the prediction, so trust the measured figure."
