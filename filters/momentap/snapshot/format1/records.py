"""Format 1 stored a record as a bare vector."""

from collections.abc import Sequence

import numpy as np


def named(vectors: np.ndarray, fields: Sequence[str | None]) -> np.ndarray:
    """An array of records, one for each row. `fields` gives each column its name in format 2, or None to drop it."""
    rows = vectors.reshape(-1, len(fields))
    records = np.zeros(len(rows), [(name, np.float64) for name in fields if name])
    for name, column in zip(fields, rows.T, strict=True):
        if name:
            records[name] = column
    return records
