"""Reading a signal between its samples."""

from functools import cache
from typing import Any

import numpy as np

from momentap.jit.compile import kernel

#: Samples that interpolation needs on either side of a point.
HALF = 32
_PHASES = 128


@cache
def sinc_table(dtype: np.dtype, half: int = HALF) -> np.ndarray:
    """Kaiser-windowed sincs, a row for each fraction of a sample. The error is -60 dB up to 93% of the band.

    A smaller `half` leaves the outer columns zero: it needs less of the future, and is right over less of the band.
    """
    t = np.arange(1 - HALF, HALF + 1) - np.linspace(0, 1, _PHASES + 1)[:, None]
    window = np.i0(6.5 * np.sqrt(np.maximum(1 - (t / half) ** 2, 0))) / np.i0(6.5) * (np.abs(t) < half)
    return (np.sinc(t) * window).astype(np.finfo(dtype).dtype)


@kernel
def read(rows: Any, origin: float, pace: float, first: int, table: Any, out: Any) -> None:
    """out[i, k] = rows[k] at origin + pace·(first + i).

    The caller keeps every position in bounds by HALF samples.
    """
    for k in range(rows.shape[0]):
        for i in range(out.shape[0]):
            position = origin + pace * (first + i)
            whole = int(position)
            phase = (position - whole) * _PHASES
            below, at = np.uint64(phase), np.uint64(whole + 1 - HALF)
            low = high = rows.dtype.type(0)
            for j in range(2 * HALF):
                sample = rows[k, at + np.uint64(j)]
                low += table[below, j] * sample
                high += table[below + np.uint64(1), j] * sample
            out[i, k] = low + (high - low) * (phase - below)
