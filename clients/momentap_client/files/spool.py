"""Samples that are decoded once and read many times."""

import tempfile
import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from momentap.tuning.source import Samples
from momentap_client.files.recording import take

_IN_MEMORY = 8 << 20  # Bytes held before the rows go to disk.
_MOST_VALUES = 1 << 21  # Read at a time, over all columns.


class Spool:
    """Rows of numbers in a temporary file, so that memory does not grow with their count."""

    def __init__(self, width: int, dtype: type[np.floating] = np.float64) -> None:
        self.width, self.rows, self._dtype = width, 0, np.dtype(dtype)
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, rows: Samples) -> None:
        """All rows must be appended before any is read."""
        self._file.write(rows.astype(self._dtype, copy=False).tobytes())
        self.rows += len(rows)

    def blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        size, row_bytes = min(size, max(_MOST_VALUES // self.width, 1)), self.width * self._dtype.itemsize
        for start in range(0, self.rows, size):
            self._file.seek(start * row_bytes)
            yield take(np.frombuffer(self._file.read(size * row_bytes), self._dtype).reshape(-1, self.width), columns)
