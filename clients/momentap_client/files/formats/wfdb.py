"""PhysioNet's WFDB records, through wfdb. Samples are in their physical units."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import wfdb

from momentap.tuning.source import Samples
from momentap_client.files.formats.base import PART, InParts, channel
from momentap_client.files.recording import Hints


class Wfdb(InParts):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name, [])
        self._record = str(path.absolute().with_suffix(""))
        header = wfdb.rdheader(self._record)
        # A header need not state the length, and format 8 holds differences, which must be summed from the start.
        self._at_once = not header.sig_len or "8" in getattr(header, "fmt", ())
        # Only a record with samples tells the signals of one that has several segments.
        first = wfdb.rdrecord(self._record, sampto=None if self._at_once else 1, smooth_frames=False)
        self._frames = header.sig_len or first.sig_len
        for label, unit, each in zip(first.sig_name, first.units, first.samps_per_frame, strict=True):
            self.columns.append(channel(label or "", unit, self._frames * each, float(first.fs * each)))

    def parts(self, columns: Sequence[int]) -> Iterator[Samples]:
        wanted = sorted(set(columns))
        step = self._frames if self._at_once else max(PART // len(self.columns), 1)
        for start in range(0, self._frames, step):
            stop = None if self._at_once else min(start + step, self._frames)
            signals = wfdb.rdrecord(self._record, start, stop, wanted, smooth_frames=False).e_p_signal
            yield np.stack([signals[wanted.index(column)] for column in columns], 1)


def open_file(path: Path, name: str, hints: Hints) -> Wfdb:
    return Wfdb(path, name)
