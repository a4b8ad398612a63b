"""The buffers between the sound device's callback and the rest of the program."""

import numpy as np

from momentap.tuning.source import Samples

FADE_IN, FADE_OUT = 0.3, 0.05  # Seconds.
BACKLOG = 10.0  # Seconds that the reader may fall behind.


class Duplex:
    """Plays a signal in a loop, and keeps what was played beside what was heard.

    One thread calls `exchange` and one calls `take`. Each moves only its own counter, so neither ever waits.
    """

    def __init__(self, signal: Samples, rate: float) -> None:
        self.rate = rate
        self.frames = 0
        """Samples played so far."""
        self.dropped = 0
        """Samples lost because the reader was too far behind."""
        self.xruns = 0
        self._signal = np.asarray(signal, np.float32)
        self._ring = np.zeros((int(BACKLOG * rate), 2), np.float32)
        self._written = self._taken = 0
        self._gain, self._slope = 0.0, 1 / (FADE_IN * rate)

    def exchange(self, heard: Samples, play: Samples, xrun: bool = False) -> None:
        """The callback: fill `play`, and store it with `heard`."""
        count = len(play)
        steps = np.arange(count)
        play[:] = self._signal[(self.frames + steps) % len(self._signal)]
        if self._gain < 1 or self._slope < 0:
            ramp = np.clip(self._gain + self._slope * (steps + 1), 0, 1)
            play *= ramp**2
            self._gain = float(ramp[-1])
        if self.waiting + count > len(self._ring):
            self.dropped += count
        else:
            places = (self._written + steps) % len(self._ring)
            self._ring[places, 0], self._ring[places, 1] = play, heard
            self._written += count
        self.frames += count
        self.xruns += xrun

    @property
    def waiting(self) -> int:
        return self._written - self._taken

    def take(self, most: int) -> tuple[Samples, Samples]:
        """The next samples that were played and heard."""
        stop = self._taken + min(self.waiting, most)
        both = self._ring[np.arange(self._taken, stop) % len(self._ring)]
        self._taken = stop
        return both[:, 0], both[:, 1]

    def fade_out(self) -> None:
        self._slope = -1 / (FADE_OUT * self.rate)
