"""Zeros after a row's `meta`, which decide where SQLite puts the snapshots that follow it.

By SQLite's file format, a table's own page holds the first `least + (size - least) % (page - 4)` bytes of a long
row, and overflow pages hold the rest. The padding does two things:

- It pushes the snapshots wholly into overflow pages. `secure_delete` zeroes those, but misses the copies that
  rebalancing leaves in a table's own pages.
- It keeps the row's size as it was, so that SQLite overwrites it. Otherwise it writes new pages and zeroes the old.
"""

from momentap_service.stores.base import Row

PAGE_BYTES = 16384
_OVERFLOW_BYTES = PAGE_BYTES - 4
_LOCAL_BYTES = (PAGE_BYTES - 12) * 32 // 255 - 23 + 8
"""What stays in the table's page: a little more than the least, since the header may make a row a byte short."""
_SPARE_PAGES = 8
"""How far a row may shrink and keep its size. A snapshot varies by about this much with its unfinished block."""


def padded(name: str, row: Row, stored_bytes: int) -> bytes:
    """The `meta` column of a row whose columns now take `stored_bytes`."""

    def size(meta_bytes: int) -> int:
        columns = len(name), meta_bytes, len(row.snapshot), len(row.base)
        return 1 + sum(length + -(-(2 * length + 13).bit_length() // 7) for length in columns)  # Each has a varint.

    least = max(len(row.meta) + 1, _LOCAL_BYTES + 1)
    pages = -((_LOCAL_BYTES - size(least) - 1) // _OVERFLOW_BYTES)
    if pages < (had := round((stored_bytes - _LOCAL_BYTES) / _OVERFLOW_BYTES)) <= pages + _SPARE_PAGES:
        pages = had
    wanted = _LOCAL_BYTES + pages * _OVERFLOW_BYTES
    length = least + wanted - size(least)
    return row.meta.ljust(length + wanted - size(length), b"\0")


def unpadded(meta: bytes) -> bytes:
    return meta.partition(b"\0")[0]
