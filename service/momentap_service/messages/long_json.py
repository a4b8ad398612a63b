"""Megabytes of JSON, a slice at a time.

One call to the JSON library holds the GIL from start to end, which would stall every other stream.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from momentap import wire
from momentap.errors import InputError
from momentap.wire.blocks import Array

SLICE_BYTES = 1 << 16
SLICE_VALUES = 1 << 12
"""A slice of text to read, or of values to write, takes under a millisecond."""
_MAX_QUOTES = 64


def count(text: bytes, characters: bytes) -> int:
    starts = range(0, len(text), SLICE_BYTES)
    return sum(text.count(character, at, at + SLICE_BYTES) for at in starts for character in characters)


def decode(text: bytes) -> dict[str, Any]:
    """As `wire.decode`, except that long lists of numbers may come as arrays."""
    if len(text) > 4 * SLICE_BYTES and b"\\" not in text:
        with suppress(ValueError):  # Whatever is unusual or wrong is left to one call, which names the cause.
            return _decode_in_slices(text)
    return wire.decode(text)


def to_json(array: Array) -> Any:
    """As `wire.to_json`, with a long array already encoded."""
    if array.size <= 4 * SLICE_VALUES:
        return wire.to_json(array)
    if array.dtype.kind == "c":
        return {"re": to_json(array.real), "im": to_json(array.imag)}
    slices = np.array_split(array, min(len(array), array.size // SLICE_VALUES))
    return orjson.Fragment(b"[%b]" % b",".join(wire.encode(wire.to_json(piece))[1:-1] for piece in slices))


def _decode_in_slices(text: bytes) -> dict[str, Any]:
    """Take out each long list, decode the rest with a marker in its place, and put the arrays back."""
    arrays: dict[str, Array] = {}
    rest, kept_to = [], 0
    for start, stop in _between_strings(text):
        if stop - start > SLICE_BYTES:
            opening, closing = text.index(b"[", start, stop), text.rindex(b"]", start, stop)
            marker = f"\\{len(arrays)}"  # The text has no backslash, so none of its strings is like this.
            arrays[marker] = np.concatenate(list(_slices(text, opening + 1, closing)))
            rest += [text[kept_to:opening], wire.encode(marker)]
            kept_to = closing + 1
    message = wire.decode(b"".join([*rest, text[kept_to:]]))
    for holder in (message, *(value for value in message.values() if isinstance(value, dict))):
        for key in holder.keys() & {"x", "d", "e", "weights", "re", "im"}:
            if isinstance(holder[key], str):
                holder[key] = arrays.pop(holder[key], holder[key])
    if arrays:
        raise InputError("a long list is out of place")
    return message


def _between_strings(text: bytes) -> Iterator[tuple[int, int]]:
    start = 0
    for _ in range(_MAX_QUOTES // 2):
        if (stop := text.find(b'"', start)) < 0:
            break
        yield start, stop
        start = text.index(b'"', stop + 1) + 1
    else:
        raise InputError("there are too many strings")
    yield start, len(text)


def _slices(text: bytes, start: int, end: int) -> Iterator[Array]:
    """The items of a list of numbers or of rows, whose brackets lie just outside start:end."""
    has_rows = text.find(b"[", start, end) >= 0
    while start <= end:
        after = text.find(b"]", start + SLICE_BYTES, end) if has_rows else start + SLICE_BYTES
        stop = text.find(b",", after, end) if after >= 0 else -1
        stop = end if stop < 0 else stop
        if not (items := orjson.loads(b"[%b]" % text[start:stop])):
            raise InputError("an item is missing")
        yield wire.from_json(items, "a slice")
        start = stop + 1
