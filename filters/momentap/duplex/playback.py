"""The model of a loudspeaker: a queue of sound that it has yet to play, read at the microphone's rate."""

from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from momentap.duplex.resampler import Resampler


class Burst(NamedTuple):
    samples: np.ndarray
    rate: int
    interruptible: bool


class Playback:
    """Sound is resampled as it is taken, so a long burst holds nobody up, and one that is dropped costs nothing."""

    def __init__(self, rate: int) -> None:
        self.paused = False
        self._rate = rate
        self._bursts: deque[Burst] = deque()
        self._samples_by_rate: Counter[int] = Counter()
        self._resampler = Resampler(rate, rate)
        self._surplus = np.zeros(0, np.float32)  # Resampled, but not yet taken: at most one input sample's worth.

    @property
    def seconds(self) -> float:
        return sum((count / rate for rate, count in self._samples_by_rate.items()), 0.0)

    def put(self, burst: Burst) -> None:
        if len(burst.samples):
            self._bursts.append(burst)
            self._samples_by_rate[burst.rate] += len(burst.samples)

    def take(self, count: int) -> np.ndarray:
        """The next samples that the loudspeaker plays."""
        if self.paused:
            return np.zeros(count, np.float32)
        pieces, lacking = [self._surplus], count - len(self._surplus)
        while lacking > 0:
            if self._bursts and self._bursts[0].rate != self._resampler.rate_in:
                self._resampler = Resampler(self._bursts[0].rate, self._rate)
            wanted = self._resampler.inputs_for(lacking)
            # Silence goes through the resampler too, which brings out the end of the last burst.
            pieces.append(self._resampler.process(self._pop(wanted) if self._bursts else np.zeros(wanted, np.float32)))
            lacking -= len(pieces[-1])
        played = np.concatenate(pieces)
        self._surplus = played[count:].copy()
        return played[:count]

    def drop(self, seconds: float) -> None:
        while self._bursts and (count := round(seconds * (rate := self._bursts[0].rate))) > 0:
            seconds -= len(self._pop(count)) / rate

    def interrupt(self) -> None:
        spared = [burst for burst in self._bursts if not burst.interruptible]
        self._bursts.clear()
        self._samples_by_rate.clear()
        for burst in spared:
            self.put(burst)

    def _pop(self, count: int) -> np.ndarray:
        """Remove up to `count` samples of the first burst."""
        samples, rate, interruptible = self._bursts.popleft()
        if len(samples) > count:
            self._bursts.appendleft(Burst(samples[count:], rate, interruptible))
        self._samples_by_rate[rate] -= min(len(samples), count)
        return samples[:count]
