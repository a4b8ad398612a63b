"""Writing a signal block by block, in the kind of file that its name asks for."""

import io
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson
import soundfile

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files import pcm
from momentap_client.files.atomic import replacing
from momentap_client.files.opening import RAW_SUFFIXES, STANDARD_STREAM
from momentap_client.files.sound import configure_header

Write = Callable[[Samples], object]

_DELIMITERS = {".csv": b",", ".tsv": b"\t", ".txt": b" ", ".dat": b" "}
_SOUND_NAMES = {"AIF": "AIFF", "OPUS": "OGG"}
_BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
_WAV_BYTES, _MAT_BYTES = 2**32 - 2**16, 2**31 - 2**16
MOST_CLIPPED = 0.01
_VORBIS_RATE, _VORBIS_CHANNELS = 200_000, 255  # Above these, the encoder crashes the process.
_TRIAL_FRAMES = 4096


@dataclass(frozen=True)
class Shape:
    """What will be written."""

    names: Sequence[str]
    """One for each column."""
    dtype: np.dtype[np.generic]
    rate: float | None = None
    frames: int | None = None
    format: str | None = None
    """Of raw PCM. Without it, standard output gets a table."""
    subtype: str | None = None
    """Of a sound file, by libsndfile's name."""


class _Incomplete(Exception):
    """A sound file does not read back to its end."""


class Limiter:
    """Fits samples to a format whose range is ±1, and keeps count of what did not fit."""

    def __init__(self) -> None:
        self.peak, self.clipped, self.samples = 0.0, 0, 0

    def watch(self, block: Samples) -> float:
        peak = float(max(block.max(initial=0), -block.min(initial=0)))
        self.peak, self.samples = max(self.peak, peak), self.samples + block.size
        return peak

    def limit(self, block: Samples) -> Samples:
        if self.watch(block) <= 1:
            return block
        self.clipped += int(np.count_nonzero(np.abs(block) > 1))
        return np.clip(block, -1, 1)

    def quantise(self, block: Samples, bits: int) -> Samples:
        scale = 2.0 ** (bits - 1)
        levels = np.rint(np.multiply(self.limit(block), scale, dtype=float))
        return np.minimum(levels, scale - 1, out=levels).astype("<i2" if bits <= 16 else "<i4")

    def notes(self) -> list[str]:
        if self.clipped:
            return [
                f"{self.clipped:,} output samples were clipped, with a peak of {self.peak:.3g}. "
                "Floating point (.wav, .npy or --format f32) would keep them."
            ]
        if self.peak > 1:
            return [f"The output peaks at {self.peak:.3g}. The file keeps that, but a player will clip it at 1."]
        return []


@contextmanager
def open_output(path: Path, shape: Shape, notes: list[str]) -> Iterator[Write]:
    """Give a function that takes (n, columns) blocks. A file appears only when the block ends well."""
    limiter = Limiter()
    writer = _writer(path, shape, limiter)
    with nullcontext(path) if path == STANDARD_STREAM else replacing(path) as place:
        try:
            with writer(place) as write:
                yield write
        except soundfile.LibsndfileError as error:
            raise InputError(f"cannot write {path}: {error.error_string.rstrip('.')}; is the disk full?") from None
        except _Incomplete:
            raise InputError(f"cannot write {path}: it came out incomplete; is the disk full?") from None
        if path != STANDARD_STREAM and limiter.clipped > MOST_CLIPPED * limiter.samples:
            raise InputError(
                f"{path} is not written: {limiter.clipped:,} of {limiter.samples:,} samples would clip, "
                f"with a peak of {limiter.peak:.3g}. Write floating point: .wav, .npy or .csv"
            )
    notes += limiter.notes()


def save_response(path: Path, weights: Samples, rate: float | None) -> None:
    """Save weights at their true scale, with a column for each input and output."""
    columns = weights.reshape(len(weights), -1)
    names = [f"w{index + 1}" for index in range(columns.shape[1])] if weights.ndim > 1 else ["w"]
    with open_output(path, Shape(names, weights.dtype, rate, len(weights)), []) as write:
        write(columns)


def check_output(path: Path, shape: Shape) -> None:
    """Refuse a name that cannot hold this signal."""
    _writer(path, shape, Limiter())


def _writer(path: Path, shape: Shape, limiter: Limiter) -> Callable[[Path], AbstractContextManager[Write]]:
    suffix = path.suffix.lower()
    is_stream = path == STANDARD_STREAM or path.is_char_device() or path.is_fifo()
    container = _SOUND_NAMES.get(suffix[1:].upper(), suffix[1:].upper())
    is_raw = suffix in (*RAW_SUFFIXES, *pcm.SUFFIXES) or (is_stream and shape.format)
    # SD2 keeps its header in a second file, which would not follow the first to its place.
    is_sound = not is_raw and container in soundfile.available_formats().keys() - {"SD2"}
    if shape.subtype and not is_sound:
        raise InputError(f"--subtype is for sound files, and {path} is not one")
    if is_raw:
        format = pcm.SUFFIXES.get(suffix, shape.format)
        if suffix in pcm.SUFFIXES and shape.dtype.kind != "c":
            raise InputError(f"{path} is for complex samples, and these are real; write .wav, .npy or .raw")
        if not format or (shape.dtype.kind == "c") != format.startswith("c"):
            fitting = [name for name in pcm.FORMATS if (shape.dtype.kind == "c") == name.startswith("c")]
            raise InputError(f"for raw PCM in {path}, give --format {' or '.join(fitting)}")
        return partial(_raw, np.dtype(pcm.FORMATS[format]), limiter)
    if suffix in _DELIMITERS or is_stream:
        return partial(_table, _DELIMITERS.get(suffix, b","), shape)
    if suffix in (".npy", ".mat"):
        return partial(_npy if suffix == ".npy" else _mat, shape)
    if not is_sound:
        raise InputError(f"cannot tell what to write to {path}: end the name in .wav, .flac, .csv, .npy, .mat or .raw")
    if shape.dtype.kind == "c":
        raise InputError(f"{path} cannot hold complex samples; write .npy, .mat or .csv")
    if not shape.rate or not 1 <= shape.rate < 2**31:
        raise InputError(f"{path} needs a sample rate of 1 Hz or more; give --rate, or write .csv or .npy")
    subtype = _subtype(container, suffix, shape)
    if reason := _unfit(container, subtype, round(shape.rate), len(shape.names)):
        raise InputError(f"cannot write {path} with {len(shape.names)} channels at {shape.rate:g} Hz: {reason}")
    return partial(_sound, container, subtype, shape, limiter)


def _unfit(container: str, subtype: str, rate: int, channels: int) -> str | None:
    """Why such a file cannot be written and read back, found by trying it on a little silence."""
    if subtype == "VORBIS" and (rate > _VORBIS_RATE or channels > _VORBIS_CHANNELS):
        return f"Vorbis holds at most {_VORBIS_CHANNELS} channels, at up to {_VORBIS_RATE} Hz"
    try:
        soundfile.write(trial := io.BytesIO(), np.zeros((_TRIAL_FRAMES, channels)), rate, subtype, format=container)
        trial.seek(0)
        found = soundfile.info(trial).samplerate
    except soundfile.LibsndfileError as error:
        return str(error.error_string)
    return None if found == rate else f"it would be read back at {found} Hz"


def _subtype(container: str, suffix: str, shape: Shape) -> str:
    """The one asked for, else floating point, which cannot clip, else the finest that the container has."""
    known = soundfile.available_subtypes(container)
    if shape.subtype and shape.subtype.upper() not in known:
        raise InputError(f"a {suffix} file has no subtype {shape.subtype}, only {', '.join(known)}")
    wishes = (shape.subtype or "").upper(), "OPUS" * (suffix == ".opus"), "FLOAT", "PCM_24"
    return next((wish for wish in wishes if wish in known), soundfile.default_subtype(container))


def _binary(path: Path) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdout.buffer) if path == STANDARD_STREAM else path.open("wb")


@contextmanager
def _raw(dtype: np.dtype[np.generic], limiter: Limiter, path: Path) -> Iterator[Write]:
    def write(block: Samples) -> None:
        values = np.ascontiguousarray(block).view(block.real.dtype)
        if dtype.kind != "f":
            values = limiter.quantise(np.nan_to_num(values), 8 * dtype.itemsize) + pcm.UNSIGNED_ZERO * (
                dtype.kind == "u"
            )
        file.write(np.ascontiguousarray(values, dtype).data)
        file.flush()

    with _binary(path) as file:
        yield write


@contextmanager
def _table(delimiter: bytes, shape: Shape, path: Path) -> Iterator[Write]:
    def write(block: Samples) -> None:
        # orjson writes the shortest digits that read back exactly, ten times as fast as savetxt.
        values = np.ascontiguousarray(block, complex if shape.dtype.kind == "c" else float).view(float)
        rows = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].replace(b"null", b"NaN")
        file.write(rows.replace(b"],[", b"\n").replace(b",", delimiter) + b"\n" * bool(rows))

    parts = ("_real", "_imag") if shape.dtype.kind == "c" else ("",)
    with _binary(path) as file:
        file.write(delimiter.join(f"{name}{part}".encode() for name in shape.names for part in parts) + b"\n")
        yield write
        file.flush()


@contextmanager
def _npy(shape: Shape, path: Path) -> Iterator[Write]:
    """NumPy leaves room in its header for the first dimension to grow, so it can be written again."""

    def header(frames: int) -> int:
        size = (frames, len(shape.names)) if len(shape.names) > 1 else (frames,)
        fields = {"descr": shape.dtype.str, "fortran_order": False, "shape": size}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, fields)
        return file.tell()

    with path.open("wb") as file:
        start = header(0)
        yield lambda block: file.write(np.ascontiguousarray(block, shape.dtype).data)
        header((file.tell() - start) // (shape.dtype.itemsize * len(shape.names)))


@contextmanager
def _mat(shape: Shape, path: Path) -> Iterator[Write]:
    """One column vector for each name. The format needs the length first, so the samples wait on disk."""
    from scipy.io import savemat

    if (shape.frames or 0) * shape.dtype.itemsize > _MAT_BYTES:
        raise InputError("a MAT file's variable holds at most 2 GB; write .npy or .wav")
    with tempfile.TemporaryFile() as waiting:
        yield lambda block: waiting.write(np.ascontiguousarray(block, shape.dtype).data)
        waiting.seek(0)
        columns = np.fromfile(waiting, shape.dtype).reshape(-1, len(shape.names)).T
    rate = {"fs": float(shape.rate)} if shape.rate else {}
    savemat(path, dict(zip(shape.names, columns, strict=True)) | rate, appendmat=False, oned_as="column")


@contextmanager
def _sound(container: str, subtype: str, shape: Shape, limiter: Limiter, path: Path) -> Iterator[Write]:
    def write(block: Samples) -> None:
        block = np.where(gaps, 0, block) if (gaps := np.isnan(block)).any() else block  # A gap is silent.
        if bits := _BITS.get(subtype):  # libsndfile would truncate where it should round.
            block = limiter.quantise(block, bits) << -bits % 16
        elif subtype in ("FLOAT", "DOUBLE"):
            block = block.astype(np.float32 if subtype == "FLOAT" else float, copy=False)
            limiter.watch(block)
        else:
            block = limiter.limit(block)
        step = 1 << (14 if container == "OGG" else 24)  # The Vorbis encoder takes its input on the stack.
        for start in range(0, len(block), step):
            sound.write(block[start : start + step])

    channels = len(shape.names)
    may_outgrow = shape.frames is None or shape.frames * channels * (8 if subtype == "DOUBLE" else 4) > _WAV_BYTES
    container = "RF64" if container == "WAV" and may_outgrow else container
    with soundfile.SoundFile(path, "w", round(shape.rate or 0), channels, subtype, format=container) as sound:
        configure_header(sound)
        yield write
        frames = sound.frames
    if not _reads_to(path, frames):  # libsndfile does not report what fails while it closes a file.
        raise _Incomplete


def _reads_to(path: Path, frames: int) -> bool:
    with soundfile.SoundFile(path) as sound:
        if sound.frames < frames or not (frames and sound.seekable()):
            return bool(sound.frames >= frames)
        sound.seek(start := max(frames - _TRIAL_FRAMES, 0))
        return len(sound.read(frames - start)) == frames - start
