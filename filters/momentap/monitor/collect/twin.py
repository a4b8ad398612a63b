"""The twin: the filter's own rule on the same x, learning a system that is known and stands still.

That system is w̄, the best estimate of the real one. The noise is the real residual d - u·w̄ with its sign flipped at
random, which keeps its level and colour and takes away all that x could explain. So what the twin's output differs by
from u·w̄ is the excess to expect, for any rule, step and signal, with no formula. Where the real system moves, that
residual is mostly its motion, and e serves as the noise instead.
"""

import math

import numpy as np

from momentap.engine.base import Engine
from momentap.jit.compile import kernel
from momentap.monitor.collect.probe import REFERENCE, Signals, convolve, unsigned
from momentap.monitor.collect.shadow import Experiment, Run, Schedule
from momentap.monitor.collect.statistics import HUGE
from momentap.rules.base import Rule
from momentap.scalars import squared
from momentap.state import State

_FLIP = 64  # samples between sign flips: beyond the memory of most noise, and well within a time constant
_DOUBTFUL = 0.05  # the weight of an episode in which the filter did better than w̄, which then was not the system
_RUN = 32  # samples that are summed at a time


class TwinRecord(Schedule):
    """The episode under way, and means over those before it, which fade."""

    failed: float  # whether this episode's twin diverged
    settled: float  # whether the filter was when it began
    moving: float  # whether e is its noise
    noise: float  # sums of the squares of d - u·w̄, and of y - u·w̄
    jitter: float
    own: float  # and of the filter's y - u·w̄ and e on the same samples
    error: float
    episodes: float  # the total weight of the means
    misadjustment: float
    share: float  # the logarithm of the twin's misadjustment over that measured of the filter on the same samples


class Twin(Experiment):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, TwinRecord.zeros())
        self.sums = TwinRecord.view(self.record)

    def rules(self) -> dict[str, Rule]:
        return {} if self.sums.failed else {"engine": self.rule}

    def new_vectors(self) -> State:
        return {"system": np.zeros(self._engine.sizes.size, self._engine.sizes.dtype)}

    def start(self, time_constant: float, system: np.ndarray, moving: bool) -> None:
        self.sums.failed, self.sums.moving = 0, moving
        self.begin(time_constant)
        self.vectors["system"][:] = system

    def conclude(self, due: float, keep: float, measured: float) -> None:
        """End the episode. Those before it then count `keep` times as much as they did."""
        sums = self.sums
        if min(sums.noise, sums.error) > 0:
            # Each figure for the filter is too high by the error of the weights that it is taken about.
            twin = sums.jitter / (sums.error if sums.moving else sums.noise)
            own = min(measured, sums.own / sums.noise)
            weight = 1.0 if sums.moving or sums.noise < sums.error else _DOUBTFUL
            if 1 / HUGE < twin < HUGE and 1 / HUGE < own < HUGE:
                sums.episodes = keep * abs(sums.episodes) + weight
                sums.misadjustment += (twin - sums.misadjustment) * weight / sums.episodes
                sums.share += (math.log(twin / own) - sums.share) * weight / sums.episodes
        self._clear()
        self.finish(due)

    def run(self, signals: Signals, rows: np.ndarray, start: int, stop: int, jobs: list[Run]) -> None:
        if not self.shadows:
            return
        shadow, system, latency = self.shadows["engine"], self.vectors["system"], signals.latency
        rows[REFERENCE, -len(system) :] = system
        clean = np.empty(stop - start + -latency % _RUN + latency, system.dtype)
        position = shadow.buffer.position
        _make_desired(signals, rows, len(system), start, stop, position, self.sums.moving > 0, clean, shadow.buffer.d)
        if not shadow.run(stop, jobs):
            self._clear()
            self.sums.failed, self.shadows = 1, {}
        elif self.is_scoring:
            first = len(clean) - (stop - start) - latency
            _add(self.record, clean[first:], shadow.buffer.y[start:stop], signals.y[start:stop], signals.e[start:stop])

    def warm_up(self, signals: Signals, rows: np.ndarray, start: int) -> None:
        nothing = signals.d[:0]
        _make_desired(signals, rows, 0, start, start, 0, False, nothing, nothing)
        _add(self.record, nothing, nothing, nothing, nothing)

    def _clear(self) -> None:
        self.sums.noise = self.sums.jitter = self.sums.own = self.sums.error = 0


@kernel
def _make_desired(
    signals: Signals,
    rows: np.ndarray,
    size: int,
    start: int,
    stop: int,
    position: int,
    moving: bool,
    clean: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `clean` with u·w̄ up to `stop`, and `out` with the twin's d. `position` is the stream's at `start`."""
    first, d, e = stop - len(clean), signals.d, signals.e
    convolve(signals.x, signals.inputs, first, len(clean), rows, size, clean)
    for run in range(start, stop, _RUN):
        # Fibonacci hashing of the square of the count gives signs with no pattern that x could share.
        count = (position + run - start) // _FLIP & 0xFFFFFFF
        flipped = (count * count & 0x7FFFFFFF) * 0x9E3779B1 >> 30 & 1
        for n in range(run, run + _RUN):
            own = clean[unsigned(n - first)]
            noise = e[unsigned(n)] if moving else d[unsigned(n)] - own
            out[unsigned(n)] = own - noise if flipped else own + noise


@kernel
def _add(record: np.ndarray, clean: np.ndarray, twin_y: np.ndarray, y: np.ndarray, e: np.ndarray) -> None:
    sums = record[0]
    for run in range(0, len(y), _RUN):
        noise = jitter = own = error = 0.0
        for i in range(_RUN):
            n = unsigned(run + i)
            noise += squared(y[n] - clean[n] + e[n])
            jitter += squared(twin_y[n] - clean[n])
            own += squared(y[n] - clean[n])
            error += squared(e[n])
        if noise + jitter + own + error < HUGE:
            sums.noise, sums.jitter = sums.noise + noise, sums.jitter + jitter
            sums.own, sums.error = sums.own + own, sums.error + error
