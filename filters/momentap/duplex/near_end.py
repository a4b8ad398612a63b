"""Whether the near end speaks, judged from the powers of a canceller's y and e."""

import numpy as np

FRAME_SECONDS = 0.01

OVER_NOISE = 10.0
"""The power ratio by which speech exceeds the noise floor: 10 dB, which a frame of steady noise does not reach."""
OVER_ECHO = 0.03
"""The share of y's envelope that e must exceed: -15 dB, above what a converged canceller leaves."""
ECHO_DECAY = 0.87
"""What a frame leaves of that envelope: 60 dB a second, as in a reverberant room."""

FLOOR_RISE, FLOOR_FALL = 1.012, 0.8
"""Factors a frame: 5 dB a second up, so that speech does not lift the floor, and 100 down, to find its pauses."""
FIRST_FLOOR, LOWEST_FLOOR = 1e-4, 1e-7
"""-40 and -70 dB of full scale. The floor starts high, since it falls quickly."""

ONSET_FRAMES = 4
"""Loud frames in a row that begin speech. A click is shorter."""
HANGOVER_FRAMES = 25
"""Quiet frames in a row that end it. The gaps between words are shorter."""


class NearEndDetector:
    """An energy detector on frames that are tied to the sample count, so the length of calls does not matter."""

    def __init__(self, rate: int) -> None:
        self.talking = False
        self._frame = round(FRAME_SECONDS * rate)
        self._partial = np.zeros((3, 0))
        self._floor, self._echo = FIRST_FLOOR, 0.0
        self._contrary = 0  # Frames in a row that disagree with `talking`.

    def observe(self, y: np.ndarray, e: np.ndarray) -> None:
        signals = np.concatenate([self._partial, (y, e, y + e)], axis=1)
        whole = signals.shape[1] // self._frame * self._frame
        self._partial = signals[:, whole:].copy()
        frames = signals[:, :whole].reshape(3, -1, self._frame)
        # Each frame's mean is left out, and with it offsets and most rumble.
        powers = (np.vecdot(frames, frames) - frames.sum(axis=2) ** 2 / self._frame) / self._frame
        for removed, left, heard in powers.T.tolist():
            self._echo = max(removed, ECHO_DECAY * self._echo)
            # The floor is the microphone's, because a suppressor takes the noise out of e along with the echo.
            self._floor = max(min(heard, FLOOR_RISE * self._floor), FLOOR_FALL * self._floor, LOWEST_FLOOR)
            loud = left > OVER_NOISE * self._floor + OVER_ECHO * self._echo
            self._contrary = 0 if loud == self.talking else self._contrary + 1
            if self._contrary == (HANGOVER_FRAMES if self.talking else ONSET_FRAMES):
                self.talking, self._contrary = loud, 0
