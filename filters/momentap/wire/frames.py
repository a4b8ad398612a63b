"""Binary frames: bare little-endian samples, `x…, d…` one way and `y…, e…` the other."""

from contextvars import Context
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from momentap.config import Config
from momentap.errors import InputError
from momentap.wire import ulaw

Format = Literal["f32", "f64", "s16", "ulaw"]
Output = Literal["ye", "e"]
Array = NDArray[Any]

_REAL = {"f32": "<f4", "f64": "<f8", "s16": "<i2", "ulaw": "u1"}
_COMPLEX = {"f32": "<c8", "f64": "<c16"}
_FULL_SCALE = 32768
_COPY_SAMPLES = 4096
"""A longer answer is sent as a view, because copying it would hold the GIL."""
_RAISING = Context()
"""NumPy raises on overflow in here. Entering `np.errstate` for each frame would take as long as packing it."""
_RAISING.run(np.seterr, over="raise")


class Layout:
    """How the samples of one filter lie in a frame. A complex value is its real, then its imaginary part.

    Signals with one channel have shape (n,), and others (n, channels).
    """

    def __init__(self, config: Config, format: Format = "f32", output: Output = "ye") -> None:
        self.format, self.output = format, output
        self.x_channels, self.d_channels = config.x_channels, config.d_channels
        self.complex = config.dtype.startswith("complex")
        self.clipped = 0
        """How many values have been saturated while packing."""
        self._pcm = format in ("s16", "ulaw")
        # PCM is scaled in double precision, where the division is exact.
        self._dtype = np.dtype((_COMPLEX if self.complex else _REAL)["f64" if self._pcm else format])
        self._value_bytes = np.dtype(_REAL[format]).itemsize * (2 if self.complex else 1)
        self.sample_bytes = (self.x_channels + self.d_channels) * self._value_bytes
        """The size of one sample of every channel of a request."""

    def pack_request(self, x: Array | None, d: Array) -> bytes:
        try:
            return self._pack(x if self.x_channels else None, self.x_channels, d).tobytes()
        except FloatingPointError:
            raise InputError(f"a sample is too large for the format {self.format}") from None

    def unpack_request(self, frame: bytes) -> tuple[Array | None, Array]:
        """(x, d) as views of the frame; x is None for a filter with no reference."""
        return self._unpack(frame, self.x_channels)

    def pack_answer(self, y: Array, e: Array) -> bytes | memoryview:
        try:
            table = self._pack(y, self.d_channels, e) if self.output == "ye" else self._pack(None, 0, e)
        except FloatingPointError:
            return self.pack_answer(self._saturated(y), self._saturated(e))
        return table.tobytes() if len(e) < _COPY_SAMPLES else table.view(np.uint8).reshape(-1).data

    def unpack_answer(self, frame: bytes) -> tuple[Array | None, Array]:
        """(y, e) as views of the frame; y is None with output="e"."""
        return self._unpack(frame, self.d_channels if self.output == "ye" else 0)

    def _unpack(self, frame: bytes, left: int) -> tuple[Array | None, Array]:
        channels = left + self.d_channels
        if len(frame) % (channels * self._value_bytes):
            raise InputError(
                f"the frame is torn: its {len(frame)} bytes are not a multiple of "
                f"{channels * self._value_bytes}, the size of one sample "
                f"({channels} x {'complex ' if self.complex else ''}{self.format})"
            )
        if self._pcm:
            levels = np.frombuffer(frame, _REAL[self.format])
            values = ((ulaw.decode(levels) if self.format == "ulaw" else levels) / _FULL_SCALE).view(self._dtype)
        else:
            values = np.frombuffer(frame, self._dtype)
        first = None
        if left:
            first = values[::channels] if left == 1 else values.reshape(-1, channels)[:, :left]
        if self.d_channels == 1:
            return first, values[left::channels]
        return first, values.reshape(-1, channels)[:, left:]

    def _saturated(self, signal: Array) -> Array:
        """A float64 filter can answer past the range of f32, and infinity must not leave it."""
        parts, largest = np.ascontiguousarray(signal).view(np.float64), float(np.finfo(np.float32).max)
        self.clipped += int(np.count_nonzero(np.abs(parts) > largest))
        return parts.clip(-largest, largest).view(signal.dtype)

    def _pack(self, first: Array | None, left: int, second: Array) -> Array:
        return _RAISING.copy().run(self._interleave, first, left, second)

    def _interleave(self, first: Array | None, left: int, second: Array) -> Array:
        table = np.empty((len(second), left + self.d_channels), self._dtype)
        if first is not None:
            table[:, 0 if first.ndim == 1 else slice(left)] = first
        table[:, left if second.ndim == 1 else slice(left, None)] = second
        if not self._pcm:
            return table
        levels: Array = np.rint(table.view("<f8") * _FULL_SCALE)
        saturated: Array = np.minimum(np.maximum(levels, -_FULL_SCALE), _FULL_SCALE - 1)
        self.clipped += int(np.count_nonzero(saturated != levels))
        return ulaw.encode(saturated.astype("<i2")) if self.format == "ulaw" else saturated.astype("<i2")
