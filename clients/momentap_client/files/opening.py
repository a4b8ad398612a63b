"""Opening an input with the reader for its kind."""

import io
import shutil
import sys
import tempfile
import weakref
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import soundfile

from momentap.errors import InputError
from momentap_client.files import arrays, pcm
from momentap_client.files.recording import Recording
from momentap_client.files.sound import Sound
from momentap_client.files.table import reader as table

STANDARD_STREAM = Path("-")
RAW_SUFFIXES = (".raw", ".pcm")
_NEEDS_FORMAT = f"raw PCM does not say what it holds: give --format ({', '.join(pcm.FORMATS)})"


@dataclass(frozen=True)
class Hints:
    """What a file cannot say for itself."""

    format: str | None = None
    """The sample format of raw PCM."""
    channels: int = 1
    """The channels of raw PCM."""
    decimal: str | None = None
    """A table's decimal mark."""
    skip: int = 0
    """Lines to pass over at the top of a table."""


def open_recording(path: Path, hints: Hints = Hints()) -> Recording:
    """Open a file, a named pipe or, for "-", standard input."""
    source = None if path == STANDARD_STREAM else path
    name = str(source or "standard input")
    if source:
        if source.is_dir():
            raise InputError(f"{name} is a folder; give a file")
        if not source.exists():
            raise InputError(f"{name}: no such file")
    elif sys.stdin.isatty():
        raise InputError("nothing is piped to standard input")
    if source and source.is_file():
        return _open_file(source, name, hints)
    return pcm.Pcm(source, name, hints.format, hints.channels) if hints.format else _spool(source, name, hints)


def _open_file(path: Path, name: str, hints: Hints) -> Recording:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InputError(f"{name} is empty")
    if suffix in arrays.SUFFIXES or start.startswith(b"\x93NUMPY"):
        return arrays.Arrays(path, name)
    if suffix in table.SUFFIXES and not pcm.has_header(start) and not (hints.format and suffix == ".dat"):
        return table.Table(path, name, hints.skip, hints.decimal)
    sound_suffix = suffix[1:].upper() in {*soundfile.available_formats(), "AIF", "OPUS"} - {"RAW"}
    if suffix in RAW_SUFFIXES or (hints.format and not sound_suffix and not pcm.has_header(start)):
        if not hints.format:
            raise InputError(f"{name}: {_NEEDS_FORMAT}")
        return pcm.Pcm(path, name, hints.format, hints.channels)
    try:
        return Sound(path, name)
    except soundfile.LibsndfileError as error:
        if sound_suffix or pcm.has_header(start):
            raise InputError(f"{name} cannot be read as sound: {error.error_string}") from None
    return table.Table(path, name, hints.skip, hints.decimal)


def _spool(source: Path | None, name: str, hints: Hints) -> Recording:
    """Copy a piped sound file or table to a temporary file, since its reader must go back in it."""
    with source.open("rb") if source else nullcontext(sys.stdin.buffer) as stream:
        start = cast(io.BufferedReader, stream).peek(256)[:256]
        if not pcm.has_header(start) and any(byte < 9 for byte in start):
            raise InputError(f"{name}: {_NEEDS_FORMAT}")
        folder = tempfile.TemporaryDirectory(prefix="momentap-")
        copy = Path(folder.name, "input")
        with copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
    recording = _open_file(copy, name, hints)
    weakref.finalize(recording, folder.cleanup)
    return recording
