"""The compiled part of `output` and `update`, and the queue of samples that lies between them.

Arrays are C-contiguous and of the filter's dtype, and are passed by their `id`.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from momentap.engine.base import ADAPT, GAP, GIVEN
from momentap.engine.buffer import Place
from momentap.engine.time.driver import WEIGHTS
from momentap.jit.compile import entry
from momentap.jit.sums import SPAN, convolve
from momentap.jit.vectors import Pointer, ahead, call, copy_numbers, data_of, pointer
from momentap.pipeline.feed import DONE, LIMIT, UNUSABLE, Route
from momentap.pipeline.runaway import Runaway, watch
from momentap.sizes import sample_limit
from momentap.state import Record

#: Errors may be this many samples late, beside those of the last call of `output`. Older samples are given up.
MOST_LATE = 1 << 16
#: The samples that the kernels take at a time, and the numbers in each row of their working memory.
PIECE = 2048
WORK_ROWS, WORK_ROW = 4, PIECE + SPAN
_INDEX = np.dtype(np.int64)


class Queue(NamedTuple):
    """x, y and the gaps in x, with a row for each column; and the stream position of their index 0."""

    x: np.ndarray
    y: np.ndarray
    gaps: np.ndarray
    origin: int


class Plan(Record):
    taps: int
    inputs: int
    channels: int
    x_columns: int
    #: The address of each channel's driver and plan, in turn, and that of the cursor's `Place`.
    engines: int
    place: int
    #: Whether `output` fetches the weights of every channel itself; those weights; and working memory.
    fetching: int
    weights: int
    work: int
    path_taps: int
    path: int
    path_gain: float
    #: Whether y keeps to the limit in `Runaway`, while the rule has no step.
    limited: int
    runaway: int
    #: Whether the rule takes the errors as they are, and whether it has no step.
    given: int
    automatic: int
    #: The queue, and the length of its rows.
    x: int
    y: int
    origin: int
    row: int
    #: The position after the last output, or -1; and the length of that call if samples before it were given up.
    end: int
    resume: int


class Kernels(NamedTuple):
    #: (plan, x, y, count): write y, and queue both. It gives LIMIT, and does nothing, if the queue has to be renewed.
    output: Callable[..., int]
    #: (plan, position, e, d, count): write the d that these errors imply, and return the job to take it with.
    imply: Callable[..., int]
    #: (plan, route, e, count): all of `update` for one column of x and e. It gives LIMIT, and does nothing, if that
    #: would need Python.
    update: Callable[..., int]


def _position(plan: Plan) -> int:
    place = pointer(plan.place, Place)
    return place.origin + place.index - place.start


def _limit(plan: Plan, y: Pointer, count: int) -> None:
    runaway = pointer(plan.runaway, Runaway)
    if runaway.trial_yy or (plan.limited and runaway.limit):
        limit = 0.0 if runaway.trial_yy else runaway.limit
        for n in range(count):
            if abs(y[n]) > limit:
                y[n] *= limit / abs(y[n])


def _imply(plan: Plan, position: int, e: Pointer, d: Pointer, count: int, dtype: np.dtype) -> int:
    at, heard, runaway = position - plan.origin, pointer(plan.work, dtype), pointer(plan.runaway, Runaway)
    scale = 1 / runaway.gain if plan.automatic else 1.0
    for channel in range(plan.channels):
        for first in range(0, count, PIECE):
            played, size = ahead(pointer(plan.y, dtype), channel * plan.row + at + first), min(count - first, PIECE)
            convolve(pointer(plan.path, dtype), plan.path_taps, played, heard, size)
            for n in range(size):
                i = (first + n) * plan.channels + channel
                d[i] = e[i] if plan.given else scale * e[i] + heard[n]
            if plan.channels == 1:
                x = ahead(pointer(plan.x, dtype), at + first)
                watch(runaway, x, played, heard, ahead(e, first), size, plan.path_gain, plan.automatic)
    return GIVEN if plan.given else GAP if plan.automatic and position < runaway.resting else ADAPT


@cache
def kernels(dtype: np.dtype) -> Kernels:
    most, row_bytes = sample_limit(dtype), WORK_ROW * dtype.itemsize

    def unusable(numbers: Pointer, count: int) -> int:
        faults = 0
        for i in range(count):
            faults |= not abs(numbers[i]) <= most
        return faults

    def output(address: int, x: int, y: int, count: int) -> int:
        plan, given = pointer(address, Plan), pointer(data_of(x), dtype)
        at = plan.end - plan.origin
        if unusable(given, count * plan.x_columns):
            return UNUSABLE
        if not 0 <= plan.end - _position(plan) <= MOST_LATE or at + count + SPAN > plan.row:
            return LIMIT
        queued, engines, work = (
            ahead(pointer(plan.x, dtype), at),
            pointer(plan.engines, _INDEX),
            pointer(plan.work, dtype),
        )
        for column in range(plan.x_columns):
            copy_numbers(ahead(given, column), plan.x_columns, ahead(queued, column * plan.row), 1, count)
        for channel in range(plan.channels):
            weights = ahead(pointer(plan.weights, dtype), channel * plan.inputs * plan.taps)
            if plan.fetching:
                call(engines[2 * channel], engines[2 * channel + 1], weights, pointer(plan.place, Place).index, WEIGHTS)
            out = ahead(pointer(plan.y, dtype), channel * plan.row + at)
            for first in range(0, count, PIECE):
                size = min(count - first, PIECE)
                for column in range(plan.inputs):
                    own = ahead(queued, (channel if plan.x_columns > plan.inputs else column) * plan.row + first)
                    convolve(ahead(weights, column * plan.taps), plan.taps, own, work, size)
                    for n in range(size):
                        out[first + n] = out[first + n] + work[n] if column else work[n]
            if plan.automatic and not plan.resume:
                _limit(plan, out, count)
            copy_numbers(out, 1, ahead(pointer(data_of(y), dtype), channel), plan.channels, count)
        plan.end, plan.resume = plan.end + count, count if plan.resume else 0
        return DONE

    def imply(address: int, position: int, e: int, d: int, count: int) -> int:
        errors, desired = pointer(data_of(e), dtype), pointer(data_of(d), dtype)
        return _imply(pointer(address, Plan), position, errors, desired, count, dtype)

    def update(address: int, route_address: int, e: int, count: int) -> int:
        plan, route, errors = pointer(address, Plan), pointer(route_address, Route), pointer(data_of(e), dtype)
        head, d = _position(plan), plan.work + row_bytes
        room = min(route.limit - pointer(plan.place, Place).index - 1, route.journal_size - route.journal_fill)
        if plan.resume or not 0 < count <= min(plan.end - head, PIECE, room) or unusable(errors, count):
            return LIMIT
        route.adapt = _imply(plan, head, errors, pointer(d, dtype), count, dtype)
        route.rows, route.row, route.stop = count, 0, count
        x = plan.x + (head - plan.origin) * (row_bytes // WORK_ROW)
        return call(route.run, route_address, x, d, d + row_bytes)  # type: ignore[no-any-return]

    return Kernels(entry(output), entry(imply), entry(update))
