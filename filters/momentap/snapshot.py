"""A filter's state as bytes.

    magic (8) | format version (u32) | header length (u32) | header (JSON) | arrays | CRC-32 of all before (u32)

Everything is little-endian. The header has the configuration, the position, and the name, dtype and shape of
each array, in the order in which they follow. Nothing in a snapshot is executed.
"""

import math
import struct
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from pydantic import Field

from momentap.config import Config
from momentap.errors import InputError
from momentap.model import Settings
from momentap.state import State

MAGIC = b"MOMENTAP"
VERSION = 1
_START, _CHECKSUM = struct.Struct("<8sII"), struct.Struct("<I")
_MAX_HEADER = 1 << 24

_Dtype = Literal["<f4", "<f8", "<c8", "<c16", "<f2", "<i8", "<i4", "<i2", "|i1", "|u1", "|b1"]
_Shape = Annotated[list[Annotated[int, Field(ge=0, lt=1 << 31)]], Field(max_length=6)]


class _Contents(Settings):
    config: Config
    position: Annotated[int, Field(ge=0, lt=1 << 62)]
    arrays: list[tuple[str, _Dtype, _Shape]]


@dataclass(frozen=True)
class Header:
    """What a snapshot is of."""

    config: Config
    position: int


def pack(config: Config, position: int, state: State) -> bytes:
    arrays = [(name, array.dtype.str, array.shape) for name, array in state.items()]
    header = orjson.dumps({"config": _as_json(config), "position": position, "arrays": arrays})
    body = b"".join([_START.pack(MAGIC, VERSION, len(header)), header, *(a.tobytes() for a in state.values())])
    return body + _CHECKSUM.pack(zlib.crc32(body))


def peek(data: bytes) -> Header:
    """Check a snapshot's framing and checksum, and say what it is of, without making the filter."""
    return unpack(data)[0]


def unpack(data: bytes) -> tuple[Header, State]:
    """The header, and read-only views of the arrays."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"a snapshot is bytes, not {type(data).__name__}")
    view = memoryview(data)
    if len(view) < _START.size + _CHECKSUM.size or view[: len(MAGIC)] != MAGIC:
        raise InputError("this is not a momentap snapshot, or only the very start of one")
    body, (checksum,) = view[: -_CHECKSUM.size], _CHECKSUM.unpack(view[-_CHECKSUM.size :])
    if zlib.crc32(body) != checksum:
        raise InputError("the snapshot is damaged or cut short: its checksum does not match")
    _, version, length = _START.unpack_from(body)
    if version != VERSION:
        raise InputError(f"the snapshot has format version {version}, and this release reads {VERSION}: upgrade")
    at = _START.size + min(length, _MAX_HEADER)
    try:
        contents = _Contents.parse(orjson.loads(body[_START.size : at]))
    except ValueError as error:
        raise InputError(f"the snapshot's header is invalid: {error}") from None
    state = {}
    for name, dtype, shape in contents.arrays:
        end = at + math.prod(shape) * np.dtype(dtype).itemsize
        if end > len(body) or math.prod(filter(None, shape)) > 1 << 40:
            raise InputError(f"the snapshot is too short for its array {name!r:.64}")
        state[name], at = np.frombuffer(body[at:end], dtype).reshape(shape), end
    if at != len(body):
        raise InputError("the snapshot's length does not match its header")
    return Header(contents.config, contents.position), state


def copy_into(target: State, source: State) -> None:
    """Overwrite a filter's arrays with stored ones, which must match them."""
    if odd := target.keys() ^ source.keys():
        raise InputError(f"the snapshot does not match its configuration: {min(odd)!r:.64} is missing or unknown")
    for name, array in source.items():
        if array.shape != target[name].shape or array.dtype != target[name].dtype:
            raise InputError(f"the snapshot's array {name} does not match its configuration")
        if not np.isfinite(array).all():
            raise InputError(f"the snapshot's array {name} is not finite")
        target[name][...] = array


@lru_cache(maxsize=1024)
def _as_json(config: Config) -> Any:
    return orjson.Fragment(config.model_dump_json())
