"""The monitor of one output: it reads the sample buffer in bulk, and makes reports on request."""

from functools import cache, cached_property

import numpy as np

from momentap.config import Config
from momentap.engine.base import Engine
from momentap.errors import DivergenceError, InputError
from momentap.jit import fft
from momentap.jit.vectors import aligned
from momentap.monitor.collect import fit, probe, shadow, statistics, stored
from momentap.monitor.collect.accumulate import CHANGE, SELECT, Scratch, accumulate
from momentap.monitor.collect.statistics import FRAME, POINTS, Probe, Progress, Traits, Window, read, tap_order
from momentap.monitor.collect.trial import Trial
from momentap.monitor.collect.twin import Twin
from momentap.monitor.collect.windows import select_windows
from momentap.monitor.estimate.estimates import Estimates
from momentap.monitor.estimate.experiments import advance_trial, advance_twin, is_affordable
from momentap.monitor.estimate.frequency import response
from momentap.monitor.estimate.situation import Collected, Situation, is_annealing
from momentap.monitor.estimate.steering import steered_step, step_for
from momentap.monitor.explain.details import details
from momentap.monitor.explain.summary import summary
from momentap.monitor.explain.timing import Timing, TimingWatch, may_be_mistimed
from momentap.monitor.report import Details, Report
from momentap.monitor.response import Response
from momentap.state import State, Stateful, copy_into, parted, require_finite

#: The lap at whose end a new filter's first experiment may begin. Short recordings are spared them.
_FIRST_LAP = 2


class Monitor(Stateful):
    """Every decision is tied to a count of strides, so no result depends on when `observe` is called.

    Nothing is compiled, and no working memory is made, until there is a stride to take in.
    """

    def __init__(self, config: Config, engine: Engine) -> None:
        self._engine, self._buffer, self._traits = engine, engine.buffer, Traits.zeros()
        self._stats = stats = statistics.new_statistics(
            config.size, config.inputs, engine.buffer.dtype, fit.points(config)
        )
        self._progress = Progress.view(stats.progress)
        self._timing = TimingWatch(config) if config.taps > 1 and config.reference is None else None
        self._twin, self._trial, self._affordable = Twin(engine), Trial(engine), is_affordable(config)
        self._experiments = {"twin": self._twin, "trial": self._trial}
        self._twin.schedule.due = self._trial.schedule.due = _FIRST_LAP
        self._collected = Collected(stats, self._twin.sums, self._trial.sums)
        self._records = {name: experiment.record for name, experiment in self._experiments.items()}
        # Shadows come and go, so in `state` they are one object: a copy of their arrays, which is never changed.
        self._episodes = np.empty(1, object)
        self._state = stats._asdict() | self._records | (self._timing.state if self._timing else {})
        self._state["episodes"] = self._episodes
        self._configure(config)

    @property
    def state(self) -> State:  # type: ignore[override]
        self._episodes[0] = {name: array.copy() for name, array in self._stored_episodes().items()}
        return self._state

    def loaded(self) -> None:
        self._resume(self._episodes[0])
        if self._timing is not None:
            self._timing.loaded()

    def stored(self) -> State:
        timing = np.array(self._found_timing(), float)
        return stored.logical(self._stats, self._config) | self._records | {"timing": timing} | self._stored_episodes()

    def restore(self, given: State) -> None:
        given, timing = dict(given), np.zeros(len(Timing._fields))
        own = self._records | {"timing": timing}
        found = {name: given.pop(name) for name in own.keys() & given.keys()}
        require_finite(found)
        copy_into(own, found)
        if min(self._trial.record.item()) < 0:
            raise InputError("the snapshot's monitor is inconsistent")
        stored.restore(self._stats, self._config, self._resume(given))
        if self._timing is not None:
            self._timing.restored[:] = timing

    def warm_up(self) -> None:
        """Compile what `observe` may need, and change nothing."""
        stats, start = self._stats, self._buffer.history
        accumulate(stats, self._signals, self._scratch, 0, 0, 0)
        spare = statistics.new_statistics(self._config.size, self._config.inputs, self._buffer.dtype)
        select_windows(spare, self._traits, self._buffer.stride, False)
        if self._timing is not None:
            self._timing.observe(self._buffer.d[:0], self._buffer.d[:0])
        self._twin.warm_up(self._signals, self._scratch.rows, start)
        self._trial.warm_up(self._signals, start)

    @property
    def true_weights(self) -> np.ndarray | None:
        """(inputs, taps), as the caller gave them."""
        return tap_order(self._stats.truth, self._config.inputs).copy() if self._progress.known else None

    @true_weights.setter
    def true_weights(self, weights: np.ndarray | None) -> None:
        stats, progress = self._stats, self._progress
        truth = np.zeros_like(stats.truth) if weights is None else statistics.regressor_order(weights)
        renewed = weights is not None and not (progress.known and np.array_equal(truth, stats.truth))
        moved = renewed and progress.known and progress.adapted
        stats.truth[:], progress.known, progress.fitting = truth, weights is not None, 0
        if renewed:
            self._restart(changed=bool(moved))

    def observe(self, start: int, stop: int) -> None:
        """Take in the whole strides between two indices of the buffer."""
        stats, progress, buffer = self._stats, self._progress, self._buffer
        if self._timing is not None:
            self._timing.observe(self._signals.x[start * buffer.inputs : stop * buffer.inputs], buffer.d[start:stop])
        while start < stop:
            full = start + int(progress.point_strides * POINTS - progress.now) * buffer.stride
            row = buffer.snapshot_row(start)
            first = start
            start, reason = accumulate(stats, self._signals, self._scratch, start, min(stop, full), row)
            if self._twin.shadows or self._trial.schedule.length:
                jobs = shadow.runs(buffer.step, first, start)
                self._twin.run(self._signals, self._scratch.rows, first, start, jobs)
                self._trial.run(self._signals, first, start, jobs)
            if start == full:
                stats.halve_history()
            if reason == CHANGE:
                self._restart(changed=True, wait=1)
            elif reason == SELECT:
                annealed = self._rule.annealed and is_annealing(self._config, progress)
                if select_windows(stats, self._traits, buffer.stride, annealed):
                    stats.clear_breakdown()

    def is_due(self) -> bool:
        """Whether `end_lap` has work at the end of this lap. If so, the monitor must first catch up."""
        lap, twin, trial = self._buffer.position // self._buffer.capacity, self._twin.schedule, self._trial.schedule
        return self._affordable and bool(twin.length or trial.length or lap >= min(twin.due, trial.due))

    def end_lap(self) -> None:
        """Begin or end the experiments, before the sample buffer rolls over."""
        buffer, situation = self._buffer, cache(lambda: Situation(self._config, self._collected, self._engine))
        lap = buffer.position // buffer.capacity
        age = (self._progress.now - self._progress.start) * buffer.stride / buffer.capacity
        with np.errstate(all="ignore"):
            advance_twin(self._twin, self._progress, lap, age, situation)
            advance_trial(self._trial, lap, age, situation)
        for experiment in self._experiments.values():
            for each in experiment.shadows.values():
                each.roll()

    @property
    def steers(self) -> bool:
        """Whether a misadjustment was asked for."""
        return self._rule.goal is not None

    def steer(self) -> float:
        """The normalised step μ_eff tr R to use from now on, to hold that misadjustment."""
        assert self._rule.goal is not None
        with np.errstate(all="ignore"):
            self._progress.requested_step = steered_step(self._config, self._stats, self._progress, self._rule.goal)
        return self._progress.requested_step

    def retune(self, config: Config) -> None:
        if config != self._config:
            self._configure(config)
            self._restart()

    def restart(self) -> None:
        """The weights were replaced from outside."""
        self._progress.fitting = 0
        self._restart()

    def report(self, failure: DivergenceError | None, delay: float) -> Report:
        """`failure` is what the last call raised, and `delay` is that by which alignment delays x."""
        with np.errstate(all="ignore"):
            timing = self._found_timing()
            return summary(self._estimates(), timing._replace(late=max(timing.late - delay, 0)), failure)

    def details(self, matrices: bool) -> Details:
        with np.errstate(all="ignore"):
            return details(self._estimates(), matrices)

    def response(self) -> Response:
        with np.errstate(all="ignore"):
            return response(self._estimates())

    @cached_property
    def _scratch(self) -> Scratch:
        size, buffer = self._config.size, self._buffer
        rows = aligned((probe.ROWS, -(-size // probe.LANES) * probe.LANES), buffer.dtype)
        rows[probe.ONES, -size:] = 1
        frames = np.empty((buffer.capacity // max(FRAME, buffer.stride) + 1, 2, FRAME), np.complex128)
        deviations, fft_rows = probe.Deviation.zeros(probe.TRUE + 1), aligned(FRAME * fft.ROW, np.float32)
        work = fit.fit_scratch(len(self._stats.fit_powers), buffer.dtype)
        return Scratch(self._traits, rows, deviations, Probe.zeros(), frames, fft_rows, work)

    @cached_property
    def _signals(self) -> probe.Signals:
        b = self._buffer
        arrays = b.frames.ravel(), b.d, b.y, b.e, b.step, b.weight_snapshots
        return probe.Signals(*arrays, b.stride, b.inputs, self._engine.latency)

    def _estimates(self) -> Estimates:
        return Estimates(self._config, self._collected, self._engine)

    def _found_timing(self) -> Timing:
        with np.errstate(all="ignore"):
            suspect = may_be_mistimed(self._config, self._progress, read(Window, self._stats.windows[:1]))
        return self._timing.timing() if self._timing and suspect else Timing()

    def _restart(self, changed: bool = False, wait: int = 0) -> None:
        """Start anew, with experiments from the end of this lap on, or `wait` laps later.

        `observe` must wait one, since it may be reading a lap that has already ended.
        """
        self._stats.restart(changed)
        lap = (self._progress.now - wait) * self._buffer.stride // self._buffer.capacity
        for experiment in self._experiments.values():
            experiment.restart(max(lap + 1 + wait, _FIRST_LAP))

    def _stored_episodes(self) -> State:
        running = (each for each in self._experiments.items() if each[1].schedule.length)
        return {f"{name}.{key}": array for name, own in running for key, array in own.episode().items()}

    def _resume(self, given: State) -> State:
        """Take on the episodes' arrays, and return the others."""
        for name, experiment in self._experiments.items():
            given, own = parted(given, name)
            experiment.resume(own)
        return given

    def _configure(self, config: Config) -> None:
        """Tell compiled code how fast the rule forgets."""
        self._config, self._rule = config, config.rule.dynamics()
        rule, traits = self._rule, Traits.view(self._traits)
        self._progress.requested_step = step_for(rule.goal or 0)
        self._traits[:] = 0
        traits.momentum_gain, traits.fastest_rate = 1 / (1 - rule.momentum), (1 - rule.momentum) / 2
        traits.rounding = float(30 * np.finfo(self._buffer.d.real.dtype).eps) ** 2
        traits.notice = max(min(config.rate or 0, 1 << 16), 4096, 8 * config.sizes.stride)  # about a second
        traits.is_real, traits.automatic = not config.is_complex, config.rule.automatic and not rule.goal
        traits.fits = rule.family != "rls"
        self._progress.fitting *= traits.fits
        traits.frame_spacing = 2 if rule.goal else 8  # Steering needs a fresh colour.
        if rule.family == "adaptive_momentum" and rule.step:
            traits.rate_per_step = 1 / rule.step
        elif rule.family is None:
            traits.rate_observed = 1
        else:
            traits.rate_per_normalised_step = 2 if rule.family == "adaptive_momentum" else 1 / config.size
