"""The working buffer that a filter's parts share."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from momentap.engine.guard import HOP
from momentap.errors import InputError
from momentap.jit.compile import entry
from momentap.jit.vectors import aligned, pointer
from momentap.pipeline.validation import sample_limit
from momentap.state import State, Stateful

if TYPE_CHECKING:
    from momentap.config import Config

# Vector loads may run this many samples past the newest one. What they find there is never used.
_OVERRUN = 288


class SampleBuffer(Stateful):
    """Recent samples of every signal, under one index.

    The filter writes `x` and `d` at the cursor, the engine fills in the rest, and the monitor reads it in bulk.
    Copying the caller's arrays here gives the kernels one layout to be compiled for, whatever was passed.
    Index `lead` is always at a multiple of `capacity` in the stream, so strides and blocks are tied to the
    absolute sample count. `x` is valid for `lead` samples before the current stride, the others from its start.
    """

    def __init__(self, config: "Config") -> None:
        self.dtype = dtype = np.dtype(config.dtype)
        self.inputs, self.stride, self.capacity = config.inputs, config.stride, config.capacity
        self.lead = -(-max(config.taps + 256, config.rule.reach(config)) // 16) * 16
        self.end = self.lead + self.capacity
        #: Where the next sample goes.
        self.cursor = self.lead
        #: How far samples may be written before the monitor has to catch up, or the buffer to roll over.
        self.limit = self.end
        #: The stream position of index `lead`, in an array so that kernels can read it.
        self.origin = np.zeros(1, np.int64)
        #: x with a row to a sample, so that a regressor is one run of memory. `x` is its transpose.
        self.frames = aligned((self.end + _OVERRUN, config.inputs), dtype)
        self.x = self.frames.T
        #: `inner` is y before the guard's last word; `step` is the step in force, 0 while held.
        self.d, self.y, self.e, self.inner = aligned((4, self.end + _OVERRUN), dtype)
        self.step = aligned(self.end, np.float64)
        #: The weights after each whole stride, newest tap first.
        self.weight_snapshots = aligned((self.capacity // self.stride, config.inputs, config.taps), dtype)
        self.first_input = self.x[0]
        self._addresses = self.frames.ctypes.data, self.d.ctypes.data
        self._row_bytes, self._item_bytes = self.frames.strides
        self._faults = _fault_counter(dtype)

    @property
    def position(self) -> int:
        return int(self.origin[0]) + self.cursor - self.lead

    @property
    def stride_start(self) -> int:
        """The index at which the unfinished stride begins."""
        return self.cursor - (self.cursor - self.lead) % self.stride

    def snapshot_row(self, index: int) -> int:
        """The row of `marks` for the stride that holds this index."""
        return (index - self.lead) // self.stride

    def write(self, x: np.ndarray, d: np.ndarray | float, stop: int) -> bool:
        """Put samples between the cursor and `stop`, without moving it. Return whether all are usable."""
        start = self.cursor
        (self.first_input if x.ndim == 1 else self.frames)[start:stop] = x
        self.d[start:stop] = d
        frames, desired = self._addresses
        return not self._faults(
            frames + start * self._row_bytes, desired + start * self._item_bytes, stop - start, self.inputs
        )

    def roll(self) -> None:
        """Start over at the front, keeping the history of x."""
        self.frames[: self.lead] = self.frames[self.capacity : self.end]
        self.origin += self.capacity
        self.cursor = self.lead

    def seek(self, position: int) -> None:
        """Move to a stream position, ready for `state` to be filled."""
        self.origin[0] = position - position % self.capacity
        self.cursor, self.limit = self.lead + position % self.capacity, self.end

    def loaded(self) -> None:
        # Stages may make a sample somewhat larger than any that a caller can give.
        if np.abs(self.state["x"]).max() > 1e3 * sample_limit(self.dtype):
            raise InputError("the snapshot's samples are out of range")

    @property
    def state(self) -> State:  # type: ignore[override]
        """Views of the samples that are still needed."""
        start, stop = self.stride_start, self.cursor
        return {name: getattr(self, name)[start:stop] for name in ("d", "y", "e", "step")} | {
            "x": self.frames[start - self.lead : stop],
            "inner": self.inner[stop - (stop - start) % HOP : stop],
        }


@cache
def _fault_counter(dtype: np.dtype) -> Callable[[int, int, int, int], int]:
    part = np.finfo(dtype).dtype
    parts, limit = dtype.itemsize // part.itemsize, part.type(sample_limit(dtype))

    def count_faults(x_address: int, d_address: int, count: int, inputs: int) -> int:
        x, d, faults = pointer(x_address, part), pointer(d_address, part), 0
        for i in range(count * inputs * parts):
            faults |= not abs(x[i]) <= limit
        for i in range(count * parts):
            faults |= not abs(d[i]) <= limit
        return faults

    return entry(count_faults)
