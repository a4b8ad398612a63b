"""WebSocket frames (RFC 6455, section 5.2): enough to find one, to read a whole message, and to make one."""

from struct import Struct

from websockets.frames import apply_mask  # type: ignore[attr-defined]

TEXT, BINARY = 0x81, 0x82
"""The first byte of a message that is one frame."""
CONTROL = 0x08
"""The bit of the first byte that marks a ping, pong or close."""

_MASKED, _MASK_BYTES = 0x80, 4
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


def take(buffer: bytearray, start: int, stop: int) -> bytes:
    """Remove the first frame, and return its payload."""
    payload: bytes = apply_mask(memoryview(buffer)[start:stop], buffer[start - _MASK_BYTES : start])
    del buffer[:stop]
    return payload


class LongFrame:
    """A payload that is unmasked as it arrives, since doing so at its end would hold the event loop."""

    def __init__(self, buffer: bytearray, start: int, stop: int) -> None:
        self.is_text, self.size, self.payload = buffer[0] == TEXT, stop - start, bytearray()
        self._mask = buffer[start - _MASK_BYTES : start]
        del buffer[:start]

    def fill(self, buffer: bytearray) -> bool:
        """Move what has arrived out of the buffer, and say whether that was all."""
        due = self.size - len(self.payload)
        count = due if due <= len(buffer) else len(buffer) - len(buffer) % _MASK_BYTES
        self.payload += apply_mask(memoryview(buffer)[:count], self._mask)
        del buffer[:count]
        return count == due


def header(kind: int, length: int) -> bytes:
    """What a server sends before a payload."""
    if length < 126:
        return _SHORT.pack(kind, length)
    return _MEDIUM.pack(kind, 126, length) if length < 1 << 16 else _LONG.pack(kind, 127, length)
