"""When to run the twin and the trial, and what to conclude from a trial. Times are in laps of the sample buffer."""

import math
from collections.abc import Callable

from momentap.config import Config
from momentap.monitor.collect.shadow import LEAST_LAPS
from momentap.monitor.collect.statistics import STEADY, Progress
from momentap.monitor.collect.trial import Trial, pace
from momentap.monitor.collect.twin import Twin
from momentap.monitor.estimate.situation import Situation

#: Beyond so many channels, numbers in an engine, or weights, a shadow costs more memory or time than it is worth.
_MOST_CHANNELS, _MOST_NUMBERS, _MOST_WEIGHTS = 16, 1 << 19, 1 << 14
#: The pause after an episode, as a multiple of the age of the settings, and at most so many laps. Steady signals
#: teach a twin nothing new.
_TWIN_PAUSE, _STEADY_PAUSE, _TRIAL_PAUSE = 0.75, 8, 6
_LONGEST_TWIN_PAUSE, _LONGEST_PAUSE = 64, 256
_LONGEST_REVIEW_GAP = 32  # between two looks at whether an episode is needed
_DOUBTED_TRIALS = 2
_PATIENCE = 4  # The lap at which a new filter that has not settled counts as slow.
_FIRST_TWIN = 2  # time constants, after which the mean weights are near enough to the system
_SURE_TWIN = 6  # time constants of settled weights, after which a twin inherits no transient
_TWIN_MEMORY = 0.4  # what each new episode leaves of the weight of the earlier ones, unless signals are steady
#: The factors on the pace that trials take in turn: a coarse one finds the range, and a fine one the best in it.
_FACTORS = (3.0, 1.7)
#: Decibels: the least that is worth a suggestion, and the gain at which a faster copy has won early.
_WORTH_DB, _CLEAR_DB = 0.15, 1.0
_SMALL_EXCESS = 0.05  # Below it, no pace could gain that least.


def is_affordable(config: Config) -> bool:
    """A shadow also lacks the delay of a secondary path, which is what limits the step."""
    small = config.size <= _MOST_WEIGHTS and config.rule.numbers_kept(config.sizes) <= _MOST_NUMBERS
    return small and config.d_channels <= _MOST_CHANNELS and config.secondary_path is None


def advance_twin(twin: Twin, progress: Progress, lap: int, age: float, situation: Callable[[], Situation]) -> None:
    """At the end of a lap: go on with the episode, end it, or see whether to begin one."""
    schedule = twin.schedule
    if schedule.length:
        if not twin.is_scoring:
            progress.span_excess = progress.span_residual = progress.span_true_excess = progress.span_true_residual = 0
        schedule.done += 1
        if schedule.done >= schedule.length:
            fitted = progress.known or progress.span_true_residual < progress.span_residual
            excess = progress.span_true_excess if fitted else progress.span_excess
            noise = progress.span_true_residual if fitted else progress.span_residual
            steady = progress.nonstationarity < STEADY
            pause, keep = min(_TWIN_PAUSE * age, _LONGEST_TWIN_PAUSE), 0 if steady else _TWIN_MEMORY
            if steady and twin.sums.settled:
                pause = min(_STEADY_PAUSE * age, _LONGEST_PAUSE)
            twin.conclude(lap + pause, keep, excess / (noise or math.inf))
    elif lap >= schedule.due:
        found = situation()
        # A twin inherits the filter's transient. On steady signals that soon ends, and is waited for.
        late = found.progress.time_constants > _FIRST_TWIN or age >= 2 * _PATIENCE
        ready = found.progress.settled or found.is_tracking or (late and not found.steady)
        if ready and found.needs_twin and found.is_adapting:
            twin.sums.settled = sure = found.progress.settled and found.oldest.time_constants > _SURE_TWIN
            # A filter that has settled on steady signals gets one long episode. Otherwise several short ones say more.
            twin.start(2 / found.decay_rate if found.steady and sure else 0, found.system, found.is_tracking)
        else:
            schedule.due = lap + _review_gap(age)


def advance_trial(trial: Trial, lap: int, age: float, situation: Callable[[], Situation]) -> None:
    """Likewise."""
    schedule, sums = trial.schedule, trial.sums
    if schedule.length:
        schedule.done += 1
        slower, faster, frozen = trial.gains_db()
        if schedule.done >= schedule.length or (schedule.done >= LEAST_LAPS and faster > _CLEAR_DB):
            faster = faster if frozen > -faster else -math.inf
            gain, found = max(slower, faster), situation()
            sums.best, sums.gain_db = (
                (sums.faster if faster > slower else sums.slower, gain) if gain > _WORTH_DB else (0, 0)
            )
            sums.last_lap, sums.settled, sums.tracking = lap, found.progress.settled, found.is_tracking
            sums.count, sums.is_faster = sums.count + 1, faster > slower
            trial.finish(lap + (1 if found.is_tracking else _review_gap(age)))
    elif lap >= schedule.due:
        schedule.due, given = lap + _review_gap(age), pace(trial.rule)
        if given is None or (found := situation()).config.reference is not None or not found.is_adapting:
            return
        settled, window = found.progress.settled, found.window
        if not (found.decay_rate > 0 and (settled or lap >= _PATIENCE)):
            return
        if found.is_exact or (settled and max(window.excess, window.true_excess) < _SMALL_EXCESS * window.error):
            sums.best = sums.gain_db = 0
        elif _is_stale(trial, found, lap, age):
            factor = _FACTORS[int(sums.count) % 2 if found.is_tracking and not sums.best else 0]
            trial.start(1 / found.decay_rate, _slower(found, given[1] / factor), _faster(found, given, factor))


def _review_gap(age: float) -> float:
    return min(max(math.floor(age), 1), _LONGEST_REVIEW_GAP)


def _is_stale(trial: Trial, found: Situation, lap: int, age: float) -> bool:
    sums, since = trial.sums, lap - trial.sums.last_lap
    if not sums.count or sums.settled != found.progress.settled:
        return True
    if found.is_tracking and (not sums.tracking or (sums.count == 1 and not sums.best)):
        return True
    # A trial that found nothing may have come while the filter was still learning, when no slower pace can win.
    pause = 1 if not sums.best and sums.count <= _DOUBTED_TRIALS else _TRIAL_PAUSE
    return since >= min(pause * (math.floor(age) - since), _LONGEST_PAUSE)


def _slower(found: Situation, value: float) -> float:
    return value if value > 1e-14 or found.rule.step else 0.0


def _faster(found: Situation, given: tuple[str, float], factor: float) -> float:
    """A trial is short, so a step must also leave a margin for louder input. 0 if that leaves no room."""
    name, value = given
    limit = found.fastest_step if name == "step" else 1 / (2 * found.config.size)
    faster = min(value * factor, limit)
    return faster if faster > value * math.sqrt(_FACTORS[1]) else 0.0
