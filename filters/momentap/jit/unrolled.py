"""Straight-line vector code, written as ordinary Python.

A butterfly of an FFT wants sixteen vectors in registers and no loop, which numba has no way to say. A function
marked `unrolled` instead runs once, while its caller compiles. Its loops, lists and recursion are spent then,
and only its arithmetic on `Value`s is left in the compiled code.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from momentap.jit.vectors import shuffle, spread


@dataclass(frozen=True)
class Value:
    """A real number or vector of the compiled code. In arithmetic, a number stands for a vector full of it."""

    builder: Any
    llvm: Any

    def __add__(self, other: "Value | float") -> "Value":
        return self._apply(self.builder.fadd, other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._apply(self.builder.fsub, other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self._apply(self.builder.fmul, other)

    def __neg__(self) -> "Value":
        return Value(self.builder, self.builder.fneg(self.llvm))

    def where_above(self, test: "Value", bound: "Value") -> "Value":
        """This vector, with zeros in the lanes where `test` is not above `bound`."""
        above = self.builder.fcmp_ordered(">", test.llvm, self._like(bound))
        return Value(self.builder, self.builder.select(above, self.llvm, self.llvm.type(None)))

    def _apply(self, operation: Any, other: "Value | float") -> "Value":
        return Value(self.builder, operation(self.llvm, self._like(other), flags=["contract"]))

    def _like(self, other: "Value | float") -> Any:
        kind = self.llvm.type
        llvm = other.llvm if isinstance(other, Value) else kind.element(other)
        return llvm if llvm.type == kind else spread(self.builder, [llvm], kind.count)


def _exchange(first: Value, second: Value, span: int) -> tuple[Value, Value]:
    """Swap every other stretch of `span` lanes between two vectors, as in transposing a 2 by 2 matrix."""
    count = first.llvm.type.count
    order = [i + count - span if i & span else i for i in range(count)]
    low, high = (shuffle(first.builder, first.llvm, second.llvm, [i + at for i in order]) for at in (0, span))
    return Value(first.builder, low), Value(first.builder, high)


def transposed(rows: list[Value]) -> list[Value]:
    """The columns of a square matrix."""
    rows, span = list(rows), 1
    while span < len(rows):
        for i in (i for i in range(len(rows)) if not i & span):
            rows[i], rows[i + span] = _exchange(rows[i], rows[i + span], span)
        span *= 2
    return rows


def totals(rows: list[Value]) -> Value:
    """A vector with the sum of each row. The numbers of rows and of lanes are powers of two."""
    count, span = len(rows), 1
    if rows[0].llvm.type.count < count:
        low, high = totals(rows[: count // 2]), totals(rows[count // 2 :])
        return Value(low.builder, shuffle(low.builder, low.llvm, high.llvm, list(range(count))))
    while len(rows) > 1:
        pairs = (_exchange(first, second, span) for first, second in zip(rows[::2], rows[1::2], strict=True))
        rows, span = [low + high for low, high in pairs], 2 * span
    builder, sums = rows[0].builder, rows[0].llvm
    parts = (shuffle(builder, sums, sums, list(range(at, at + count))) for at in range(0, sums.type.count, count))
    return Value(builder, reduce(builder.fadd, parts))


@dataclass(frozen=True)
class Point:
    """A complex number or vector, as two `Value`s. A vector goes on the left of a number."""

    real: Value
    imag: Value

    def __add__(self, other: "Point") -> "Point":
        return Point(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Point") -> "Point":
        return Point(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Point") -> "Point":
        return Point(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    def conjugate(self) -> "Point":
        return Point(self.real, -self.imag)


@dataclass(frozen=True)
class Memory:
    """A pointer to real numbers. Offsets are Python's integers, or the compiled code's."""

    builder: Any
    address: Any

    def __add__(self, offset: Any) -> "Memory":
        index = ir.IntType(64)(offset) if isinstance(offset, int) else offset
        return Memory(self.builder, self.builder.gep(self.address, [index]))

    def step(self, count: Any, size: int) -> "Memory":
        return self.__add__(self.builder.mul(count, count.type(size)))

    def lanes(self, size: int) -> int:
        """How many of these numbers fill `size` bytes."""
        return size // (8 if isinstance(self.address.type.pointee, ir.DoubleType) else 4)

    def number(self, apart: int = 1) -> Point:
        """The complex number with its real part here and its imaginary part further on."""
        return Point(*(Value(self.builder, self.builder.load((self + at).address)) for at in (0, apart)))

    def load(self, lanes: int) -> Value:
        place = self.builder.bitcast(self.address, ir.VectorType(self.address.type.pointee, lanes).as_pointer())
        return Value(self.builder, self.builder.load(place, align=4))

    def store(self, value: Value) -> None:
        self.builder.store(value.llvm, self.builder.bitcast(self.address, value.llvm.type.as_pointer()), align=4)

    def take(self, lanes: int) -> Point:
        """The row here: a vector of real parts, then one of imaginary parts."""
        return Point(self.load(lanes), (self + lanes).load(lanes))

    def put(self, point: Point) -> None:
        self.store(point.real)
        (self + point.real.llvm.type.count).store(point.imag)

    def every(self, gap: Any, count: int) -> list["Memory"]:
        """This place and those that follow it at equal gaps."""
        places = [self]
        while len(places) < count:
            places.append(places[-1] + gap)
        return places


def unrolled(body: Callable[..., None]) -> Callable[..., None]:
    """Make a function for compiled code to call.

    Pointers arrive as `Memory` and floats as `Value`. A parameter annotated `int` must be a compile-time constant.
    """
    parameters = list(inspect.signature(body).parameters.values())

    def typer(_: Any, *kinds: Any) -> Any:
        constant = [parameter.annotation is int for parameter in parameters]
        if any(fixed and not isinstance(kind, types.Literal) for fixed, kind in zip(constant, kinds, strict=True)):
            return None

        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            body(*(_traced(builder, *argument) for argument in zip(constant, kinds, values, strict=True)))

        return types.void(*kinds), emit

    context = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    typer.__dict__["__signature__"] = inspect.Signature([context, *parameters])
    return intrinsic(prefer_literal=True)(typer)  # type: ignore[no-any-return]


def _traced(builder: Any, constant: bool, kind: Any, value: Any) -> Any:
    if constant:
        return kind.literal_value
    if isinstance(kind, types.CPointer):
        return Memory(builder, value)
    return Value(builder, value) if isinstance(kind, types.Float) else value
