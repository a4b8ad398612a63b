"""A Hermitian matrix P = L + Lᴴ, of which only the lower triangle L is kept, with its diagonal halved.

RLS takes P·v and then subtracts a multiple of that product's own square. Here the subtraction waits for the next
product, so each sample reads and writes the triangle once. It lies in the order in which that pass takes it: panels
of a few columns, each from the vector of rows that holds its diagonal down to the last.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from momentap.jit.vectors import WIDTH, Pointer, ahead, aligned, conjugate, fill, fma, load, pointer, store, total
from momentap.state import Record

_COLUMNS = 4


class Triangle(Record):
    """The rows of L, the same in whole vectors, and those in a vector; and then addresses."""

    size: int
    width: int
    lanes: int
    matrix: int
    #: The last product, and what picks the triangle out of a vector of rows for each column.
    product: int
    masks: int
    #: v, for the caller to fill in, and working memory.
    vector: int
    by_rows: int
    by_columns: int


def lanes_for(dtype: np.dtype) -> int:
    """The rows in a vector. Any more than a register holds would be spilled."""
    return max(WIDTH // dtype.itemsize, _COLUMNS)


def numbers(width: int, lanes: int) -> int:
    """How many numbers the triangle takes."""
    return width * (width + lanes) // 2


def working_memory(width: int, dtype: np.dtype) -> dict[str, Any]:
    lanes = lanes_for(dtype)
    masks = aligned((lanes, lanes), dtype)
    masks[:] = np.triu(np.ones((lanes, lanes))) - np.eye(lanes) / 2
    vectors = {name: aligned(width, dtype) for name in ("vector", "by_rows", "by_columns")}
    return vectors | {"masks": masks, "width": width, "lanes": lanes}


def place(row: Any, column: Any, width: int, lanes: int) -> Any:
    """Where an entry on or below the diagonal lies. It takes numbers or arrays."""
    top = column & -lanes
    panel = top * (2 * width + lanes - top) // 2 + ((column - top) & -_COLUMNS) * (width - top)
    return panel + ((row - top) & -lanes) * _COLUMNS + (column & _COLUMNS - 1) * lanes + (row & lanes - 1)


@lru_cache(maxsize=4)
def places(size: int, width: int, lanes: int) -> np.ndarray:
    """The places of the whole triangle, column by column."""
    columns, rows = np.triu_indices(size)
    return np.asarray(place(rows, columns, width, lanes))


def multiply(own: Triangle, pending: float, dtype: np.dtype, lanes: int) -> None:
    """P ← P - pending·g gᴴ for the last product g, and then g = P·v."""
    matrix, g, v = pointer(own.matrix, dtype), pointer(own.product, dtype), pointer(own.vector, dtype)
    by_rows, by_columns, width = pointer(own.by_rows, dtype), pointer(own.by_columns, dtype), own.width
    zeros = fill(dtype.type(0), lanes)
    for j in range(0, own.size, _COLUMNS):
        top, masks = j & -lanes, ahead(pointer(own.masks, dtype), (j & (lanes - 1)) * lanes)
        f0, f1 = -pending * g[j].conjugate(), -pending * g[j + 1].conjugate()
        f2, f3 = -pending * g[j + 2].conjugate(), -pending * g[j + 3].conjugate()
        v0, v1, v2, v3 = v[j], v[j + 1], v[j + 2], v[j + 3]
        rows, part, sums = load(g, top, lanes), conjugate(load(v, top, lanes)), load(by_rows, top, lanes)
        sums, s0 = _column(matrix, 0, f0, v0, rows * load(masks, 0, lanes), part, sums, zeros, lanes)
        sums, s1 = _column(matrix, 1, f1, v1, rows * load(masks, lanes, lanes), part, sums, zeros, lanes)
        sums, s2 = _column(matrix, 2, f2, v2, rows * load(masks, 2 * lanes, lanes), part, sums, zeros, lanes)
        sums, s3 = _column(matrix, 3, f3, v3, rows * load(masks, 3 * lanes, lanes), part, sums, zeros, lanes)
        store(by_rows, top, sums)
        matrix = ahead(matrix, _COLUMNS * lanes)
        for i in range(top + lanes, width, lanes):
            rows, part, sums = load(g, i, lanes), conjugate(load(v, i, lanes)), load(by_rows, i, lanes)
            sums, s0 = _column(matrix, 0, f0, v0, rows, part, sums, s0, lanes)
            sums, s1 = _column(matrix, 1, f1, v1, rows, part, sums, s1, lanes)
            sums, s2 = _column(matrix, 2, f2, v2, rows, part, sums, s2, lanes)
            sums, s3 = _column(matrix, 3, f3, v3, rows, part, sums, s3, lanes)
            store(by_rows, i, sums)
            matrix = ahead(matrix, _COLUMNS * lanes)
        by_columns[j], by_columns[j + 1] = total(s0), total(s1)
        by_columns[j + 2], by_columns[j + 3] = total(s2), total(s3)
    for i in range(0, width, lanes):
        store(g, i, load(by_rows, i, lanes) + conjugate(load(by_columns, i, lanes)))
        store(by_rows, i, zeros)


def _column(
    tile: Pointer, which: int, factor: Any, weight: Any, rows: Any, part: Any, across: Any, down: Any, lanes: int
) -> tuple[Any, Any]:
    """Add factor·rows to one vector of a column. Return the sums of L·v and of conj(v)·L with its terms."""
    entries = fma(factor, rows, load(tile, which * lanes, lanes))
    store(tile, which * lanes, entries)
    return fma(weight, entries, across), fma(part, entries, down)
