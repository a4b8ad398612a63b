"""How an engine hands its memory to compiled code.

numba spends about 100 ns unpacking each array of a call. A record of sizes and addresses is filled in once instead,
so that a call passes a few integers.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from momentap.jit.vectors import aligned
from momentap.state import Record

_CACHE_LINE = 64
Fields = TypeVar("Fields", bound=Record)


class Directory(Generic[Fields]):
    """One record of numbers and of the addresses of arrays. It keeps those arrays alive."""

    def __init__(self, kind: type[Fields], **entries: Any) -> None:
        self._record = kind.zeros()
        self._held: dict[str, Any] = {}
        self.address: int = self._record.ctypes.data
        self.fields = kind.view(self._record)
        self.enter(**entries)

    def enter(self, **entries: Any) -> None:
        """Enter numbers as they are, and arrays, routines and other directories by their addresses."""
        self._held |= entries
        for name, entry in entries.items():
            self._record[name] = (
                entry.ctypes.data if isinstance(entry, np.ndarray) else getattr(entry, "address", entry)
            )


class Layout(NamedTuple):
    shape: int | tuple[int, ...]
    dtype: DTypeLike


def carve(layouts: dict[str, Layout]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Lay out arrays of zeros in one block of bytes, which can be cleared at a stroke. Each starts on a cache line."""
    sizes = [int(np.prod(shape)) * np.dtype(dtype).itemsize for shape, dtype in layouts.values()]
    starts = np.cumsum([0] + [-(-size // _CACHE_LINE) * _CACHE_LINE for size in sizes])
    memory = aligned(int(starts[-1]), np.uint8)
    return memory, {
        name: memory[start : start + size].view(dtype).reshape(shape)
        for (name, (shape, dtype)), start, size in zip(layouts.items(), starts, sizes, strict=False)
    }


def in_tap_order(vector: np.ndarray, inputs: int) -> np.ndarray:
    """An (inputs, taps) view of a vector that lies like a regressor: oldest sample first, inputs side by side."""
    return vector.reshape(-1, inputs)[::-1].T
