"""What numba lacks for fast loops: explicit SIMD vectors and bare pointers.

Left to LLVM's auto-vectoriser, a loop gets run-time alias checks, remainder loops and an order of summation
that may change with its length. These primitives emit exactly one LLVM operation each, so a kernel is as fast
as C with intrinsics and gives the same bits however its input is cut up. LLVM splits a vector that is wider
than the processor's registers, so every width is right on every processor.

A vector holds real or complex numbers, and `+`, `-`, `*` and `fma` accept a scalar in place of any operand.
Nothing here checks bounds. The functions can be called from compiled code only.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, overload

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, typeof_impl

from momentap.state import Record, RecordType

_features = numba.config.CPU_FEATURES
_features = binding.get_host_cpu_features().flatten() if _features is None else _features
#: Bytes in a vector register of the processor that numba compiles for.
WIDTH: int = 64 if "+avx512f" in _features else 32 if "+avx" in _features else 16

_I32, _I64 = ir.IntType(32), ir.IntType(64)
#: Turns a function of types, which returns a signature and an emitter, into one that kernels call with values.
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic
_sized: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic(prefer_literal=True)


def aligned(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line. This one is for Python to call."""
    kind: np.dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * kind.itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(kind).reshape(shape)


class Vector(types.Type):  # type: ignore[misc]
    """The numba type of `lanes` numbers. Complex ones are stored as real and imaginary parts in turn."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.part = getattr(dtype, "underlying_float", dtype)
        self.parts = 1 if self.part is dtype else 2
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        part = manager.lookup(vector.part).get_value_type()
        super().__init__(manager, vector, ir.VectorType(part, vector.lanes * vector.parts))


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    """Emit a pick of elements from two LLVM vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(order)), order))


def spread(builder: Any, parts: list[Any], lanes: int) -> Any:
    """Emit an LLVM vector that repeats these scalars."""
    value = ir.Constant(ir.VectorType(parts[0].type, len(parts) * lanes), None)
    for index, part in enumerate(parts):
        value = builder.insert_element(value, part, _I32(index))
    return shuffle(builder, value, value, list(range(len(parts))) * lanes)


def fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Emit a*b + c, in one rounding where the processor can."""
    name = f"llvm.fmuladd.v{a.type.count}f{64 if isinstance(a.type.element, ir.DoubleType) else 32}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(a.type, [a.type] * 3), name)
    return builder.call(function, [a, b, c])


def _widen(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    value = context.cast(builder, value, kind, vector.dtype)
    parts = [value] if vector.parts == 1 else [builder.extract_value(value, i) for i in range(2)]
    return spread(builder, parts, vector.lanes)


def _product(builder: Any, vector: Vector, a: Any, b: Any, addend: Any = None) -> Any:
    if vector.parts == 2:
        pairs = range(a.type.count)
        imaginary = shuffle(builder, a, builder.fneg(a), [(i | 1) + (0 if i & 1 else len(pairs)) for i in pairs])
        swapped = shuffle(builder, b, b, [i ^ 1 for i in pairs])
        addend = builder.fmul(imaginary, swapped) if addend is None else fused(builder, imaginary, swapped, addend)
        a = shuffle(builder, a, a, [i & ~1 for i in pairs])
    return builder.fmul(a, b) if addend is None else fused(builder, a, b, addend)


def _define(operation: Any, emit: Any) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, kws: Any) -> Any:
            return next((kind(*args) for kind in args if isinstance(kind, Vector)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type
        operands = (_widen(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True))
        return emit(builder, vector, *operands)

    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *kinds)(lower)


_define(operator.add, lambda builder, _, a, b: builder.fadd(a, b))
_define(operator.sub, lambda builder, _, a, b: builder.fsub(a, b))
_define(operator.mul, _product)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a*b + c, where c is a vector."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if isinstance(a, types.Float) and isinstance(b, Vector):  # It scales real and imaginary parts alike.
            scale = spread(builder, [context.cast(builder, values[0], a, c.part)], c.lanes * c.parts)
            return fused(builder, scale, values[1], values[2])
        first, second = (_widen(context, builder, value, kind, c) for value, kind in zip(values, (a, b), strict=False))
        return _product(builder, c, first, second, values[2])

    return c(a, b, c), emit


@_sized
def load(_: Any, data: Any, index: Any, lanes: Any) -> Any:
    """data[index : index + lanes], from a pointer. `lanes` is a compile-time constant."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(data.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        place = builder.bitcast(builder.gep(values[0], [values[1]]), context.get_value_type(vector).as_pointer())
        return builder.load(place, align=4)

    return vector(data, types.intp, lanes), emit


@_sized
def fill(_: Any, number: Any, lanes: Any) -> Any:
    """A vector full of one number."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(number, lanes.literal_value)
    return vector(number, lanes), lambda context, builder, _, values: _widen(
        context, builder, values[0], number, vector
    )


@intrinsic
def store(_: Any, data: Any, index: Any, vector: Any) -> Any:
    """data[index : index + lanes] = vector."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = builder.bitcast(builder.gep(values[0], [values[1]]), values[2].type.as_pointer())
        builder.store(values[2], place, align=4)

    return types.void(data, types.intp, vector), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) >= vector.parts:
            low, high = (shuffle(builder, value, value, list(range(at, at + half))) for at in (0, half))
            value = builder.fadd(low, high)
        parts = [builder.extract_element(value, _I32(i)) for i in range(vector.parts)]
        return parts[0] if vector.parts == 1 else cgutils.pack_struct(builder, parts)

    return vector.dtype(vector), emit


@intrinsic
def conjugate(_: Any, vector: Any) -> Any:
    """The complex conjugate, which for a real vector is itself."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        count = values[0].type.count
        order = [i + count * (i % vector.parts) for i in range(count)]
        return shuffle(builder, values[0], builder.fneg(values[0]), order)

    return vector(vector), emit


@intrinsic
def push(_: Any, before: Any, vector: Any) -> Any:
    """The vector moved up one lane, with the last lane of `before` (or that scalar) in the first."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        count = values[1].type.count
        first = _widen(context, builder, values[0], before, vector)
        return shuffle(builder, first, values[1], [count - vector.parts + i for i in range(count)])

    return vector(before, vector), emit


@_sized
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One number of a vector. `index` is a compile-time constant."""
    if not isinstance(index, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = index.literal_value * vector.parts
        parts = [builder.extract_element(values[0], _I32(first + i)) for i in range(vector.parts)]
        return parts[0] if vector.parts == 1 else cgutils.pack_struct(builder, parts)

    return vector.dtype(vector, index), emit


@intrinsic
def is_complex(_: Any, number: Any) -> Any:
    """Whether a number's type is complex. The branch that is not taken is compiled away."""
    answer = isinstance(number, types.Complex)
    return types.boolean(number), lambda context, *_: context.get_constant(types.boolean, answer)


@intrinsic
def differ(_: Any, a: Any, b: Any) -> Any:
    """Whether two vectors differ in any lane."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = ir.IntType(values[0].type.count)
        return builder.icmp_unsigned("!=", builder.bitcast(builder.fcmp_unordered("!=", *values), bits), bits(0))

    return types.boolean(a, b), emit


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """`fma` for single numbers, in the type of c."""
    return lane(fma(a, b, fill(c, 1)), 0)


@_sized
def drop(_: Any, vector: Any, count: Any) -> Any:
    """The vector moved down by a constant number of lanes, with zeros in the last ones."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = count.literal_value * vector.parts
        return shuffle(builder, values[0], values[0].type(None), list(range(first, first + values[0].type.count)))

    return vector(vector, count), emit


@typeof_impl.register(RecordType)  # type: ignore[untyped-decorator]
def _record_type(record: type[Record], _: Any) -> Any:
    return types.DType(numba.from_dtype(record.dtype))


@intrinsic
def _pointer(_: Any, address: Any, dtype: Any) -> Any:
    kind = dtype.dtype if isinstance(dtype.dtype, types.Record) else types.CPointer(dtype.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(types.int64, dtype), emit


class Pointer(Protocol):
    """For annotations: numbers in memory, as compiled code sees them."""

    def __getitem__(self, index: int, /) -> Any: ...
    def __setitem__(self, index: int, value: Any, /) -> None: ...


_Fields = TypeVar("_Fields", bound=Record)


class _Pointing(Protocol):
    @overload
    def __call__(self, address: int, kind: type[_Fields], /) -> _Fields: ...
    @overload
    def __call__(self, address: int, kind: np.dtype, /) -> Any: ...


#: The numbers of a dtype at an address, for indexing; or with a `Record` class or its dtype, the record there.
pointer: _Pointing = _pointer


@intrinsic
def private(_: Any, record: Any) -> Any:
    """A copy of a record on the stack. No store elsewhere can change it, so its fields stay in registers."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        place = cgutils.alloca_once(builder, ir.ArrayType(_I64, record.size // 8))
        cgutils.raw_memcpy(builder, place, values[0], _I64(record.size), 1)
        return builder.bitcast(place, values[0].type)

    return record(record), emit


@intrinsic
def fields(_: Any, record: Any) -> Any:
    """A pointer to a record's fields, as floats."""
    kind = types.CPointer(types.float64)
    return kind(record), lambda context, builder, _, values: builder.bitcast(values[0], context.get_value_type(kind))


@intrinsic
def copy_record(_: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, values[1], values[0], _I64(source.size), 1)

    return types.void(source, source), emit


@intrinsic
def align_stack(_: Any) -> Any:
    """Start this function's frame on a cache line. Otherwise its spilled vectors straddle two in most processes."""

    def emit(context: Any, builder: Any, *_: Any) -> None:
        builder.function.attributes.alignstack = 64
        builder.function.attributes.add("noinline")  # Inlining would drop the alignment.

    return types.void(), emit


@intrinsic
def narrowed(_: Any, value: Any, dtype: Any) -> Any:
    """A complex number as a number of this dtype, which if it is real keeps the real part."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if isinstance(dtype.dtype, types.Complex):
            return context.cast(builder, values[0], value, dtype.dtype)
        return context.cast(builder, builder.extract_value(values[0], 0), value.underlying_float, dtype.dtype)

    return dtype.dtype(value, dtype), emit


def copy_numbers(source: Pointer, source_gap: int, target: Pointer, target_gap: int, count: int) -> None:
    """Copy numbers that lie at equal gaps."""
    if source_gap == target_gap == 1:
        for n in range(count):
            target[n] = source[n]
    else:
        for n in range(count):
            target[n * target_gap] = source[n * source_gap]


_HEADER, _ADDRESS = object.__basicsize__, np.dtype(np.intp)


def data_of(array_id: int) -> Any:
    """The address of the numbers of the NumPy array that has this `id`. The caller keeps the array alive.

    In NumPy's C API it is the first field after the object's header. Passing the array itself would cost 100 ns.
    """
    return pointer(array_id + _HEADER, _ADDRESS)[0]


@intrinsic
def ahead(_: Any, data: Any, count: Any) -> Any:
    """A pointer to data[count]."""
    return data(data, types.intp), lambda context, builder, _, values: builder.gep(values[0], [values[1]])


@intrinsic
def call(_: Any, address: Any, plan: Any, a: Any, b: Any, c: Any) -> Any:
    """Call the routine at an address. It gets pointers and records as their addresses."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], ir.FunctionType(_I64, [_I64] * 4).as_pointer())
        return builder.call(function, [v if v.type == _I64 else builder.ptrtoint(v, _I64) for v in values[1:]])

    kinds = [kind if isinstance(kind, types.CPointer | types.Record) else types.int64 for kind in (plan, a, b, c)]
    return types.int64(types.int64, *kinds), emit


#: The flush-to-zero and denormals-are-zero bits of x86's MXCSR register.
NO_DENORMALS = 0x8040


@intrinsic
def swap_float_mode(_: Any, bits: Any) -> Any:
    """Set this thread's NO_DENORMALS bits to `bits`, and return what they were.

    Momentum decays into denormals during silence, and many x86 processors take a hundred cycles for each.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return _I32(0)
        slot = cgutils.alloca_once(builder, _I32)
        kind = ir.FunctionType(ir.VoidType(), [slot.type])
        read, write = (
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}mxcsr") for name in ("st", "ld")
        )
        builder.call(read, [slot])
        mode = builder.load(slot)
        builder.store(builder.or_(builder.and_(mode, _I32(~NO_DENORMALS)), values[0]), slot)
        builder.call(write, [slot])
        return builder.and_(mode, _I32(NO_DENORMALS))

    return types.int32(types.int32), emit
