"""The µ-law of ITU-T G.711, which telephones use: one byte for each 16-bit level.

A code is the complement of a sign bit, three bits of exponent and four of mantissa.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

_BIAS = 132
"""Added to a magnitude, it makes every segment start at a power of two."""
_SIGN = 0x80


def encode(levels: NDArray[np.int16]) -> NDArray[np.uint8]:
    return _codes().take(levels.view(np.uint16))


def decode(codes: NDArray[np.uint8]) -> NDArray[np.int16]:
    return _levels().take(codes)


@cache
def _codes() -> NDArray[np.uint8]:
    levels = np.arange(1 << 16, dtype=np.uint16).view(np.int16).astype(int)
    biased = np.minimum(np.abs(levels) + _BIAS, 0x7FFF)
    exponent = np.frexp(biased)[1] - 8
    bits = np.where(levels < 0, _SIGN, 0) | exponent << 4 | biased >> (exponent + 3) & 0xF
    return np.asarray(0xFF - bits, np.uint8)


@cache
def _levels() -> NDArray[np.int16]:
    bits = 0xFF - np.arange(256)
    magnitude = (8 * (bits & 0xF) + _BIAS << (bits >> 4 & 7)) - _BIAS
    return np.asarray(np.where(bits & _SIGN, -magnitude, magnitude), np.int16)
