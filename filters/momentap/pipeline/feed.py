"""The compiled part of a call: check and journal the samples, and take each channel's through its buffer and engine.

Arrays are C-contiguous and of the filter's dtype, and are passed by their `id`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from momentap.engine.base import GAP, GIVEN, HOLD
from momentap.engine.buffer import Place
from momentap.jit.compile import entry, routine
from momentap.jit.vectors import Pointer, ahead, call, copy_numbers, data_of, pointer
from momentap.sizes import sample_limit
from momentap.state import Record

#: Why `feed` stopped: it was done; it reached the limit; a sample was out of range; a channel diverged.
DONE, LIMIT, UNUSABLE, DIVERGED = range(4)
#: `adapt` is one job for all samples, or else the `id` of an array of bytes, shaped like d, with a job for each.
_MOST_FLAG = 255
_FLAG = np.dtype(np.uint8)


class Job(int):
    """A job of `engine/base.py` for a whole call, as distinct from a number that a caller gave as `adapt`."""


class Jobs(NamedTuple):
    """The same with a job for each sample, shaped like d."""

    jobs: np.ndarray


class Port(Record):
    """The addresses of one channel's signals, driver and plan. A secondary path has a y and an e of its own."""

    frames: int
    d: int
    y: int
    e: int
    engine_y: int
    engine_e: int
    driver: int
    plan: int


class Route(Record):
    """What `feed` knows of a filter, and how far it has come."""

    channels: int
    ports: int
    inputs: int
    #: More than `inputs` if each channel has a column of its own.
    x_columns: int
    #: Whether x and d come from stages, a piece at a time. `admit` has then seen the caller's, with this many columns.
    staged: int
    given_columns: int
    #: The address of the cursor's `Place`.
    place: int
    #: The index at which a monitor has to catch up, or a lap ends. Unless it is to stop, `feed` rolls over itself.
    limit: int
    stopping: int
    #: The journal's arrays, the samples that they can hold, and the samples taken since its checkpoint.
    journal_x: int
    journal_d: int
    journal_adapt: int
    journal_size: int
    journal_fill: int
    #: The present call: its rows, the one reached, the one to stop at, and `adapt`. Then the channel that diverged.
    rows: int
    row: int
    stop: int
    adapt: int
    channel: int
    #: The address of `Feeder.run`.
    run: int


class Feeder(NamedTuple):
    #: The routine that does the work of the next two.
    run: Any
    #: (route, x, d, out, rows, first row, last row + 1, adapt), where `out` is y and then e.
    feed: Callable[..., int]
    #: The same for one sample, whose x and d are numbers: (route, x, d, out, adapt). `out` has room for x and d too.
    feed_one: Callable[..., int]
    #: (route, x, d, rows, adapt): check and journal a call that is to go through stages.
    admit: Callable[..., int]


_PORT_BYTES = Port.dtype.itemsize


@cache
def feeder(dtype: np.dtype) -> Feeder:
    real = np.finfo(dtype).dtype
    parts, most, itemsize = dtype.itemsize // real.itemsize, real.type(sample_limit(dtype)), dtype.itemsize

    def unusable(route: Route, x: int, d: int, first: int, stop: int) -> int:
        x_row, d_row = route.given_columns * parts, route.channels * parts
        faults = _past(pointer(x, real), first * x_row, stop * x_row, most)
        return faults | _past(pointer(d, real), first * d_row, stop * d_row, most)

    def run(address: int, x: int, d: int, out: int) -> int:
        route = pointer(address, Route)
        place, row, outputs, inputs = pointer(route.place, Place), route.row, route.channels, route.inputs
        first = row
        if row == 0 and not route.staged:
            _journal(route, x, d, route.rows, route.adapt, dtype)
        while row < route.stop:
            start, taken = place.index, row - first * route.staged
            count = min(route.stop - row, route.limit - start)
            route.row = row
            if not route.staged and unusable(route, x, d, row, row + count):
                return UNUSABLE
            frames, desired = (
                ahead(pointer(x, dtype), taken * route.x_columns),
                ahead(pointer(d, dtype), taken * outputs),
            )
            gap, y = outputs if route.x_columns > inputs else 1, ahead(pointer(out, dtype), row * outputs)
            for channel in range(outputs):
                port, own = pointer(route.ports + channel * _PORT_BYTES, Port), ahead(frames, channel if gap > 1 else 0)
                copy_numbers(own, gap, ahead(pointer(port.frames, dtype), start * inputs), 1, count * inputs)
                copy_numbers(ahead(desired, channel), outputs, ahead(pointer(port.d, dtype), start), 1, count)
                if _drive(route, port, row * outputs + channel, start, start + count, dtype):
                    route.channel, route.stop = channel, row + count
                    return DIVERGED
                for which, signal in enumerate((port.y, port.e)):
                    target = ahead(y, which * route.rows * outputs + channel)
                    copy_numbers(ahead(pointer(signal, dtype), start), 1, target, outputs, count)
            place.index, row = start + count, row + count
            if place.index == route.limit:
                route.row = row
                if route.stopping:
                    return LIMIT
                _roll(route, place, dtype)
        return DONE

    def feed(address: int, x: int, d: int, out: int, rows: int, first: int, stop: int, adapt: int) -> int:
        route = pointer(address, Route)
        route.rows, route.row, route.stop, route.adapt = rows, first, stop, adapt
        return call(route.run, address, data_of(x), data_of(d), data_of(out))  # type: ignore[no-any-return]

    def feed_one(address: int, x: float, d: float, out: int, adapt: int) -> int:
        route, y = pointer(address, Route), data_of(out)
        route.rows, route.row, route.stop, route.adapt = 1, 0, 1, adapt
        pointer(y, dtype)[2], pointer(y, dtype)[3] = x, d
        return call(route.run, address, y + 2 * itemsize, y + 3 * itemsize, y)  # type: ignore[no-any-return]

    def admit(address: int, x: int, d: int, rows: int, adapt: int) -> int:
        _journal(pointer(address, Route), data_of(x), data_of(d), rows, adapt, dtype)
        return UNUSABLE if unusable(pointer(address, Route), data_of(x), data_of(d), 0, rows) else DONE

    return Feeder(routine(run), entry(feed), entry(feed_one), entry(admit))


def _past(numbers: Pointer, first: int, stop: int, most: np.floating) -> int:
    faults = 0
    for i in range(first, stop):
        faults |= not abs(numbers[i]) <= most
    return faults


def _drive(route: Route, port: Port, place: int, start: int, stop: int, dtype: np.dtype) -> int:
    """Drive each run of samples that have the same job. `place` is that of the first in an array of jobs."""
    d, y, e = pointer(port.d, dtype), pointer(port.engine_y, dtype), pointer(port.engine_e, dtype)
    while start < stop:
        end, job = stop, route.adapt
        if job > _MOST_FLAG:
            jobs = pointer(data_of(job), _FLAG)
            end, job, place = start + 1, int(jobs[place]), place + route.channels
            while end < stop and jobs[place] == job:
                end, place = end + 1, place + route.channels
        if call(port.driver, port.plan, start, end, HOLD if job == GAP else job):
            return 1
        # Leave step control and the monitor the signals of an ordinary filter.
        for t in range(start, end if job >= GAP else start):
            e[t] = d[t] if job == GIVEN else 0
            d[t] = y[t] + e[t]
        start = end
    return 0


def _journal(route: Route, x: int, d: int, rows: int, adapt: int, dtype: np.dtype) -> None:
    """A call that does not fit is left out. It comes straight after a checkpoint, and another follows it."""
    fill, route.journal_fill = route.journal_fill, route.journal_fill + rows
    if route.journal_fill <= route.journal_size:
        for given, kept, columns in ((x, route.journal_x, route.given_columns), (d, route.journal_d, route.channels)):
            copy_numbers(pointer(given, dtype), 1, ahead(pointer(kept, dtype), fill * columns), 1, rows * columns)
        flags = ahead(pointer(route.journal_adapt, _FLAG), fill * route.channels)
        for i in range(rows * route.channels):
            flags[i] = adapt if adapt <= _MOST_FLAG else pointer(data_of(adapt), _FLAG)[i]


def _roll(route: Route, place: Place, dtype: np.dtype) -> None:
    """`SampleBuffer.roll` for every channel."""
    capacity = place.index - place.start
    for channel in range(route.channels):
        frames = pointer(pointer(route.ports + channel * _PORT_BYTES, Port).frames, dtype)
        copy_numbers(ahead(frames, capacity * route.inputs), 1, frames, 1, place.start * route.inputs)
    place.origin, place.index = place.origin + capacity, place.start
