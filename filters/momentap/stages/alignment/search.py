"""Searching every lag for the path while streaming, one frame at a time.

Each frame's GCC-PHAT scores are pooled over a few neighbouring lags and added to a running sum (a CUSUM). So no
past samples of d are needed, and none can be worked out from the sums.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from momentap.stages.alignment.delay import Delay, extent, lag_scores, strongest_rival
from momentap.state import Stateful

_KEPT = 0.9  # the share of the sums that is left after each frame
_PROOF = 16.0  # the sum that proves a path by itself; unrelated speech and music have reached 13
_SPREAD, _SPREAD_PROOF = 7, 5.0  # for a diffuse path: the mean of so many sums, which must also be twice any rival's
_VISIBLE = 5.0  # beside a proven peak, lags with this sum are part of the response
_FAINTEST = 0.01  # of the peak's sum; the harmonics of speech leave ripples of this size round it
_POOLS_A_FRAME, _POOLS_A_FILTER = 256, 16  # at least: pools are about half a millisecond wide, and fine beside the taps


class Search(Stateful):
    def __init__(self, frame: int, lags: int, taps: int) -> None:
        self._taps, self._width = taps, max(min(frame // _POOLS_A_FRAME, taps // _POOLS_A_FILTER), 2)
        self._sums = np.zeros(lags // self._width, np.float32)
        self.state = {"search": self._sums}

    def clear(self) -> None:
        self._sums[:] = 0

    def add(self, x: np.ndarray, d: np.ndarray, least: int, most: int) -> Delay | None:
        """Add the frame d, for lags within these bounds, and return the path if it is proven. x and d end now."""
        width, sums = self._width, self._sums
        first, stop = max(least // width, 0), min(most // width, len(sums))
        if first >= stop:
            return None
        lags = range(first * width, stop * width)
        scores = lag_scores(x[-len(d) - lags.stop : len(x) - lags.start], d, lags.stop, lags, min(len(d) // 8, 256))
        # Unrelated signals score 1 on average.
        sums[first:stop] = np.maximum(_KEPT * sums[first:stop] + scores.reshape(-1, width).mean(axis=1) - 1, 0)
        peak = int(sums.argmax())
        if not sums[peak] > _PROOF:
            spread = uniform_filter1d(sums, _SPREAD)
            peak = int(spread.argmax())
            if not spread[peak] > max(_SPREAD_PROOF, 2 * strongest_rival(spread, peak, width)):
                return None
        visible = max(min(_VISIBLE, 0.4 * sums.max()), _FAINTEST * sums.max())
        start, end = extent(sums, peak, visible, max(self._taps // width, 1))
        return Delay(start * width, peak * width + width // 2, (end + 1) * width - 1)
