"""The parts that serve one output of a filter."""

from typing import TYPE_CHECKING

import numpy as np

from momentap.config import Config
from momentap.monitor import Report
from momentap.tape import Tape

if TYPE_CHECKING:
    from momentap.monitor.monitor import Monitor


class Channel:
    """A tape, the engine that adapts on it and the monitor that reads it."""

    def __init__(self, config: Config) -> None:
        self.tape = Tape(config)
        self.engine = config.rule.engine(self.tape, config)
        self.monitor: Monitor | None = None
        if config.monitor:
            from momentap.monitor import monitor

            self.monitor = monitor.Monitor(config, self.tape, self.engine.latency)
        self._observed: int = self.tape.cursor

    def advance(self, stop: int) -> None:
        """Move past samples that the engine has run, and roll the tape over if it is full."""
        tape = self.tape
        tape.cursor = stop
        if stop == tape.end:
            self._roll()
        elif stop == tape.limit:
            self.observe()

    def observe(self) -> None:
        """Let the monitor catch up with the last whole stride. When this happens changes no result."""
        tape = self.tape
        # First what is left of the lap before, which starts one history past the limit; then this lap.
        for start, stop in ((tape.limit + tape.lead, tape.end), (self._observed, tape.stride_start)):
            if self.monitor is not None and stop > start:
                self.monitor.observe(start, stop)
        self._observed, tape.limit = tape.stride_start, tape.end

    def seek(self, position: int) -> None:
        self.tape.seek(position)
        self._observed = self.tape.stride_start

    def _roll(self) -> None:
        """What the monitor has not read may wait until it is about to be overwritten.

        Streams that start together all roll over at once, and would otherwise all pay for their monitors at once.
        """
        tape = self.tape
        if self.monitor is not None and self.monitor.steers:
            self.observe()
            self.engine.steer(self.monitor.steer())
        elif self._observed < 2 * tape.lead + tape.capacity // 16:
            self.observe()
        if self._observed < tape.end:
            tape.limit = self._observed - tape.lead
        tape.roll()
        self._observed = tape.cursor

    def assign(self, weights: np.ndarray) -> None:
        """Replace the (inputs, taps) weights."""
        self.engine.assign(weights)
        self._restart_monitor()

    def shift(self, samples: int) -> None:
        """Move the response towards tap 0. Call `observe`, then rewrite the tape's history of x, then this."""
        self.engine.shift(samples)
        self._restart_monitor()

    def retune(self, config: Config) -> None:
        self.observe()
        self.engine.retune(config)
        if self.monitor is not None:
            self.monitor.retune(config)

    def report(self) -> Report:
        self.observe()
        tape = self.tape
        if self.monitor is None:
            advice = ["The monitor is off, so nothing is measured. Make the filter with monitor=True."]
            return Report(position=tape.position, state="idle", advice=advice)
        return self.monitor.report(tape.position, self.engine.weights(), tape.stride_start, tape.cursor)

    def _restart_monitor(self) -> None:
        self.observe()
        if self.monitor is not None:
            self.monitor.restart()
