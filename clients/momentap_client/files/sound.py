"""Sound files, through libsndfile. Integer PCM is scaled to ±1.

This is the only module that relies on more of soundfile and libsndfile than soundfile documents.
"""

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.recording import Column, Recording, take

_UNKNOWN_LENGTH = 2**63 - 1  # SF_COUNT_MAX: a FLAC or Ogg file that was written to a pipe has no length.
# libsndfile reads a cut-off file without complaint, and says so only in its log.
_CUT_OFF = re.compile(r"^\s*(?:data|SSND|riff|Riff size|Data Size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
# The sizes that programs put in a header when they write to a pipe: just below the limit of 31, 32 or 63 bits.
_NO_SIZE = range(0x7F000000, 2**31 + 64), range(0xFFFF0000, 2**32), range(2**62, 2**64)
_SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_TAG = re.compile(rb"ID3[\2-\4]|TAG.{125}\Z|APETAGEX|LYRICSBEGIN", re.DOTALL)
_CHUNK = re.compile(rb"\0?(\w[\w ]{3})(.{4})", re.DOTALL)
_LENGTH_HEADER = re.compile(rb"Xing|Info")
_NO_LENGTH = "an MP3 that does not state its length"
_STRAY_BYTES = 4096  # Fewer than this after a WAV file's sound are padding, and after an MP3's its last frames.
# Commands of libsndfile that soundfile lacks.
_SET_ADD_PEAK_CHUNK, _SET_RAW_START_OFFSET, _RF64_AUTO_DOWNGRADE = 0x1050, 0x1090, 0x1210


class PartlyReadable(Exception):
    """libsndfile would stop before the end of this file. The argument says what kind of file it is."""


class Sound(Recording):
    """Raises soundfile.LibsndfileError if libsndfile does not know the file."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name, [], is_sound=True)
        self._path = path
        self._raw_start: int | None = None  # Where the samples begin, if they must be read without the header.
        with path.open("rb", buffering=0) as file, _Forward(path) as sound:
            self.rate, self._subtype = sound.samplerate, sound.subtype
            frames = None if sound.frames == _UNKNOWN_LENGTH else sound.frames
            sizes = _CUT_OFF.search(sound.extra_info)
            if sizes and int(sizes[2]) < int(sizes[1]) and not any(int(sizes[1]) in each for each in _NO_SIZE):
                self._note_cut(int(sizes[2]), int(sizes[1]), "bytes")
            elif sound.format == "MP3":
                frames = self._count_mp3(sound.frames, file)
            elif sound.format == "OGG" and _is_chained(file):
                raise PartlyReadable("a chain of Ogg streams")
            elif sound.format in ("WAV", "WAVEX", "RF64") and sound.endian != "BIG" and sound.subtype in _SAMPLE_BYTES:
                frames = self._count_wav(sound, file)
            self.columns = [Column(frames) for _ in range(sound.channels)]

    def _note_cut(self, held: int, announced: int, unit: str) -> None:
        self.notes.append(
            f"{self.name} is truncated: it holds {held:,} of the {announced:,} {unit} that its header announces."
        )

    def _count_mp3(self, stated: int, file: BinaryIO) -> int:
        """libsndfile stops at the length in the first header, or with none at a guess from the first bit rate."""
        try:
            sound = _following(file)
        except soundfile.LibsndfileError:  # It begins with stray bytes, and only its name shows what it is.
            file.seek(0)
            if _LENGTH_HEADER.search(file.read(_STRAY_BYTES)):
                return stated
            raise PartlyReadable(_NO_LENGTH) from None
        with sound:
            opened = file.tell()
            frames = sum(map(len, self._decoded(sound, 1 << 16)))
        rest = _without_tags(file.read(1 << 20))
        file.seek(max(opened - _STRAY_BYTES, 0))
        states_length = _LENGTH_HEADER.search(file.read(min(opened, _STRAY_BYTES)))
        if len(rest) > (_STRAY_BYTES if states_length else 0):
            raise PartlyReadable("several MP3 files joined" if states_length else _NO_LENGTH)
        if states_length and frames < stated:
            self._note_cut(frames, stated, "samples")
        return frames

    def _count_wav(self, sound: soundfile.SoundFile, file: BinaryIO) -> int:
        """Go on to the end of the file if sound follows where the header says that it ends.

        A recorder that was stopped leaves an early size there, or 0. One that wrote to a pipe leaves 2 or 4 GiB.
        """
        with _following(file):
            start = file.tell()
        size, frame_bytes = self._path.stat().st_size, sound.channels * _SAMPLE_BYTES[sound.subtype]
        left = size - file.seek(start + sound.frames * frame_bytes)
        following = file.read(256)
        chunk = _CHUNK.match(following)
        if chunk and chunk[1] == b"RIFF":
            self.notes.append(f"{self.name} is several WAV files joined; only the first is used.")
        is_chunk = chunk and int.from_bytes(chunk[2], "little") <= left
        if is_chunk or _TAG.match(following) or left < (_STRAY_BYTES if sound.frames else frame_bytes):
            return int(sound.frames)
        self._raw_start, frames = start, int((size - start) // frame_bytes)
        self.notes.append(
            f"{self.name} holds {frames:,} samples, though its header says {sound.frames:,}; all are used."
        )
        return frames

    def blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        position = 0
        with self._open() as sound:
            for block in self._decoded(sound, size):
                position += len(block)
                block = take(block, columns)
                yield np.multiply(block, 1 / 32768, dtype=np.float32) if block.dtype == np.int16 else block
        announced = self.columns[0].frames
        if announced is not None and position < announced:
            self._note_cut(position, announced, "samples")

    def _open(self) -> soundfile.SoundFile:
        if self._raw_start is None:
            return _Forward(self._path)
        sound = _Forward(self._path, "r", self.rate, len(self.columns), self._subtype, "LITTLE", "RAW")
        offset = soundfile._ffi.new("sf_count_t *", self._raw_start)
        soundfile._snd.sf_command(sound._file, _SET_RAW_START_OFFSET, offset, soundfile._ffi.sizeof("sf_count_t"))
        sound.seek(0)
        return sound

    def _decoded(self, sound: soundfile.SoundFile, size: int) -> Iterator[Samples]:
        # NumPy scales 16-bit samples several times faster than libsndfile does.
        wide = self._subtype in ("PCM_32", "ALAC_32", "DOUBLE")
        dtype = "int16" if self._subtype == "PCM_16" else "float64" if wide else "float32"
        position = 0
        try:
            while len(block := sound.read(min(size, sound.frames - position), dtype, always_2d=True)):
                position += len(block)
                yield block
        except soundfile.LibsndfileError as error:
            raise InputError(f"{self.name} is damaged after sample {position:,}: {error.error_string}") from None


def _following(file: BinaryIO) -> soundfile.SoundFile:
    """Open a sound so that `file.tell()` shows how far libsndfile has read."""
    return _Forward(os.dup(file.fileno()))


def _without_tags(end: bytes) -> bytes:
    """The end of an MP3 file, up to the tags that close it. An ID3v2 tag opens a file, so it does not count."""
    return end[: next((tag.start() for tag in _TAG.finditer(end) if not tag[0].startswith(b"ID3")), None)]


def _is_chained(file: BinaryIO) -> bool:
    """Whether a later page of an Ogg file has the flag that begins a stream."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"OggS\0\2", 1) > 0


def configure_header(sound: soundfile.SoundFile) -> None:
    """Let a new RF64 file become WAV if it stays small. Others get no peak chunk, which holds the time of day."""
    command, value = (_RF64_AUTO_DOWNGRADE, 1) if sound.format == "RF64" else (_SET_ADD_PEAK_CHUNK, 0)
    soundfile._snd.sf_command(sound._file, command, soundfile._ffi.NULL, value)


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after every read unless told that it cannot, which is slow in compressed files,
    disturbs the MP3 decoder and fails at the end of a file of unknown length."""

    def __init__(self, *arguments: object) -> None:
        """The MP3 decoder writes its doubts about a file to standard error. They become notes and errors here."""
        usual = os.dup(2)
        try:
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
            super().__init__(*arguments)
        finally:
            os.dup2(usual, 2)
            os.close(usual)

    def seekable(self) -> bool:
        return False
