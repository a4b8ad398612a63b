"""`Duplex`, which pairs what a program plays with what it captures."""

import inspect
import math
import threading
from numbers import Real
from typing import Any, Protocol

import numpy as np

from momentap.config import Config
from momentap.duplex import pcm as codec
from momentap.duplex.near_end import NearEndDetector
from momentap.duplex.playback import Burst, Playback
from momentap.errors import InputError

LOWEST_RATE, HIGHEST_RATE = 8000, 192_000
LONGEST_ECHO = 2.0
"""Seconds for which sound that was played may still come back: the longest delay that alignment finds."""


class Canceller(Protocol):
    """What `Duplex` needs of a filter. `Filter` and both clients of the service have it."""

    @property
    def config(self) -> Config: ...

    def process(self, x: Any, d: Any = None, *, adapt: bool = True) -> Any: ...


class Duplex:
    """Takes a loudspeaker's echo out of a microphone, when the two signals arrive apart.

    `play` queues sound, and each `capture` takes as much from the queue as it is given, so the microphone is the
    only clock. The microphone's rate is the filter's. One thread may capture while others call the rest.

    >>> import momentap as mt
    >>> call = mt.Duplex(mt.Filter.preset("echo", rate=16_000), play_rate=24_000)
    >>> call.play(bytes(48_000))
    >>> len(call.capture(bytes(640))), call.queued, call.talking
    (640, 0.98, False)
    """

    def __init__(self, filter: Canceller, play_rate: int | None = None, *, max_queued: float = 600) -> None:
        config = getattr(filter, "config", None)
        if not isinstance(config, Config):
            raise InputError(f'Duplex needs a filter, such as Filter.preset("voice", rate=16000), not {filter!r:.60}')
        if config.rate is None:
            raise InputError("the filter has no rate: make it with the microphone's, such as rate=16000")
        if (config.x_channels, config.d_channels) != (1, 1) or config.is_complex:
            raise InputError("Duplex needs a real filter with one input, the loudspeaker, and one output")
        self.filter = filter
        self.rate = _rate("the filter's rate", config.rate)
        self.play_rate = self.rate if play_rate is None else _rate("play_rate", play_rate)
        self._max_queued = _seconds("max_queued", max_queued)
        self._is_async = inspect.iscoroutinefunction(filter.process)
        self._playback, self._near_end = Playback(self.rate), NearEndDetector(self.rate)
        self._unheard = np.zeros(0, np.float32)  # What was played last, during a gap in the capture.
        self._lock = threading.Lock()

    @property
    def talking(self) -> bool:
        """Whether the near end was speaking at the end of what `capture` last returned."""
        return self._near_end.talking

    @property
    def queued(self) -> float:
        """The seconds of sound that are waiting to be played."""
        with self._lock:
            return self._playback.seconds

    def play(self, pcm: Any, rate: int | None = None, *, interruptible: bool = True) -> None:
        """Queue sound as it is sent to the loudspeaker: 16-bit bytes, or an array of int16 or of floats.

        `rate` is for a burst that is not at `play_rate`. `clear` spares a burst that is not `interruptible`.
        """
        samples = codec.decode("the sound to play", pcm)
        rate = self.play_rate if rate is None else _rate("rate", rate)
        with self._lock:
            if (total := self._playback.seconds + len(samples) / rate) > self._max_queued:
                raise InputError(
                    f"this would fill the queue with {total:g} s of sound, and max_queued is {self._max_queued:g}: "
                    "keep calling capture, which empties it, or raise max_queued"
                )
            self._playback.put(Burst(samples, rate, interruptible))

    def capture(self, pcm: Any) -> Any:
        """The microphone's next samples without the echo, in the same form and length, `filter.latency` late."""
        if self._is_async:
            raise InputError("this filter is for asyncio: use `await call.capture_async(pcm)`")
        for x, d, adapt in self._pair(pcm):
            y, e = self.filter.process(x, d, adapt=adapt)
        return self._finish(y, e, pcm)

    async def capture_async(self, pcm: Any) -> Any:
        """As `capture`, for the asyncio client. Any other filter runs at once, in this thread."""
        if not self._is_async:
            return self.capture(pcm)
        for x, d, adapt in self._pair(pcm):
            y, e = await self.filter.process(x, d, adapt=adapt)
        return self._finish(y, e, pcm)

    def clear(self) -> None:
        """The loudspeaker was interrupted, and will not play what is queued. A pause stays in force."""
        with self._lock:
            self._playback.interrupt()

    def drop(self, seconds: float) -> None:
        """The loudspeaker threw away this much from the front of the queue, and will play the rest."""
        with self._lock:
            self._playback.drop(_seconds("seconds", seconds))

    def pause(self) -> None:
        """The loudspeaker is silent until `resume`, and keeps what is queued."""
        with self._lock:
            self._playback.paused = True

    def resume(self) -> None:
        with self._lock:
            self._playback.paused = False

    def skip(self, seconds: float) -> None:
        """This much of the microphone's signal will never come, while the loudspeaker played on."""
        count, kept = round(_seconds("seconds", seconds) * self.rate), round(LONGEST_ECHO * self.rate)
        with self._lock:
            if not self._playback.paused:
                self._playback.drop((count - kept) / self.rate)
            self._unheard = np.concatenate([self._unheard, self._playback.take(min(count, kept))])[-kept:]

    def _pair(self, pcm: Any) -> list[tuple[np.ndarray, np.ndarray, bool]]:
        """The filter's calls for these samples. After a gap, it first sees the sound whose echo is still to come."""
        d = codec.decode("the captured sound", pcm)
        with self._lock:
            unheard, self._unheard = self._unheard, self._unheard[:0]
            calls = [(self._playback.take(len(d)), d, True)]
        return [(unheard, np.zeros_like(unheard), False), *calls] if len(unheard) else calls

    def _finish(self, y: np.ndarray, e: np.ndarray, like: Any) -> Any:
        self._near_end.observe(y, e)
        return codec.encode(e, like)


def _rate(name: str, rate: Any) -> int:
    if not (isinstance(rate, Real) and LOWEST_RATE <= float(rate) <= HIGHEST_RATE and rate % 1 == 0):
        raise InputError(f"{name} should be a whole number from {LOWEST_RATE} to {HIGHEST_RATE}, not {rate!r:.40}")
    return round(float(rate))


def _seconds(name: str, seconds: Any) -> float:
    if not (isinstance(seconds, Real) and 0 <= float(seconds) < math.inf):
        raise InputError(f"{name} should be a finite number of seconds, 0 or more, not {seconds!r:.40}")
    return float(seconds)
