"""SigMF radio recordings, through sigmf. Integer samples are scaled to ±1."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import sigmf

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.formats.base import PART, InParts
from momentap_client.files.recording import Column, Hints, take


class Sigmf(InParts):
    def __init__(self, path: Path, name: str) -> None:
        file = self._file = sigmf.fromfile(path, skip_checksum=True)
        if file.data_file is None and file.data_buffer is None:
            raise InputError(f"{name} has no samples: its .sigmf-data file is not beside it")
        if file.get_global_field("core:sha512"):
            sigmf.fromfile(path)  # Raises if the samples are not those that were described.
        captures = file.get_captures()
        if any(capture.get("core:header_bytes") for capture in captures[1:]):
            raise InputError(f"{name} has headers amid its samples, which cannot be read")
        columns = [Column(file.sample_count, is_complex=file.is_complex_data) for _ in range(file.num_channels)]
        super().__init__(name, columns, file.get_global_field("core:sample_rate"))
        if len(captures) > 1:
            self.notes.append(f"{name} has {len(captures)} captures, which are filtered as one.")

    def parts(self, columns: Sequence[int]) -> Iterator[Samples]:
        frames, step = self._file.sample_count, max(PART // len(self.columns), 1)
        for start in range(0, frames, step):
            samples = self._file.read_samples(start, min(step, frames - start))
            yield take(samples.reshape(-1, len(self.columns)), columns)


def open_file(path: Path, name: str, hints: Hints) -> Sigmf:
    return Sigmf(path, name)
