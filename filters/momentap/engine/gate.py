"""The output gate of an automatic filter: y may not make the error much louder than d."""

from typing import Any

import numpy as np

from momentap.jit.vectors import Pointer

#: d - g·y is as loud as d at g = 2·(d·y)/(y·y). Stopping short of that leaves a margin for rounding.
_BREAK_EVEN = 1.9


def gated(y: Any, dy: float, yy: float, allowance: float) -> Any:
    """A sample of a stretch whose sums of d·y and y·y are given.

    If the stretch adds more than `allowance` to the error's energy, it is scaled down until it adds none.
    """
    if yy <= _BREAK_EVEN * dy + allowance:
        return y
    return type(y)(y * (_BREAK_EVEN * dy / yy)) if dy > 0 and yy < np.inf else type(y)(0)


def gate_block(d: Pointer, y: Pointer, count: int, allowance: float) -> None:
    """Gate `count` real numbers together, in place."""
    dy = yy = 0.0
    for n in range(count):
        dy += np.float64(d[n]) * np.float64(y[n])
        yy += np.float64(y[n]) * np.float64(y[n])
    for n in range(count):
        y[n] = gated(y[n], dy, yy, allowance)
