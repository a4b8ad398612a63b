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

FORMATS = {"s16": "<i2", "s32": "<i4", "f32": "<f4", "f64": "<f8", "cf32": "<c8", "cf64": "<c16"}


def full_scale(dtype: np.dtype[np.generic]) -> float:
    """The stored value that stands for 1."""
    return 2.0 ** (8 * dtype.itemsize - 1) if dtype.kind == "i" else 1.0


class Pcm(Recording):
    """Interleaved samples from a file, a named pipe or, with no path, standard input."""

    def __init__(self, path: Path | None, name: str, format: str, channels: int) -> None:
        self._path, self._dtype = path, np.dtype(FORMATS[format])
        self._frame_bytes = channels * self._dtype.itemsize
        self._layout = f"{channels} channel{'s' * (channels > 1)} of {format}"
        frames = None
        if path and path.is_file():
            frames, left = divmod(path.stat().st_size, self._frame_bytes)
            if left:
                raise InputError(f"{name} does not hold whole frames of {self._layout}; check --format and --channels")
        super().__init__(name, [Column(frames, is_complex=self._dtype.kind == "c") for _ in range(channels)])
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
                    frames = np.frombuffer(data[:whole], self._dtype).reshape(-1, len(self.columns))
                    yield take(frames, columns) * (1 / full_scale(self._dtype))
        if torn:
            self.notes.append(f"{self.name} ends inside a frame: its last {len(torn)} bytes are left out.")


def has_header(start: bytes) -> bool:
    """Whether a stream begins like one of the containers that are commonly piped."""
    return start.startswith((b"RIFF", b"RIFX", b"RF64", b"FORM", b"fLaC", b"OggS", b".snd", b"\x93NUMPY"))
