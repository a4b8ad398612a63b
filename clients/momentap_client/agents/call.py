"""What both adapters share: a `Duplex` that follows the wall clock, and that never stops a call."""

import asyncio
import logging
import math
from time import monotonic
from typing import Any

import numpy as np

from momentap.duplex.call import Canceller, Duplex
from momentap.errors import InputError, MomentapError
from momentap.filter import Filter

LONGEST_STALL = 1.0
"""Seconds for which the microphone's frames are taken to be late. After that they are taken to be lost."""
TAIL = 0.512
"""Seconds of echo to cancel. It is twice the preset's default, so less of a reverberant room is left to suppress."""
WARM_UP_SAMPLES = 40_000
"""Enough to reach every kernel of a filter, those of alignment and the monitor too."""

logger = logging.getLogger("momentap.agents")


class Call:
    """One conversation. With no filter, it makes a local one with the voice preset, at the microphone's rate."""

    def __init__(self, filter: Canceller | None) -> None:
        self._has_given_filter = filter is not None
        self._duplex = None if filter is None else Duplex(filter)
        self._failed = False
        self._listening = False
        self._heard_at = monotonic()

    @property
    def duplex(self) -> Duplex:
        if self._duplex is None:
            raise InputError("the call has not started yet")
        return self._duplex

    async def open(self, rate: int) -> None:
        """Get ready for a microphone at this rate. A filter that was given keeps its own."""
        if not self._has_given_filter:
            self._duplex = Duplex(await asyncio.to_thread(_ready_filter, rate))

    def play(self, pcm: Any, rate: int, channels: int, interruptible: bool = True) -> None:
        """Queue 16-bit sound. A burst that cannot be queued is logged, and its echo stays."""
        if self._failed:
            return
        self.catch_up()
        try:
            if channels > 1:
                pcm = np.frombuffer(pcm, "<i2").reshape(-1, channels).mean(axis=1).astype(np.int16)
            self.duplex.play(pcm, rate, interruptible=interruptible)
        except ValueError as error:
            logger.error("the echo of some sound will not be cancelled: %s", error)

    async def capture(self, pcm: bytes, rate: int, channels: int = 1) -> bytes:
        """The microphone without the echo; or as it is, once the filter has failed."""
        if self._failed:
            return pcm
        try:
            if channels != 1:
                raise InputError(f"the microphone has {channels} channels, and should have one")
            if rate != self.duplex.rate:
                await self.open(rate)
            if rate != self.duplex.rate:
                raise InputError(f"the filter's rate is {self.duplex.rate}, but the microphone's is {rate}")
            self.catch_up()
            self._listening, self._heard_at = True, math.inf  # Waiting for a service is no gap in the capture.
            clean: bytes = await self.duplex.capture_async(pcm)
        except MomentapError as error:
            self.fail(str(error))
            return pcm
        finally:
            self._heard_at = monotonic()
        return clean

    def fail(self, cause: str) -> None:
        if not self._failed:
            logger.error("echo cancellation is off for the rest of this call: %s", cause)
        self._failed = True

    def stop_listening(self) -> None:
        """The microphone's frames are being thrown away, until the next `capture`."""
        self._listening = False

    def catch_up(self) -> None:
        """While no frames come from the microphone, let the wall clock empty the queue in their place."""
        now = monotonic()
        if not self._listening or now - self._heard_at > LONGEST_STALL:
            self.duplex.skip(max(now - self._heard_at, 0))
            self._listening, self._heard_at = False, now


def _ready_filter(rate: int) -> Filter:
    """A new filter whose kernels are loaded, so that no frame waits for the compiler."""
    made = Filter.preset("voice", rate=rate, tail=TAIL)
    noise = 0.1 * np.random.default_rng(0).standard_normal(WARM_UP_SAMPLES, np.float32)
    made.copy().process(noise, noise)
    return made
