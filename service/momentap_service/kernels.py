"""Compiling the usual kernels before a client needs them, and knowing whether compiling works."""

import gc
import math
import time
from typing import Any

import numpy as np

from momentap.filter import Filter
from momentap_service.workers import log, run

DEFAULT: dict[str, Any] = {"taps": 64}
USUAL = (DEFAULT, {"preset": "echo", "rate": 16_000}, {"preset": "voice", "rate": 16_000})
RETRY_SECONDS = 5
"""Between trials while they fail."""


class Kernels:
    def __init__(self) -> None:
        self.broken = False
        """The default filter cannot be made or run."""
        self.pending: list[dict[str, Any]] = []
        """The settings of the filters that are yet to be warmed up."""
        self._trial_at = math.inf

    def doubt(self) -> None:
        """A call has failed for no known cause, so find out whether all would."""
        self._trial_at = min(self._trial_at, time.monotonic())

    async def maintain(self, in_use: bool) -> None:
        """Warming up waits while the server is `in_use`, since it would compete with a client's own compiling."""
        if time.monotonic() >= self._trial_at:
            self._trial_at = math.inf
            await run(lambda: self.warm_up(DEFAULT))
        elif self.pending and not in_use:
            await run(lambda: self.warm_up(self.pending.pop(0)))
            gc.freeze()  # A full collection would otherwise walk the compiler's objects, and stall each stream.

    def warm_up(self, settings: dict[str, Any]) -> None:
        signal = np.random.default_rng(0).standard_normal(20_000)
        try:
            filter = Filter(**settings)
            filter.process(signal, signal)
            filter.report()
        except Exception:
            if not self.broken:
                log.exception("a trial filter failed: %s", settings)
            self.broken |= settings is DEFAULT
            self._trial_at = time.monotonic() + RETRY_SECONDS
        else:
            self.broken = False
