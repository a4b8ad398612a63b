"""The parts that serve one output of a filter."""

from collections.abc import Callable

import numpy as np

from momentap.config import Config
from momentap.engine.base import Engine
from momentap.engine.buffer import Cursor, SampleBuffer
from momentap.engine.table import engine_for
from momentap.errors import DivergenceError, InputError
from momentap.monitor import Report
from momentap.monitor.monitor import Monitor
from momentap.rules.base import Rule
from momentap.state import Stateful

#: A backlog is left for the next lap only if it leaves this share of that lap free.
_LEAST_FREE = 1 / 16


class Channel:
    """A sample buffer, the engine that adapts on it and the monitor that reads it."""

    def __init__(self, config: Config, cursor: Cursor, engine: Callable[..., Engine] | None = None) -> None:
        self.buffer = SampleBuffer(config.sizes, cursor)
        self.engine = (engine or engine_for(config.rule))(self.buffer, config.rule, config.sizes)
        self.monitor = Monitor(config, self.engine) if config.monitor else None
        self.parts: dict[str, Stateful] = {"buffer": self.buffer, "engine": self.engine}
        if self.monitor is not None:
            self.parts["monitor"] = self.monitor
        self.skip_to_cursor()

    @property
    def position(self) -> int:
        return self.buffer.position

    @property
    def rule(self) -> Rule:
        return self.engine.rule

    def weights(self) -> np.ndarray:
        return self.engine.weights()

    def port(self) -> tuple[int, ...]:
        """The fields of a `feed.Port`."""
        signals = (getattr(self.buffer, name).ctypes.data for name in ("frames", "d", "y", "e"))
        return *signals, self.engine.driver.address, self.engine.plan.address

    def observe(self) -> None:
        """Let the monitor catch up with the last whole stride. When this happens changes no result."""
        if self.monitor is not None:
            for start, stop in ((self._backlog, self.buffer.end), (self._observed, self.buffer.stride_start)):
                if stop > start:
                    self.monitor.observe(start, stop)
            self.skip_to_cursor()

    def skip_to_cursor(self) -> None:
        # The indices from which the monitor has still to read the lap before, and this one.
        self._backlog, self._observed = self.buffer.end, self.buffer.stride_start

    def end_lap(self) -> int:
        """Roll the buffer over, and return the index by which `observe` must be called.

        What the monitor has not read may wait until it is about to be overwritten. Streams that start together all
        roll over at once, and would otherwise all pay for their monitors at once.
        """
        buffer = self.buffer
        if self.monitor is not None and self.monitor.steers:
            self.observe()
            self.engine.steer(self.monitor.steer())
        if self.monitor is not None and self.monitor.is_due():
            self.observe()
            self.monitor.end_lap()
        elif self._observed < 2 * buffer.history + _LEAST_FREE * buffer.capacity:
            self.observe()
        buffer.roll()
        self._backlog, self._observed = self._observed if self.monitor else buffer.end, buffer.history
        return self._backlog - buffer.history if self._backlog < buffer.end else buffer.end

    def assign(self, weights: np.ndarray) -> None:
        """Replace the (inputs, taps) weights."""
        self.engine.assign(weights)
        self._restart_monitor()

    def shift(self, samples: int, history: Callable[[int], np.ndarray] | None) -> None:
        """Move the response towards tap 0. `history(count)` replaces the newest (count, inputs) samples of x."""
        if history is not None:
            self.observe()
            buffer = self.buffer
            first = buffer.stride_start - buffer.history
            buffer.frames[first : buffer.cursor] = history(buffer.cursor - first)
        self.engine.shift(samples)
        self._restart_monitor()

    def retune(self, config: Config) -> None:
        self.observe()
        self.engine.retune(config.rule)
        if self.monitor is not None:
            self.monitor.retune(config)

    def current_monitor(self, wanted: str) -> Monitor:
        """The monitor, once it has caught up. `wanted` starts the sentence that says that it is off."""
        if self.monitor is None:
            raise InputError(f"{wanted} the monitor, which is off")
        self.observe()
        return self.monitor

    def report(self, failure: DivergenceError | None, delay: float) -> Report:
        self.observe()
        if self.monitor is None:
            advice = ["The monitor is off, so nothing is measured. Make the filter with monitor=True."]
            return Report(position=self.position, state="diverged" if failure else "idle", advice=advice)
        return self.monitor.report(failure, delay)

    def _restart_monitor(self) -> None:
        self.observe()
        if self.monitor is not None:
            self.monitor.restart()
