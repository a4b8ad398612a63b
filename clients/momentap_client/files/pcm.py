"""Raw little-endian PCM with no header, as pipes carry it."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import cast

import numpy as np

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.recording import Column, Recording, take

#: The type of each stored number. A complex sample, whose format begins with "c", is two of them.
FORMATS = {"s16": "<i2", "s32": "<i4", "f32": "<f4", "f64": "<f8"}
FORMATS |= {"cf32": "<f4", "cf64": "<f8", "cs16": "<i2", "cs8": "i1", "cu8": "u1"}
#: Radio programs name a capture after its format.
SUFFIXES = {f".{name}": name for name in FORMATS if name.startswith("c")} | {".cfile": "cf32", ".fc32": "cf32"}
UNSIGNED_ZERO = 128


def decode(data: bytes, format: str) -> Samples:
    """Integers are scaled to ±1."""
    values = np.frombuffer(data, FORMATS[format])
    if values.dtype.kind != "f":
        zero = float(UNSIGNED_ZERO * (values.dtype.kind == "u"))
        values = (values - zero) * 2.0 ** (1 - 8 * values.itemsize)
    return values.view(np.result_type(values, np.complex64)) if format.startswith("c") else values


class Pcm(Recording):
    """Interleaved samples from a file, a named pipe or, with no path, standard input."""

    def __init__(self, path: Path | None, name: str, format: str, channels: int) -> None:
        self._path, self._format, is_complex = path, format, format.startswith("c")
        self._frame_bytes = channels * np.dtype(FORMATS[format]).itemsize * (1 + is_complex)
        self._layout = f"{channels} channel{'s' * (channels > 1)} of {format}"
        frames = None
        if path and path.is_file():
            frames, left = divmod(path.stat().st_size, self._frame_bytes)
            if left:
                raise InputError(f"{name} does not hold whole frames of {self._layout}; check --format and --channels")
        super().__init__(name, [Column(frames, is_complex=is_complex) for _ in range(channels)])
        self.is_sound, self.is_pipe = True, frames is None
        self.notes.append(f"{name} is read as raw PCM: {self._layout}.")

    def blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        """Yields whatever has arrived, so that a live pipe is answered without waiting for a full block."""
        with self._path.open("rb") if self._path else nullcontext(sys.stdin.buffer) as stream:
            torn, first = b"", True
            while data := cast(io.BufferedReader, stream).read1(size * self._frame_bytes):
                if first and has_header(data):
                    raise InputError(f"{self.name} has a header, so it is not raw PCM; leave out --format")
                data, first = torn + data, False
                whole = len(data) - len(data) % self._frame_bytes
                torn = data[whole:]
                if whole:
                    yield take(decode(data[:whole], self._format).reshape(-1, len(self.columns)), columns)
        if torn:
            self.notes.append(f"{self.name} ends inside a frame: its last {len(torn)} bytes are left out.")


def has_header(start: bytes) -> bool:
    """Whether a stream begins like one of the containers that are commonly piped."""
    return start.startswith((b"RIFF", b"RIFX", b"RF64", b"FORM", b"fLaC", b"OggS", b".snd", b"\x93NUMPY"))
