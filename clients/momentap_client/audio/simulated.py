"""A room in place of the sound device, at the pace of a real one."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from momentap_client.audio.duplex import Duplex

_PERIOD, _DELAY, _LENGTH = 0.02, 0.12, 0.06  # Seconds.
_NOISE = 1e-4


class SimulatedRoom:
    """A direct sound and decaying reflections, behind a driver's delay, with a little noise."""

    name = "simulated room"

    def __init__(self, rate: float | None) -> None:
        self.rate = rate or 16_000.0
        self._random = np.random.default_rng(0)
        taps = int(_LENGTH * self.rate)
        reflections = self._random.standard_normal(taps) * np.exp(-7 * np.arange(taps) / taps)
        self.response = 0.3 * reflections / np.linalg.norm(reflections)
        self.response[0] = 0.4
        self.delay = int(_DELAY * self.rate)

    @contextmanager
    def running(self, duplex: Duplex) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._sound, args=(duplex, stop), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _sound(self, duplex: Duplex, stop: threading.Event) -> None:
        size, began = int(_PERIOD * self.rate), time.monotonic()
        played, play = np.zeros(self.delay + len(self.response) - 1), np.zeros(size, np.float32)
        while not stop.wait(began + duplex.frames / self.rate - time.monotonic()):
            heard = np.convolve(played[: size + len(self.response) - 1], self.response, "valid")
            duplex.exchange(heard + _NOISE * self._random.standard_normal(size), play)
            played = np.concatenate([played[size:], play])
