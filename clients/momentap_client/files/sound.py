"""Sound files, through libsndfile. Integer PCM is scaled to ±1.

This is the only module that relies on more of soundfile and libsndfile than soundfile documents.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.recording import Column, Recording, take

_UNKNOWN_LENGTH = 2**63 - 1  # SF_COUNT_MAX: a FLAC or Ogg file that was written to a pipe has no length.
# libsndfile reads a cut-off WAV or AIFF file without complaint, and says so only in its log.
_CUT_OFF = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_NO_SIZE = 0x7FFF0000  # Programs that write to a pipe put a size of at least this in the header.
_SET_ADD_PEAK_CHUNK, _RF64_AUTO_DOWNGRADE = 0x1050, 0x1210  # Commands of libsndfile that soundfile lacks.


class Sound(Recording):
    """Raises soundfile.LibsndfileError if libsndfile does not know the file."""

    def __init__(self, path: Path, name: str) -> None:
        with _Forward(path) as sound:
            frames = None if sound.frames == _UNKNOWN_LENGTH else sound.frames
            super().__init__(name, [Column(frames) for _ in range(sound.channels)], sound.samplerate)
            self._path, self._subtype = path, sound.subtype
            sizes = _CUT_OFF.search(sound.extra_info)
        self.is_sound = True
        if sizes and int(sizes[2]) < int(sizes[1]) < _NO_SIZE:
            self.notes.append(
                f"{name} is truncated: it holds {int(sizes[2]):,} of the {int(sizes[1]):,} bytes of sound "
                "that its header announces."
            )

    def blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        # NumPy scales 16-bit samples several times faster than libsndfile does.
        short = self._subtype == "PCM_16"
        dtype = "int16" if short else "float64" if self._subtype in ("PCM_32", "ALAC_32", "DOUBLE") else "float32"
        position = 0
        with _Forward(self._path) as sound:
            try:
                while len(block := sound.read(size, dtype, always_2d=True)):
                    position += len(block)
                    block = take(block, columns)
                    yield np.multiply(block, 1 / 32768, dtype=np.float32) if short else block
            except soundfile.LibsndfileError as error:
                reason = error.error_string
                raise InputError(f"{self.name} is damaged after sample {position:,}: {reason}") from None
        announced = self.columns[0].frames
        if announced is not None and position < announced:
            self.notes.append(f"{self.name} ends after {position:,} of the {announced:,} samples it announces.")


def configure_header(sound: soundfile.SoundFile) -> None:
    """Let a new RF64 file become WAV if it stays small. Others get no peak chunk, which holds the time of day."""
    command, value = (_RF64_AUTO_DOWNGRADE, 1) if sound.format == "RF64" else (_SET_ADD_PEAK_CHUNK, 0)
    soundfile._snd.sf_command(sound._file, command, soundfile._ffi.NULL, value)


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after every read unless told that it cannot, which is slow in compressed files,
    disturbs the MP3 decoder and fails at the end of a file of unknown length."""

    def seekable(self) -> bool:
        return False
