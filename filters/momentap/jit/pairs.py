"""A complex number as a vector of two doubles, so that one instruction serves both parts.

They are the vectors of `vectors.py`, and take its arithmetic.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from momentap.jit.vectors import Vector, fill, intrinsic, lane, push, shuffle

_PAIR, _DOUBLES = Vector(types.float64, 2), ir.VectorType(ir.DoubleType(), 2)


def pair(first: float, second: float) -> Any:
    return push(first, fill(second, 2))


def swapped(parts: Any) -> Any:
    return push(parts, parts)


def joined(parts: Any) -> complex:
    return complex(lane(parts, 0), lane(parts, 1))


@intrinsic
def totals(_: Any, a: Any, b: Any) -> Any:
    """The sums of the lanes of two real vectors."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first, second = values
        count = first.type.count
        even, odd = ([(i & ~1) + at + count * (i & 1) for i in range(count)] for at in (0, 1))
        value = builder.fadd(shuffle(builder, first, second, even), shuffle(builder, first, second, odd))
        while (half := value.type.count // 2) > 1:
            value = builder.fadd(*(shuffle(builder, value, value, list(range(at, at + half))) for at in (0, half)))
        return value if value.type == _DOUBLES else builder.fpext(value, _DOUBLES)

    return _PAIR(a, b), emit


@intrinsic
def nearest_whole(_: Any, parts: Any, most: Any) -> Any:
    """Round each part to a whole number from 0 to `most`. NaN gives 0."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_DOUBLES, [_DOUBLES]), "llvm.rint.v2f64")
        value, zero = builder.call(rint, values[:1]), _DOUBLES(None)
        value = builder.select(builder.fcmp_ordered(">", value, zero), value, zero)
        return builder.select(builder.fcmp_ordered("<", value, values[1]), value, values[1])

    return _PAIR(_PAIR, _PAIR), emit
