"""Scalar helpers for the rules that reshape the error. They are compiled along with `update`."""

import math
from typing import Any


def squared(value: Any) -> float:
    """|value|², in double precision."""
    real, imag = value.real * 1.0, value.imag * 1.0
    return real * real + imag * imag  # type: ignore[no-any-return]


def sign(value: Any) -> Any:
    """value/|value|, and 0 for 0."""
    size = math.sqrt(squared(value))
    return value * (1 / size if size > 0 else 0.0)


def typical_error(p: Any, e: Any, energy: float) -> float:
    """A running mean of |e| while x is not silent. Outliers barely move it. `p` needs the variable `typical`."""
    size = math.sqrt(squared(e))
    if p.typical < 1e-20 * size:
        p.typical = size
    if energy > 0:
        p.typical += (min(size, 4 * p.typical) - p.typical) * (1 / 32)
    return p.typical  # type: ignore[no-any-return]


def constant_step(p: Any, guard: Any, energy: float) -> float:
    """The step that was given, or else the one that the guard chooses for LMS."""
    return guard.step / (max(energy, guard.level) + guard.floor) if guard.on else p.step  # type: ignore[no-any-return]
