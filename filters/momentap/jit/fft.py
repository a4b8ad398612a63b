"""A compiled FFT of eight complex signals at once, one in each SIMD lane.

With a signal to a lane no butterfly needs a shuffle, so the transform runs near the processor's peak even at
64 points. A buffer is `size` rows of ROW numbers: the real parts of the eight lanes, then their imaginary parts.
`forward` leaves the bins in a scrambled order that `inverse` expects, which is all that convolution needs.
Neither scales. `size` is a power of two from 4 up.
"""

import math
from typing import Any

import numpy as np

from momentap.jit.unrolled import Memory, Point, unrolled
from momentap.jit.vectors import ahead

LANES = 8
ROW = 2 * LANES


def twiddles(size: int, dtype: Any) -> np.ndarray:
    """The table that both transforms take: exp(-2πik/size), as real and imaginary parts in turn."""
    return np.exp(-2j * np.pi * np.arange(size) / size).view(np.float64).astype(dtype)


def places(size: int) -> np.ndarray:
    """The row in which `forward` leaves each bin."""
    radices: list[int] = []
    while (span := size // math.prod(radices)) > 1:
        radices.append(4 if span in (4, 16) else 8)
    return np.arange(size).reshape(radices).T.ravel()


def forward(rows: Any, size: int, table: Any) -> None:
    """Transform in place, by decimation in frequency."""
    span = size
    while span > 1:
        if span == 16 or span == 4:
            _pass(rows, size, span, table, 4, -1)
            span >>= 2
        else:
            _pass(rows, size, span, table, 8, -1)
            span >>= 3


def inverse(rows: Any, size: int, table: Any) -> None:
    """Undo `forward`, pass by pass, apart from a factor of `size`."""
    rest = size
    while rest > 16 or rest == 8:
        rest >>= 3
    span = 1
    while span < size:
        if span < rest:
            span <<= 2
            _pass(rows, size, span, table, 4, 1)
        else:
            span <<= 3
            _pass(rows, size, span, table, 8, 1)


def _pass(rows: Any, size: int, span: int, table: Any, radix: int, sign: int) -> None:
    gap, turn = span // radix, 2 * size // span
    for first in range(0, size, span):
        _butterfly(ahead(rows, first * ROW), gap * ROW, table, 0, radix, sign, False)
        for k in range(1, gap):
            _butterfly(ahead(rows, (first + k) * ROW), gap * ROW, table, k * turn, radix, sign, True)


@unrolled
def _butterfly(rows: Memory, gap: Any, table: Memory, turn: Any, radix: int, sign: int, turning: int) -> None:
    places = rows.every(gap, radix)
    points = [place.take(LANES) for place in places]
    factors = [place.number() for place in table.every(turn, radix)]
    points = turned_dft(points, factors, sign) if turning else dft(points, sign)
    for place, point in zip(places, points, strict=True):
        place.put(point)


def turned_dft(points: list[Point], factors: list[Point], sign: int) -> list[Point]:
    """A DFT whose frequency side is multiplied by `factors`, or undone by their conjugates. The first is 1."""
    if sign < 0:
        first, *rest = dft(points, sign)
        return [first, *(point * factor for point, factor in zip(rest, factors[1:], strict=True))]
    return dft([points[0], *(p * f.conjugate() for p, f in zip(points[1:], factors[1:], strict=True))], sign)


def dft(points: list[Point], sign: int) -> list[Point]:
    """The Cooley-Tukey recursion, for `unrolled` code."""
    if len(points) == 1:
        return points
    low, high = [], []
    for k, (even, odd) in enumerate(zip(dft(points[::2], sign), dft(points[1::2], sign), strict=True)):
        if 4 * k == len(points):
            odd = Point(-odd.imag, odd.real) if sign > 0 else Point(odd.imag, -odd.real)
        elif k:
            # Taking the cosine out leaves nothing but multiply-adds.
            angle = sign * 2 * math.pi * k / len(points)
            slope, scale = math.tan(angle), math.cos(angle)
            odd = Point((odd.real - odd.imag * slope) * scale, (odd.imag + odd.real * slope) * scale)
        low.append(even + odd)
        high.append(even - odd)
    return low + high
