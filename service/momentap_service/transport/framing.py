"""The header of a WebSocket frame (RFC 6455, section 5.2): enough to find a frame, and to make one."""

from struct import Struct

TEXT, BINARY = 0x81, 0x82
"""The first byte of a message that is one frame."""
CONTROL = 0x08
"""The bit of the first byte that marks a ping, pong or close."""
MASK_BYTES = 4

_MASKED = 0x80
_SHORT, _MEDIUM, _LONG = Struct("!BB"), Struct("!BBH"), Struct("!BBQ")


def locate(buffer: bytearray) -> tuple[int, int]:
    """Where the payload of a client's first frame starts and stops. It stops past the end while more is due.

    A frame without a mask is not allowed, and starts at 0.
    """
    if len(buffer) < _SHORT.size:
        return 6, 6
    length = buffer[1] - _MASKED
    if length == 126:
        return 8, 8 + int.from_bytes(buffer[2:4])
    if length == 127:
        return 14, 14 + int.from_bytes(buffer[2:10])
    return (6, 6 + length) if length >= 0 else (0, len(buffer))


def header(kind: int, length: int) -> bytes:
    """What a server sends before a payload."""
    if length < 126:
        return _SHORT.pack(kind, length)
    return _MEDIUM.pack(kind, 126, length) if length < 1 << 16 else _LONG.pack(kind, 127, length)
