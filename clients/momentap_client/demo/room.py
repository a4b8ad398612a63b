"""A simulated room: coloured noise in, its echo and a little white noise out."""

import numpy as np

RATE, TAPS = 16_000, 128
COLOUR = 0.6
"""The correlation of neighbouring samples of x. Colour is what slows LMS down."""
NOISE_DB = -30


class Room:
    """x has unit power, and `response` unit energy."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(1)
        self._colouring = np.sqrt(1 - COLOUR**2) * COLOUR ** np.arange(64)
        self._white, self._played = np.zeros(len(self._colouring) - 1), np.zeros(TAPS - 1)
        self.change()

    def change(self) -> None:
        """Move everything: a new direct path, and new reflections that die away after it."""
        direct = int(self._random.integers(4, TAPS // 5))
        response = np.zeros(TAPS)
        response[direct:] = self._random.standard_normal(TAPS - direct) * np.exp(-np.arange(TAPS - direct) / 24)
        response[direct] = 3
        self.response = response / np.linalg.norm(response)

    def listen(self, samples: int) -> tuple[np.ndarray, np.ndarray]:
        """The next x and d."""
        white = np.concatenate([self._white, self._random.standard_normal(samples)])
        x = np.convolve(white, self._colouring, "valid")
        played = np.concatenate([self._played, x])
        self._white, self._played = white[samples:], played[samples:]
        noise = 10 ** (NOISE_DB / 20) * self._random.standard_normal(samples)
        return x, np.convolve(played, self.response, "valid") + noise
