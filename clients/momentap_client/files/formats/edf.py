"""EDF, EDF+ and BDF, through edfio. Samples are in their physical units, and each signal has its own rate."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import edfio
import numpy as np

from momentap.tuning.source import Samples
from momentap_client.files.formats.base import PART, InParts, channel
from momentap_client.files.recording import Hints


class Edf(InParts):
    """edfio reads all of a BDF file at once, so it is given the header with a few data records at a time."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name, [])
        with path.open("rb") as file:
            # The places are the standard's: 256 bytes for the file, then as many for each signal, field by field.
            fixed = file.read(256)
            count = int(fixed[252:])
            self._path, self._header = path, fixed + file.read(256 * count)
            self._is_bdf = fixed.startswith(b"\xff")
            lengths = np.frombuffer(self._header, "S8", count, 256 + 216 * count).astype(int)
            self._record_bytes = int(lengths.sum()) * (3 if self._is_bdf else 2)
            edf = self._parse(file.read(self._record_bytes))
        records = (path.stat().st_size - len(self._header)) // self._record_bytes
        if records < (announced := int(fixed[236:244])):
            self.notes.append(f"{name} is truncated: it holds {records:,} of its {announced:,} data records.")
        records = min(records, announced) if announced > 0 else records  # A recorder writes -1 until it stops.
        self._records = records
        if edf.reserved[3:5] == "+D":
            self.notes.append(f"{name} may have pauses between its data records; they are filtered as if it had none.")
        for signal in edf.signals:
            frames = records * signal.samples_per_data_record
            self.columns.append(channel(signal.label, signal.physical_dimension, frames, signal.sampling_frequency))
            if self._is_bdf and signal.label == "Status":  # Trigger bits.
                self.columns[-1].role = "other"

    def _parse(self, records: bytes) -> edfio.Edf | edfio.Bdf:
        read = edfio.read_bdf if self._is_bdf else edfio.read_edf
        with warnings.catch_warnings(action="ignore"):  # That the header announces more records than these.
            return read(self._header + records, header_encoding="latin-1")

    def parts(self, columns: Sequence[int]) -> Iterator[Samples]:
        step = max(2 * PART // self._record_bytes, 1)
        with self._path.open("rb") as file:
            file.seek(len(self._header))
            for start in range(0, self._records, step):
                signals = self._parse(file.read(min(step, self._records - start) * self._record_bytes)).signals
                yield np.stack([signals[column].data for column in columns], 1)


def open_file(path: Path, name: str, hints: Hints) -> Edf:
    return Edf(path, name)
