"""Arithmetic on one real or complex number, for Python and compiled code alike."""

import math
from typing import Any

import numpy as np


def squared(value: complex) -> float:
    """|value|², in double precision."""
    real, imag = np.float64(value.real), np.float64(value.imag)
    return real * real + imag * imag if imag else real * real


def sign(value: complex) -> Any:
    """value/|value|, and 0 for 0."""
    size = math.sqrt(squared(value))
    return value * (1 / size if size > 0 else 0.0)
