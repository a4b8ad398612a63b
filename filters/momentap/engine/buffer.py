"""The recent samples that an engine runs on, and that a monitor reads."""

import numpy as np

from momentap.errors import InputError
from momentap.jit.vectors import aligned
from momentap.sizes import Sizes, sample_limit
from momentap.state import Record, State, Stateful, copy_into, largest

#: Vector loads may run this many samples past the newest one. What they find there is never used.
_OVERRUN = 288
#: The monitor reads this many samples of x beyond the last tap.
_MONITOR_HISTORY = 256
#: The history is a multiple of this, so that each lap starts on a cache line.
_ALIGNMENT = 16
#: Stages may make a sample this many times larger than any that a caller can give.
_STAGE_GAIN = 1e3


class Place(Record):
    """The stream position at which the lap began, and the indices of its start and of the next sample."""

    origin: int
    start: int
    index: int


class Cursor:
    """Where the next sample goes, in all the sample buffers of one filter.

    A lap runs from `start` to `end`. It begins at a multiple of its length in the stream, so whatever is tied to an
    index is tied to the absolute sample count.
    """

    def __init__(self, sizes: Sizes, history: int) -> None:
        self.start = -(-max(sizes.taps + _MONITOR_HISTORY, history) // _ALIGNMENT) * _ALIGNMENT
        self.end = self.start + sizes.capacity
        #: The `Place`, for compiled code. Its first number is the origin.
        self.origin = np.array([0, self.start, self.start], np.int64)
        self._place = Place.view(self.origin)

    @property
    def index(self) -> int:
        return self._place.index

    @index.setter
    def index(self, index: int) -> None:
        self._place.index = index

    @property
    def position(self) -> int:
        return self._place.origin + self.index - self.start

    def seek(self, position: int) -> None:
        taken = position % (self.end - self.start)
        self._place.origin, self.index = position - taken, self.start + taken


class SampleBuffer(Stateful):
    """Recent samples of every signal of one output, under one index.

    The pipeline writes `frames` and `d` at the cursor, the engine fills in the rest, and the monitor reads it in bulk.
    Copying the caller's arrays here gives the kernels one layout to be compiled for, whatever was passed.
    x is valid for `history` samples before the unfinished stride, and the other signals from its start.
    """

    def __init__(self, sizes: Sizes, cursor: Cursor) -> None:
        self.dtype, self.inputs, self.stride, self.capacity = sizes.dtype, sizes.inputs, sizes.stride, sizes.capacity
        self.history, self.end, self.origin, self._cursor = cursor.start, cursor.end, cursor.origin, cursor
        #: x with a row to a sample, so that a regressor is one run of memory.
        self.frames = aligned((self.end + _OVERRUN, sizes.inputs), self.dtype)
        self.d, self.y, self.e = aligned((3, self.end + _OVERRUN), self.dtype)
        #: The step in force, which is 0 while the weights are held.
        self.step = aligned(self.end + _OVERRUN, np.float64)
        #: The weights after each whole stride, newest tap first.
        rows = self.capacity // self.stride * sizes.monitored
        self.weight_snapshots = aligned((rows, sizes.inputs, sizes.taps), self.dtype)

    @property
    def cursor(self) -> int:
        return self._cursor.index

    @property
    def position(self) -> int:
        return self._cursor.position

    @property
    def stride_start(self) -> int:
        """The index at which the unfinished stride begins."""
        return self.cursor - (self.cursor - self.history) % self.stride

    def snapshot_row(self, index: int) -> int:
        """The row of `weight_snapshots` for the stride that holds this index."""
        return (index - self.history) // self.stride

    def roll(self) -> None:
        """Move the history of x to the front, for the next lap."""
        self.frames[: self.history] = self.frames[self.capacity : self.end]

    @property
    def state(self) -> State:  # type: ignore[override]
        """Views of the samples that are still needed."""
        start, stop = self.stride_start, self.cursor
        unfinished = {name: getattr(self, name)[start:stop] for name in ("d", "y", "e", "step")}
        return unfinished | {"x": self.frames[start - self.history : stop]}

    def restore(self, stored: State) -> None:
        """Another engine may have kept more or less of x. What is missing lies beyond the taps, and is left zero."""
        x, given = np.zeros_like(self.state["x"]), stored.get("x")
        if given is not None and given.shape[1:] == x.shape[1:] and given.dtype == x.dtype and len(given):
            x[-len(given) :] = given[-len(x) :]
            stored = stored | {"x": x}
        copy_into(self.state, stored)
        if not largest(x) <= _STAGE_GAIN * sample_limit(self.dtype):
            raise InputError("the snapshot's samples are out of range")
