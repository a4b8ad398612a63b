"""LabVIEW's text measurements, through lvm-read. A file's segments are joined."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import lvm_read
import numpy as np

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.clock import mark_time, rate_of_interval
from momentap_client.files.formats.base import InParts, channel
from momentap_client.files.recording import Hints, take


class Lvm(InParts):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name, [])
        # Not lvm_read.read, which would unpickle a file that lies beside this one.
        content = lvm_read.read_str(path.read_text("utf-8-sig", "replace"))
        segments = [content[index] for index in range(content["Segments"])]
        first = segments[0]
        if any(segment["Channel names"] != first["Channel names"] for segment in segments):
            raise InputError(f"{name}: its segments do not all hold the same channels")
        labels = first["Channel names"][: -1 if "comments" in first else None]
        self._values = np.concatenate([segment["data"][:, : len(labels)] for segment in segments])
        # A segment's header has a cell above each column but the first, which only X_Columns=No leaves out of the data.
        above = [None] * (content.get("X_Columns") != "No")
        units, intervals = (above + first.get(key, []) + [None] * len(labels) for key in ("Y_Unit_Label", "Delta_X"))
        for label, unit, interval, values in zip(labels, units, intervals, self._values.T, strict=False):
            frames = len(values) - int(np.argmax(~np.isnan(values[::-1])))  # A shorter channel ends in empty cells.
            self.columns.append(channel(label, unit, frames, _rate(interval)))
        times = [column for column in self.columns if column.aliases == ("X_Value",)]
        for column in times:
            column.aliases += ("time",)
        mark_time(self)
        for column in times:  # Also if it starts again in each segment.
            column.role = "time"

    def parts(self, columns: Sequence[int]) -> Iterator[Samples]:
        yield take(self._values[: min(self.columns[column].frames or 0 for column in columns)], columns)


def _rate(interval: float | None) -> float | None:
    """LabVIEW writes 1 for samples with no timing, and rounds to six decimals unless it uses an exponent."""
    if not (interval and 0 < interval != 1):
        return None
    return rate_of_interval(interval, resolution=1e-6 * (interval == round(interval, 6)))


def open_file(path: Path, name: str, hints: Hints) -> Lvm:
    return Lvm(path, name)
