"""Opening an input with the reader for its kind."""

import io
import shutil
import sys
import tempfile
import weakref
from contextlib import nullcontext
from pathlib import Path
from typing import cast

import soundfile

from momentap.errors import InputError
from momentap_client.files import arrays, formats, pcm
from momentap_client.files.recording import Hints, Recording
from momentap_client.files.sound import PartlyReadable, Sound
from momentap_client.files.table import reader as table

STANDARD_STREAM = Path("-")
RAW_SUFFIXES = (".raw", ".pcm")
_BAD_FILE = 7  # libsndfile gives this code for a damaged MP3, with the words "File does not exist".
_NEEDS_FORMAT = f"raw PCM does not say what it holds: give --format ({', '.join(pcm.FORMATS)})"


def open_recording(path: Path, hints: Hints | None = None) -> Recording:
    """Open a file, a named pipe or, for "-", standard input."""
    hints = hints or Hints()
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
    if hints.format:
        return pcm.Pcm(source, name, hints.format, hints.channels or hints.signals)
    return _spool(source, name, hints)


def _open_file(path: Path, name: str, hints: Hints) -> Recording:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise InputError(f"{name} is empty")
    if suffix in pcm.SUFFIXES:
        return pcm.Pcm(path, name, hints.format or pcm.SUFFIXES[suffix], hints.channels or 1)
    if not hints.format and (format := formats.by_signature(start) or formats.by_name(path)):
        return format.open(path, name, hints)
    if suffix in arrays.SUFFIXES or start.startswith(b"\x93NUMPY"):
        return arrays.Arrays(path, name)
    if suffix in table.SUFFIXES and not pcm.has_header(start) and not (hints.format and suffix == ".dat"):
        return table.open_file(path, name, hints)
    sound_suffix = suffix[1:].upper() in {*soundfile.available_formats(), "AIF", "OPUS"} - {"RAW"}
    if suffix in RAW_SUFFIXES or (hints.format and not sound_suffix and not pcm.has_header(start)):
        if not hints.format:
            raise InputError(f"{name}: {_NEEDS_FORMAT}")
        return pcm.Pcm(path, name, hints.format, hints.channels or hints.signals)
    try:
        return Sound(path, name)
    except PartlyReadable as kind:
        return formats.MEDIA._replace(title=str(kind)).open(path, name, hints)
    except soundfile.LibsndfileError as error:
        if sound_suffix or pcm.has_header(start):
            reason = "it has no valid frames" if error.code == _BAD_FILE else error.error_string
            raise InputError(f"{name} cannot be read as sound: {reason}") from None
    return table.open_file(path, name, hints)


def _spool(source: Path | None, name: str, hints: Hints) -> Recording:
    """Copy a piped sound file or table to a temporary file, since its reader must go back in it."""
    with source.open("rb") if source else nullcontext(sys.stdin.buffer) as stream:
        start = cast(io.BufferedReader, stream).peek(256)[:256]
        if not (pcm.has_header(start) or formats.by_signature(start)) and any(byte < 9 for byte in start):
            raise InputError(f"{name}: {_NEEDS_FORMAT}")
        folder = tempfile.TemporaryDirectory(prefix="momentap-")
        copy = Path(folder.name, "input")
        with copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
    recording = _open_file(copy, name, hints)
    weakref.finalize(recording, folder.cleanup)
    return recording
