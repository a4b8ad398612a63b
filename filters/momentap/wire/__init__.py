"""The service's messages as bytes and back, with no I/O, so that both ends share one definition.

docs/protocol.md describes the same protocol for other languages.
"""

from momentap.wire.arrays import from_json, to_json
from momentap.wire.blocks import Block
from momentap.wire.frames import Format, Layout, Output
from momentap.wire.messages import (
    CLOSE_CODE_BASE,
    NAME_PATTERN,
    SUBPROTOCOL,
    TOKEN_SUBPROTOCOL,
    check_name,
    decode,
    encode,
)
from momentap.wire.problems import CODES, ServiceError, from_problem, to_problem

__all__ = [
    "CLOSE_CODE_BASE",
    "CODES",
    "NAME_PATTERN",
    "SUBPROTOCOL",
    "TOKEN_SUBPROTOCOL",
    "Block",
    "Format",
    "Layout",
    "Output",
    "ServiceError",
    "check_name",
    "decode",
    "encode",
    "from_json",
    "from_problem",
    "to_json",
    "to_problem",
]
