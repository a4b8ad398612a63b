"""Text messages and JSON bodies."""

from typing import Any

import orjson

from momentap.errors import InputError

SUBPROTOCOL = "momentap"
"""Offered by WebSocket clients that cannot read a refused handshake, such as browsers."""

TOKEN_SUBPROTOCOL = "momentap.token."
"""Followed by the token's UTF-8 bytes in hexadecimal: the one header that a browser lets a WebSocket set."""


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
            raise InputError(f"numbers must be finite: NaN or Infinity at character {error.pos}") from None
        raise InputError(f"not valid JSON: {error}") from None
    if not isinstance(message, dict):
        raise InputError("expected a JSON object, {...}")
    return message
