"""Band-limited interpolation with a windowed sinc."""

from functools import cache

import numpy as np

from momentap.jit.compile import kernel

#: Samples that interpolation needs on either side of a point.
HALF_WIDTH = 32
_PHASES = 128  # rows of the table; blending two neighbours errs by less than the window does
_BETA = 6.5  # of the Kaiser window


@cache
def sinc_table(dtype: np.dtype, half: int = HALF_WIDTH) -> np.ndarray:
    """Kaiser-windowed sincs, a row for each fraction of a sample. The error is -60 dB up to 93% of the band.

    A smaller `half` leaves the outer columns zero: it needs less of the future, and is right over less of the band.
    """
    t = np.arange(1 - HALF_WIDTH, HALF_WIDTH + 1) - np.linspace(0, 1, _PHASES + 1)[:, None]
    window = np.i0(_BETA * np.sqrt(np.maximum(1 - (t / half) ** 2, 0))) / np.i0(_BETA) * (np.abs(t) < half)
    return (np.sinc(t) * window).astype(np.finfo(dtype).dtype)


@kernel
def interpolate(rows: np.ndarray, origin: float, pace: float, first: int, table: np.ndarray, out: np.ndarray) -> None:
    """out[i, k] = rows[k] at origin + pace·(first + i), which must be HALF_WIDTH samples or more from either end."""
    for k in range(rows.shape[0]):
        for i in range(out.shape[0]):
            position = origin + pace * (first + i)
            whole = int(position)
            phase = (position - whole) * _PHASES
            below, at = np.uint64(phase), np.uint64(whole + 1 - HALF_WIDTH)
            low = high = rows.dtype.type(0)
            for j in range(2 * HALF_WIDTH):
                sample = rows[k, at + np.uint64(j)]
                low += table[below, j] * sample
                high += table[below + np.uint64(1), j] * sample
            out[i, k] = low + (high - low) * (phase - below)
