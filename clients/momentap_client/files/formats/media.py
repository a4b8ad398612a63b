"""What phones and browsers record, and all else that FFmpeg decodes, through PyAV."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.recording import Column, Hints, Recording
from momentap_client.files.spool import Spool

_SLACK = 0.25  # Seconds by which a container's duration may exceed its sound: codecs pad, and video runs on.
_NO_DURATION = ("mp3", "aac", "ac3", "amr", "ogg")  # FFmpeg's duration for these is a guess.


class Media(Recording):
    """The first sound track, decoded once: only that tells its length."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name, [], is_sound=True)
        # A playlist under a false name must not make FFmpeg fetch anything.
        with av.open(str(path.absolute()), container_options={"protocol_whitelist": "file"}) as container:
            tracks = container.streams.audio
            if not tracks:
                raise InputError(f"{name} has no sound track")
            if len(tracks) > 1:
                self.notes.append(f"{name} has {len(tracks)} sound tracks; the first is used.")
            to_float = av.AudioResampler("flt")
            for frame in container.decode(tracks[0]):
                if self.rate is None:
                    self.rate, self._spool = frame.sample_rate, Spool(frame.layout.nb_channels, np.float32)
                if (frame.sample_rate, frame.layout.nb_channels) != (self.rate, self._spool.width):
                    raise InputError(f"{name} changes its rate or its channels after sample {self._spool.rows:,}")
                for converted in to_float.resample(frame):
                    self._spool.append(converted.to_ndarray().reshape(-1, self._spool.width))
            announced = 0 if container.format.name in _NO_DURATION else (container.duration or 0) / av.time_base
        if self.rate is None:
            raise InputError(f"{name} has no samples")
        self.columns = [Column(self._spool.rows) for _ in range(self._spool.width)]
        if (seconds := self._spool.rows / self.rate) < announced - _SLACK:
            self.notes.append(f"{name} seems truncated: it holds {seconds:.2f} s of sound, of {announced:.2f} s.")

    def blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        return self._spool.blocks(columns, size)


def open_file(path: Path, name: str, hints: Hints) -> Media:
    return Media(path, name)
