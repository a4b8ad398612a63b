"""The monitor of one output: it reads the sample buffer in bulk, and makes reports on request."""

from functools import cached_property

import numpy as np

from momentap.config import Config
from momentap.engine.buffer import SampleBuffer
from momentap.errors import InputError
from momentap.jit import fft
from momentap.jit.vectors import aligned
from momentap.monitor.collect import probe, spectra, statistics
from momentap.monitor.collect.accumulate import CHANGE, SELECT, Scratch, accumulate
from momentap.monitor.collect.statistics import BASELINE, EMPTY, FRAME, POINTS, Probe, Progress, Traits, tap_order
from momentap.monitor.collect.windows import select_windows
from momentap.monitor.estimate.estimates import Estimates, is_annealing
from momentap.monitor.estimate.steering import steered_step, step_for
from momentap.monitor.explain.details import details
from momentap.monitor.explain.summary import summary
from momentap.monitor.explain.timing import TimingWatch
from momentap.monitor.report import Details, Report
from momentap.state import State, Stateful, copy_into, require_finite

_SPECTRA = ("spectra", "tail_phase")  # held in the FFT's order, and stored by rising frequency


class Monitor(Stateful):
    """Every decision is tied to a count of strides, so no result depends on when `observe` is called."""

    def __init__(self, config: Config, buffer: SampleBuffer, latency: int) -> None:
        self._buffer, self._latency, self._traits = buffer, latency, Traits.zeros()
        self._stats = stats = statistics.new_statistics(config.size, config.inputs, buffer.dtype)
        self._progress = Progress.view(stats.progress)
        watched = config.taps > 1 and not config.align and config.reference is None
        self._timing = TimingWatch(config) if watched else None
        self.state = stats._asdict() | (self._timing.state if self._timing else {})
        self._configure(config)

        rows = aligned((probe.ROWS, -(-config.size // probe.LANES) * probe.LANES), buffer.dtype)
        rows[probe.ONES, -config.size :] = 1
        frames = np.empty((buffer.capacity // max(FRAME, buffer.stride) + 1, 2, FRAME), np.complex128)
        deviations, fft_rows = probe.Deviation.zeros(probe.TRUE + 1), aligned(FRAME * fft.ROW, np.float32)
        self._scratch = Scratch(self._traits, rows, deviations, Probe.zeros(), frames, fft_rows)
        x, snapshots = buffer.frames.ravel(), buffer.weight_snapshots
        self._signals = probe.Signals(x, buffer.d, buffer.e, buffer.step, snapshots, buffer.stride, config.inputs)
        # Compile now, so that the first stream does not have to wait.
        accumulate(stats, self._signals, self._scratch, 0, 0, 0)
        select_windows(stats, self._traits, buffer.stride, False)
        stats.restart()

    def loaded(self) -> None:
        if self._timing is not None:
            self._timing.loaded()

    @cached_property
    def _views(self) -> State:
        """The statistics, with vectors as (inputs, taps). `restore` writes through these."""
        stats, inputs = self._stats, self._config.inputs
        views = stats._asdict() | {"windows": stats.windows[:BASELINE], "baseline": stats.windows[BASELINE:EMPTY]}
        if stats.products.size:
            rows = tap_order(stats.products.swapaxes(1, 2), inputs)
            views["products"] = tap_order(np.moveaxis(rows, 1, -1), inputs)
        return views | {name: tap_order(views[name], inputs) for name in ("means", "last", "truth", "variance")}

    def stored(self) -> State:
        rising = {name: self.state[name].take(spectra.PLACES, axis=-1) for name in _SPECTRA}
        return self._views | rising | (self._timing.stored() if self._timing else {})

    def restore(self, stored: State) -> None:
        require_finite(stored)
        copy_into(self.stored(), stored)
        for name in _SPECTRA:
            self.state[name][..., spectra.PLACES] = stored[name]
        if self._timing is not None:
            self._timing.restore({name: stored[name] for name in self._timing.state})
        progress = self._progress
        if not (  # Compiled code indexes with these.
            0 <= progress.now < progress.point_strides * POINTS < 2**62
            and progress.now % 1 == progress.point_strides % 1 == 0
            and min(progress.colour, progress.trim) > 0
            and progress.frame_fill in range(0, FRAME, min(self._buffer.stride, FRAME))
        ):
            raise InputError("the snapshot's monitor is inconsistent")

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
        stats.truth[:], progress.known = truth, weights is not None
        if renewed:
            stats.restart(changed=bool(moved))

    def observe(self, start: int, stop: int) -> None:
        """Take in the whole strides between two indices of the buffer."""
        stats, progress, buffer = self._stats, self._progress, self._buffer
        if self._timing is not None:
            self._timing.observe(buffer.first_input[start:stop], buffer.d[start:stop])
        while start < stop:
            full = start + int(progress.point_strides * POINTS - progress.now) * buffer.stride
            row = buffer.snapshot_row(start)
            start, reason = accumulate(stats, self._signals, self._scratch, start, min(stop, full), row)
            if start == full:
                stats.halve_history()
            if reason == CHANGE:
                stats.restart(changed=True)
            elif reason == SELECT:
                annealed = self._rule.annealed and is_annealing(self._config, progress)
                if select_windows(stats, self._traits, buffer.stride, annealed):
                    stats.clear_breakdown()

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
            self._stats.restart()

    def restart(self) -> None:
        """The weights were replaced from outside."""
        self._stats.restart()

    def report(self, position: int, weights: np.ndarray, start: int, stop: int) -> Report:
        """The present verdict and figures. `start:stop` is the unfinished stride."""
        with np.errstate(all="ignore"):
            found = Estimates(self._config, self._stats, self._buffer, weights, slice(start, stop))
            return summary(found, position, self._latency, self._timing)

    def details(self, position: int, weights: np.ndarray, start: int, stop: int, matrices: bool) -> Details:
        with np.errstate(all="ignore"):
            found = Estimates(self._config, self._stats, self._buffer, weights, slice(start, stop))
            return details(found, position, matrices)

    def _configure(self, config: Config) -> None:
        """Tell compiled code how fast the rule forgets."""
        self._config, self._rule = config, config.rule.dynamics()
        rule, traits = self._rule, Traits.view(self._traits)
        self._progress.requested_step = step_for(rule.goal or 0)
        self._traits[:] = 0
        traits.momentum_gain, traits.fastest_rate = 1 / (1 - rule.momentum), (1 - rule.momentum) / 2
        traits.rounding = float(30 * np.finfo(self._buffer.d.real.dtype).eps) ** 2
        traits.notice = max(min(config.rate or 0, 1 << 16), 4096, 8 * config.sizes.stride)  # about a second
        traits.frame_spacing = 2 if rule.goal else 8  # Steering needs a fresh colour.
        if rule.family == "adaptive_momentum" and rule.step:
            traits.rate_per_step = 1 / rule.step
        elif rule.family is None:
            traits.rate_observed = 1
        else:
            traits.rate_per_normalised_step = 2 if rule.family == "adaptive_momentum" else 1 / config.size
