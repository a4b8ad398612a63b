"""A compiled FFT of eight complex signals at once, one in each SIMD lane.

With a signal to a lane no butterfly needs a shuffle, so the transform runs near the processor's peak even at
64 points. A buffer is `size` rows of ROW numbers: the real parts of the eight lanes, then their imaginary parts.
`forward` leaves the bins in a scrambled order that `inverse` expects, which is all that convolution needs.
Neither scales. `size` is a power of two from 4 up.
"""

import cmath
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from momentap.engine.vectors import ahead, fused, spread

LANES = 8
ROW = 2 * LANES


def twiddles(size: int, dtype: Any) -> np.ndarray:
    """The table that both transforms take: exp(-2πik/size), as real and imaginary parts in turn."""
    return np.exp(-2j * np.pi * np.arange(size) / size).view(np.float64).astype(dtype)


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
    gap, turn = span // radix, size // span
    for first in range(0, size, span):
        _butterfly(ahead(rows, first * ROW), gap * ROW, None, 0, radix, sign)
        for k in range(1, gap):
            _butterfly(ahead(rows, (first + k) * ROW), gap * ROW, table, k * turn, radix, sign)


@intrinsic(prefer_literal=True)
def _butterfly(_: Any, rows: Any, gap: Any, table: Any, turn: Any, radix: Any, sign: Any) -> Any:
    """A DFT of `radix` rows, `gap` numbers apart, with row k of its frequency side turned by table[k * turn]."""
    if not isinstance(radix, types.IntegerLiteral) or not isinstance(sign, types.IntegerLiteral):
        return None
    count, direction = radix.literal_value, sign.literal_value

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_value_type(rows.dtype), LANES)
        index = values[1].type

        def place(row: int, part: int) -> Any:
            offset = builder.add(builder.mul(values[1], index(row)), index(part * LANES))
            return builder.bitcast(builder.gep(values[0], [offset]), vector.as_pointer())

        def turned(points: list[Any]) -> list[Any]:
            for k in range(1, 1 if table is types.none else count):
                entry = builder.gep(values[2], [builder.mul(values[3], index(2 * k))])
                real, imag = (spread(builder, [builder.load(builder.gep(entry, [index(i)]))], LANES) for i in (0, 1))
                points[k] = _rotate(builder, points[k], real, imag if direction < 0 else builder.fneg(imag))
            return points

        points = [tuple(builder.load(place(row, part), align=4) for part in (0, 1)) for row in range(count)]
        points = turned(_dft(builder, points, -1)) if direction < 0 else _dft(builder, turned(points), 1)
        for row, point in enumerate(points):
            for part in (0, 1):
                builder.store(point[part], place(row, part), align=4)

    return types.void(rows, types.intp, table, types.intp, radix, sign), emit


def _rotate(builder: Any, point: Any, real: Any, imag: Any) -> tuple[Any, Any]:
    return (
        fused(builder, point[0], real, builder.fneg(builder.fmul(point[1], imag))),
        fused(builder, point[1], real, builder.fmul(point[0], imag)),
    )


def _dft(builder: Any, points: list[Any], sign: int) -> list[Any]:
    """Emit the Cooley-Tukey recursion, unrolled in registers."""
    if len(points) == 1:
        return points
    low, high = [], []
    halves = _dft(builder, points[::2], sign), _dft(builder, points[1::2], sign)
    for k, (even, odd) in enumerate(zip(*halves, strict=True)):
        if 4 * k == len(points):
            odd = (builder.fneg(odd[1]), odd[0]) if sign > 0 else (odd[1], builder.fneg(odd[0]))
        elif k:
            root = cmath.exp(sign * 2j * cmath.pi * k / len(points))
            odd = _rotate(builder, odd, *(ir.Constant(odd[0].type, [part] * LANES) for part in (root.real, root.imag)))
        low.append(tuple(map(builder.fadd, even, odd)))
        high.append(tuple(map(builder.fsub, even, odd)))
    return low + high
