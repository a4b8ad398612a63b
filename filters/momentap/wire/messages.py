"""JSON text, and the names and numbers that both ends must agree on."""

import re
from typing import Any

import orjson

from momentap.errors import InputError
from momentap.wire.problems import ServiceError

SUBPROTOCOL = "momentap"
"""Offered by WebSocket clients that cannot read a refused handshake, such as browsers."""
TOKEN_SUBPROTOCOL = "momentap.token."
"""Followed by the token's UTF-8 bytes in hexadecimal: the one header that a browser lets a WebSocket set."""
CLOSE_CODE_BASE = 4000
"""After a fatal error, the close code is this plus its HTTP status. RFC 6455 leaves the range to applications."""
NAME_PATTERN = "^[A-Za-z0-9_][A-Za-z0-9_.-]*$"
"""A filter's name is a segment of a URL's path, and must pass proxies unchanged."""


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ServiceError(
            "invalid_name", "a name is letters, digits, '_', '-' and '.', and does not start with '.' or '-'"
        )


def encode(message: Any) -> bytes:
    """UTF-8 JSON. Arrays go through `to_json` first."""
    return orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)


def decode(text: str | bytes) -> dict[str, Any]:
    """The JSON object in a message or body."""
    try:
        message = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 12]
        if near.lstrip("-").startswith(("NaN", "Infinity")):
            raise InputError(
                f"numbers must be finite: NaN or Infinity at character {error.pos}; a gap is null"
            ) from None
        raise InputError(f"not valid JSON: {error}") from None
    if not isinstance(message, dict):
        raise InputError("expected a JSON object, {...}")
    return message
