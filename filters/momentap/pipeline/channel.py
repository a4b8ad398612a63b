"""The parts that serve one output of a filter."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from momentap.config import Config
from momentap.engine.buffer import SampleBuffer
from momentap.monitor import Report
from momentap.rules.base import Rule

if TYPE_CHECKING:
    from momentap.monitor.monitor import Monitor


class Channel:
    """A buffer, the engine that adapts on it and the monitor that reads it."""

    def __init__(self, config: Config) -> None:
        self.buffer = SampleBuffer(config)
        self.engine = config.rule.engine(self.buffer, config)
        self.monitor: Monitor | None = None
        if config.monitor:
            from momentap.monitor import monitor

            self.monitor = monitor.Monitor(config, self.buffer, self.engine.latency)
        self._observed: int = self.buffer.cursor

    @property
    def position(self) -> int:
        return self.buffer.position

    @property
    def rule(self) -> Rule:
        return self.engine.config.rule

    def weights(self) -> np.ndarray:
        return self.engine.weights()

    def advance(self, stop: int) -> None:
        """Move past samples that the engine has run, and roll the buffer over if it is full."""
        buffer = self.buffer
        buffer.cursor = stop
        if stop == buffer.end:
            self._roll()
        elif stop == buffer.limit:
            self.observe()

    def observe(self) -> None:
        """Let the monitor catch up with the last whole stride. When this happens changes no result."""
        buffer = self.buffer
        # First what is left of the lap before, which starts one history past the limit; then this lap.
        for start, stop in ((buffer.limit + buffer.lead, buffer.end), (self._observed, buffer.stride_start)):
            if self.monitor is not None and stop > start:
                self.monitor.observe(start, stop)
        self._observed, buffer.limit = buffer.stride_start, buffer.end

    def seek(self, position: int) -> None:
        self.buffer.seek(position)
        self._observed = self.buffer.stride_start

    def _roll(self) -> None:
        """What the monitor has not read may wait until it is about to be overwritten.

        Streams that start together all roll over at once, and would otherwise all pay for their monitors at once.
        """
        buffer = self.buffer
        if self.monitor is not None and self.monitor.steers:
            self.observe()
            self.engine.steer(self.monitor.steer())
        elif self._observed < 2 * buffer.lead + buffer.capacity // 16:
            self.observe()
        if self._observed < buffer.end:
            buffer.limit = self._observed - buffer.lead
        buffer.roll()
        self._observed = buffer.cursor

    def assign(self, weights: np.ndarray) -> None:
        """Replace the (inputs, taps) weights."""
        self.engine.assign(weights)
        self._restart_monitor()

    def shift(self, samples: int, history: Callable[[int], np.ndarray] | None) -> None:
        """Move the response towards tap 0. `history(count)` replaces the newest (count, inputs) samples of x."""
        if history is not None:
            self.observe()
            buffer = self.buffer
            first = buffer.stride_start - buffer.lead
            buffer.frames[first : buffer.cursor] = history(buffer.cursor - first)
        self.engine.shift(samples)
        self._restart_monitor()

    def retune(self, config: Config) -> None:
        self.observe()
        self.engine.retune(config)
        if self.monitor is not None:
            self.monitor.retune(config)

    def report(self) -> Report:
        self.observe()
        buffer = self.buffer
        if self.monitor is None:
            advice = ["The monitor is off, so nothing is measured. Make the filter with monitor=True."]
            return Report(position=buffer.position, state="idle", advice=advice)
        return self.monitor.report(buffer.position, self.engine.weights(), buffer.stride_start, buffer.cursor)

    def _restart_monitor(self) -> None:
        self.observe()
        if self.monitor is not None:
            self.monitor.restart()
