"""Binary frames: bare little-endian samples, `x…, d…` one way and `y…, e…` the other."""

from contextvars import Context
from typing import Literal, get_args

import numpy as np

from momentap.config import Config
from momentap.errors import InputError
from momentap.wire import ulaw
from momentap.wire.blocks import Answer, Array, Block, Call

Format = Literal["f32", "f64", "s16", "ulaw"]
Output = Literal["ye", "e"]
Bytes = bytes | memoryview

_REAL = {"f32": "<f4", "f64": "<f8", "s16": "<i2", "ulaw": "u1"}
_COMPLEX = {"f32": "<c8", "f64": "<c16"}
_FULL_SCALE = 32768
_CALLS: tuple[Call, ...] = get_args(Call)
_HOLD, _MASKED = 4, 8
"""A tag is the index of its call, plus at most one of these."""
_PENDING_BYTES = 8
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
        self._columns = {"process": (self.x_channels, self.d_channels), "output": (0, self.x_channels)}
        self._columns["update"] = (0, self.d_channels)

    def pack_request(self, x: Array | None, d: Array) -> bytes:
        try:
            return self._pack(x if self.x_channels else None, self.x_channels, d).tobytes()
        except FloatingPointError:
            raise InputError(f"a sample is too large for the format {self.format}") from None

    def unpack_request(self, frame: bytes) -> tuple[Array | None, Array]:
        """(x, d) as views of the frame; x is None for a filter with no reference."""
        return self._unpack(frame, self.x_channels, self.d_channels)

    def pack_answer(self, y: Array | None, e: Array | None) -> bytes | memoryview:
        if e is None:
            return b"" if y is None else self.pack_answer(None, y)
        try:
            has_y = y is not None and self.output == "ye"
            table = self._pack(y, self.d_channels, e) if has_y else self._pack(None, 0, e)
        except FloatingPointError:
            return self.pack_answer(None if y is None else self._saturated(y), self._saturated(e))
        return table.tobytes() if len(e) < _COPY_SAMPLES else table.view(np.uint8).reshape(-1).data

    def unpack_answer(self, frame: Bytes, call: Call = "process") -> Answer:
        """(y, e) as views of the frame; y is None with output="e"."""
        has_both = call == "process" and self.output == "ye"
        y, e = self._unpack(frame, self.d_channels * has_both, self.d_channels)
        return (y, e) if call == "process" else (e if call == "output" else None, None)

    def unpack_block(self, frame: Bytes, call: Call, adapt: bool, masked: bool) -> Block:
        """The request of any call. If it is `masked`, a byte for each value of d or e follows the samples."""
        left, right = self._columns[call]
        if not right:
            raise InputError("this filter makes its own reference, so it has no output or update: use process")
        flags: bool | Array = adapt
        if masked:
            size = (left + right) * self._value_bytes
            count, rest = divmod(len(frame), size + self.d_channels)
            if rest:
                each = f"{size} bytes of a sample and {self.d_channels} of its mask"
                raise InputError(f"the frame is torn: its {len(frame)} bytes are not a multiple of the {each}")
            flags = np.frombuffer(frame, np.uint8, offset=count * size).reshape(count, self.d_channels) != 0
            frame, flags = memoryview(frame)[: count * size], flags & adapt
        first, second = self._unpack(frame, left, right)
        return Block(call, second, None) if call == "output" else Block(call, first, second, flags)

    # Tagged frames say what they are for, so one stream can carry every call.

    def pack_tagged(self, block: Block) -> bytes:
        """A mask must have a column for each of d."""
        x, d, tag = block.x, block.d, _CALLS.index(block.call)
        try:
            left, right = self._columns[block.call]
            samples = self._pack(x if left else None, left, x if d is None else d, right)  # type: ignore[arg-type]
        except FloatingPointError:
            raise InputError(f"a sample is too large for the format {self.format}") from None
        if isinstance(block.adapt, np.ndarray):
            return b"%b%b%c" % (samples.tobytes(), block.adapt.astype(bool).tobytes(), tag + _MASKED)
        return b"%b%c" % (samples.tobytes(), tag if block.adapt else tag + _HOLD)

    def unpack_tagged(self, frame: bytes, adapt: bool) -> Block:
        index, flag = (frame[-1] % _HOLD, frame[-1] // _HOLD * _HOLD) if frame else (0, -1)
        if index >= len(_CALLS) or flag not in (0, _HOLD, _MASKED) or (flag and _CALLS[index] == "output"):
            raise InputError(f"tags are on, but the frame does not end with one: its last byte is {frame[-1:]!r}")
        return self.unpack_block(memoryview(frame)[:-1], _CALLS[index], adapt and flag != _HOLD, flag == _MASKED)

    def pack_tagged_answer(self, answer: Answer, pending: int) -> bytes:
        return b"".join([self.pack_answer(*answer), pending.to_bytes(_PENDING_BYTES, "little")])

    @staticmethod
    def split_tagged_answer(frame: bytes) -> tuple[Bytes, int]:
        """The samples, and the filter's `pending`."""
        return memoryview(frame)[:-_PENDING_BYTES], int.from_bytes(frame[-_PENDING_BYTES:], "little")

    def _unpack(self, frame: Bytes, left: int, right: int) -> tuple[Array | None, Array]:
        channels = left + right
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
        if right == 1:
            return first, values[left::channels]
        return first, values.reshape(-1, channels)[:, left:]

    def _saturated(self, signal: Array) -> Array:
        """A float64 filter can answer past the range of f32, and infinity must not leave it."""
        parts, largest = np.ascontiguousarray(signal).view(np.float64), float(np.finfo(np.float32).max)
        self.clipped += int(np.count_nonzero(np.abs(parts) > largest))
        return parts.clip(-largest, largest).view(signal.dtype)

    def _pack(self, first: Array | None, left: int, second: Array, right: int = 0) -> Array:
        return _RAISING.copy().run(self._interleave, first, left, second, right or self.d_channels)

    def _interleave(self, first: Array | None, left: int, second: Array, right: int) -> Array:
        table = np.empty((len(second), left + right), self._dtype)
        if first is not None:
            table[:, 0 if first.ndim == 1 else slice(left)] = first
        table[:, left if second.ndim == 1 else slice(left, None)] = second
        if not self._pcm:
            return table
        levels: Array = np.rint(table.view("<f8") * _FULL_SCALE)
        saturated: Array = np.minimum(np.maximum(levels, -_FULL_SCALE), _FULL_SCALE - 1)
        if clipped := int(np.count_nonzero(saturated != levels)):
            self.clipped += clipped
            saturated[np.isnan(saturated)] = 0  # PCM has no value for a gap.
        return ulaw.encode(saturated.astype("<i2")) if self.format == "ulaw" else saturated.astype("<i2")
