"""The far side of a call, in simulated time: a network, a loudspeaker, a room, a talker and a microphone."""

from unittest import mock

import numpy as np
from scipy.signal import fftconvolve, resample_poly

PLAY_RATE = 24_000
"""What both frameworks send by default. The room is simulated at this rate."""
LINE_RATE = 8000


def stopped_clock():
    """In simulated time, a busy machine must not look like a gap in the microphone's signal."""
    return mock.patch("momentap_client.agents.call.monotonic", lambda: 0.0)


def to_pcm(signal):
    return np.clip(np.rint(32768 * signal), -32768, 32767).astype("<i2").tobytes()


def from_pcm(data):
    return np.frombuffer(data, "<i2") / 32768


def telephone(signal):
    """Through 8 kHz and 8 bits of µ-law."""
    narrow = np.clip(resample_poly(signal, LINE_RATE, PLAY_RATE), -1, 1)
    codes = np.rint(127 * np.log1p(255 * abs(narrow)) / np.log(256))
    return resample_poly(np.sign(narrow) * (256 ** (codes / 127) - 1) / 255, PLAY_RATE, LINE_RATE)


class Room:
    """Each turn starts after `delay` and a random part of `wander`, in seconds. `drive` makes the loudspeaker clip."""

    def __init__(self, rng, response, *, delay=0.15, wander=0.04, line=False, drive=0.0, noise=3e-4, seconds=120):
        self._rng, self._response, self._wander, self._drive = rng, response, round(wander * PLAY_RATE), drive
        self._delay, self._line = round(delay * PLAY_RATE), telephone if line else np.asarray
        self._sent = np.zeros(seconds * PLAY_RATE)
        self._near = noise * rng.standard_normal(len(self._sent))
        self._now = self._end = PLAY_RATE  # The first second is the past.

    @property
    def playing(self):
        return self._end > self._now + self._delay

    def play(self, pcm):
        if not self.playing:
            self._end = self._now + self._delay + self._rng.integers(self._wander + 1)
        self._end += len(sound := from_pcm(pcm))
        self._sent[self._end - len(sound) : self._end] = sound

    def stop(self):
        self._end = self._now + self._delay
        self._sent[self._end :] = 0

    def talk(self, sound):
        self._near[self._now : self._now + len(sound)] += sound

    def listen(self, seconds, rate):
        """The microphone's next samples, for a whole number of tenths of a second."""
        span = slice(self._now - PLAY_RATE, self._now + round((seconds + 0.1) * PLAY_RATE))
        self._now += round(seconds * PLAY_RATE)
        played = self._line(self._sent[span])
        if self._drive:
            played = np.tanh(self._drive * played) / self._drive
        heard = self._line(fftconvolve(played, self._response)[: len(played)] + self._near[span])
        return resample_poly(heard, rate, PLAY_RATE)[rate:][: round(seconds * rate)]
