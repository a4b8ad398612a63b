"""The model of a loudspeaker: a queue of sound that it has yet to play, at the microphone's rate."""

from collections import deque
from typing import NamedTuple

import numpy as np

from momentap.duplex.resampler import Resampler


class Burst(NamedTuple):
    samples: np.ndarray
    interruptible: bool


class Playback:
    def __init__(self, rate: int) -> None:
        self.paused = False
        self.length = 0
        self._rate = rate
        self._bursts: deque[Burst] = deque()
        self._resampler = Resampler(rate, rate)

    def put(self, samples: np.ndarray, rate: int, interruptible: bool = True) -> None:
        if rate != self._resampler.rate_in:
            self._resampler = Resampler(rate, self._rate)
        if len(samples := self._resampler.process(samples)):
            self._bursts.append(Burst(samples, interruptible))
            self.length += len(samples)

    def take(self, count: int) -> np.ndarray:
        """The next samples that the loudspeaker plays."""
        if self.paused or not count:
            return np.zeros(count, np.float32)
        if count > self.length:
            # Silence goes through the resampler too, which brings out the end of the last burst.
            silence = np.zeros(self._resampler.inputs_for(count - self.length), np.float32)
            self.put(silence, self._resampler.rate_in)
        return np.concatenate(self.pop(count))

    def pop(self, count: int) -> list[np.ndarray]:
        """Remove up to `count` samples from the front, and return them in pieces."""
        pieces = []
        while count > 0 and self._bursts:
            samples, interruptible = self._bursts.popleft()
            if len(samples) > count:
                self._bursts.appendleft(Burst(samples[count:], interruptible))
            pieces.append(samples[:count])
            self.length -= len(pieces[-1])
            count -= len(pieces[-1])
        return pieces

    def interrupt(self) -> None:
        self._bursts = deque(burst for burst in self._bursts if not burst.interruptible)
        self.length = sum(len(burst.samples) for burst in self._bursts)
