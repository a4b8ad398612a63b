"""The compiled part of a call: for each channel, check and copy samples in, run the engine, and copy y and e out."""

from collections.abc import Callable
from functools import cache

import numpy as np

from momentap.jit.compile import entry
from momentap.jit.vectors import Pointer, ahead, call, copy_numbers, data_of, pointer
from momentap.sizes import sample_limit
from momentap.state import Record

#: What `feed` returns, unless a channel diverges: then its number, counting from 1.
DONE, UNUSABLE = 0, -1


class Port(Record):
    """The addresses of one channel's signals, driver and plan."""

    frames: int
    d: int
    y: int
    e: int
    driver: int
    plan: int


class Ports(Record):
    """What `feed` knows of a filter."""

    count: int
    first: int
    inputs: int
    #: More than `inputs` if each channel has a column of its own.
    x_columns: int
    #: Whether x and d are the caller's whole arrays, still to be checked, and not a piece that the stages made.
    whole: int


_PORT_BYTES = Port.dtype.itemsize


@cache
def feeder(dtype: np.dtype) -> Callable[..., int]:
    """Compile `feed`. Arrays are C-contiguous and of this dtype, and are passed by their `id`."""
    real = np.finfo(dtype).dtype
    parts, limit = dtype.itemsize // real.itemsize, real.type(sample_limit(dtype))

    def feed(address: int, x: int, d: int, out: int, length: int, row: int, start: int, stop: int, job: int) -> int:
        """Run the indices `start:stop`, for the call's rows from `row` on. `out` is y and then e, of `length` rows."""
        ports, count = pointer(address, Ports), stop - start
        inputs, outputs = ports.inputs, ports.count
        taken = row if ports.whole else 0
        frames, desired = (
            ahead(pointer(data_of(x), dtype), taken * ports.x_columns),
            ahead(pointer(data_of(d), dtype), taken * outputs),
        )
        for output in range(outputs):
            port, at = pointer(ports.first + output * _PORT_BYTES, Port), row * outputs + output
            gap = ports.x_columns // inputs
            copy_numbers(
                ahead(frames, output if gap > 1 else 0),
                gap,
                ahead(pointer(port.frames, dtype), start * inputs),
                1,
                count * inputs,
            )
            copy_numbers(ahead(desired, output), outputs, ahead(pointer(port.d, dtype), start), 1, count)
            if ports.whole and (
                _past(ahead(pointer(port.frames, real), start * inputs * parts), count * inputs * parts, limit)
                or _past(ahead(pointer(port.d, real), start * parts), count * parts, limit)
            ):
                return UNUSABLE
            if call(port.driver, port.plan, start, stop, job):
                return output + 1
            y = ahead(pointer(data_of(out), dtype), at)
            copy_numbers(ahead(pointer(port.y, dtype), start), 1, y, outputs, count)
            copy_numbers(ahead(pointer(port.e, dtype), start), 1, ahead(y, length * outputs), outputs, count)
        return DONE

    return entry(feed)


@cache
def checker(dtype: np.dtype) -> Callable[[int, int], int]:
    """Compile a test of whether an array, given by its `id` and size, has a sample that cannot be used."""
    real = np.finfo(dtype).dtype
    parts, limit = dtype.itemsize // real.itemsize, real.type(sample_limit(dtype))

    def unusable(array: int, size: int) -> int:
        return _past(pointer(data_of(array), real), size * parts, limit)

    return entry(unusable)


def _past(numbers: Pointer, count: int, limit: np.floating) -> int:
    faults = 0
    for i in range(count):
        faults |= not abs(numbers[i]) <= limit
    return faults
