"""The framing of a snapshot.

    magic (8) | format version (u32) | header length (u32) | header (JSON) | arrays | CRC-32 of all before (u32)

Everything is little-endian. The header has the configuration, the position, and the name, dtype and shape of
each array, in the order in which they follow. The dtype of an array of records is a list of its fields' names and
dtypes. A name is `part.array`. Nothing in a snapshot is executed.
"""

import math
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from pydantic import Field

from momentap.config import Config
from momentap.errors import InputError
from momentap.model import Settings
from momentap.snapshot import format1
from momentap.state import State

MAGIC = b"MOMENTAP"
VERSION = 2
#: What turns the arrays of each earlier format into those of the next.
_MIGRATIONS: dict[int, Callable[[Config, int, State], State]] = {1: format1.migrate}

_START, _CHECKSUM = struct.Struct("<8sII"), struct.Struct("<I")
_MAX_HEADER = 1 << 26

_Dtype = Literal["<f4", "<f8", "<c8", "<c16", "<f2", "<i8", "<i4", "<i2", "|i1", "|u1", "|b1"]
_Fields = Annotated[dict[str, Literal["<f8", "<i8"]], Field(min_length=1)]
_Shape = Annotated[list[Annotated[int, Field(ge=0, lt=1 << 31)]], Field(max_length=6)]


class _Header(Settings):
    config: Config
    position: Annotated[int, Field(ge=0, lt=1 << 62)]
    arrays: list[tuple[str, _Dtype | _Fields, _Shape]]


@dataclass(frozen=True)
class Snapshot:
    """What a snapshot holds. The arrays are read-only, and are those of its own `version`."""

    config: Config
    position: int
    state: State
    version: int


def pack(config: Config, position: int, state: State) -> bytes:
    arrays = [(name, _described(array.dtype), array.shape) for name, array in state.items()]
    header = orjson.dumps({"config": _as_json(config), "position": position, "arrays": arrays})
    body = b"".join([_START.pack(MAGIC, VERSION, len(header)), header, *(a.tobytes() for a in state.values())])
    return body + _CHECKSUM.pack(zlib.crc32(body))


def peek(data: bytes) -> Snapshot:
    """Check a snapshot's framing and checksum, and say what it is of, without migrating it or making the filter."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"a snapshot is bytes, not {type(data).__name__}")
    view = memoryview(data)
    if len(view) < _START.size + _CHECKSUM.size or view[: len(MAGIC)] != MAGIC:
        raise InputError("this is not a momentap snapshot, or only the very start of one")
    body, (checksum,) = view[: -_CHECKSUM.size], _CHECKSUM.unpack(view[-_CHECKSUM.size :])
    if zlib.crc32(body) != checksum:
        raise InputError("the snapshot is damaged or cut short: its checksum does not match")
    _, version, length = _START.unpack_from(body)
    if version != VERSION and version not in _MIGRATIONS:
        raise InputError(f"the snapshot has format version {version}, and this release reads up to {VERSION}: upgrade")
    at = _START.size + min(length, _MAX_HEADER)
    try:
        header = _Header.parse(orjson.loads(body[_START.size : at]))
    except ValueError as error:
        raise InputError(f"the snapshot's header is invalid: {error}") from None
    state = {}
    for name, kind, shape in header.arrays:
        dtype = np.dtype(kind if isinstance(kind, str) else list(kind.items()))
        end = at + math.prod(shape) * dtype.itemsize
        if end > len(body) or math.prod(filter(None, shape)) > 1 << 40:
            raise InputError(f"the snapshot is too short for its array {name!r:.64}")
        state[name], at = np.frombuffer(body[at:end], dtype).reshape(shape), end
    if at != len(body):
        raise InputError("the snapshot's length does not match its header")
    return Snapshot(header.config, header.position, state, version)


def unpack(data: bytes) -> Snapshot:
    """A snapshot with its arrays brought to the present format. `version` stays as it was written."""
    found = peek(data)
    state = found.state
    for version in range(found.version, VERSION):
        try:
            state = _MIGRATIONS[version](found.config, found.position, state)
        except (KeyError, IndexError, ValueError) as error:
            raise InputError(f"the snapshot does not match its configuration: {error!s:.200}") from None
    return Snapshot(found.config, found.position, state, found.version)


@lru_cache(maxsize=256)
def _described(dtype: np.dtype) -> Any:
    return orjson.Fragment(orjson.dumps({name: dtype[name].str for name in dtype.names} if dtype.names else dtype.str))


@lru_cache(maxsize=1024)
def _as_json(config: Config) -> Any:
    return orjson.Fragment(config.model_dump_json())
