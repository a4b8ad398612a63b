"""National Instruments' TDMS, through npTDMS, which applies the file's scaling."""

import logging
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from nptdms import TdmsFile
from nptdms.log import log_manager

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.clock import mark_time, rate_of_interval
from momentap_client.files.formats.base import PART, InParts, channel
from momentap_client.files.recording import Hints


class Tdms(InParts):
    """With several groups, a channel is called `group.channel`."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name, [])
        log_manager.console_handler.setLevel(logging.ERROR)  # Its warnings on a cut file become one note.
        file = TdmsFile.open(path)
        weakref.finalize(self, file.close)
        every = (each for group in file.groups() for each in group.channels())
        self._channels = [each for each in every if len(each) > 1 and each.dtype.kind in "biufc"]
        if not self._channels:
            raise InputError(f"{name} holds no channel of numbers")
        if file.file_status.incomplete_final_segment:
            self.notes.append(f"{name} is truncated: its last segment is not complete.")
        several_groups = len({each.group_name for each in self._channels}) > 1
        for each in self._channels:
            interval = each.properties.get("wf_increment", 1)  # LabVIEW writes 1 for a waveform with no timing.
            rate = rate_of_interval(interval) if 0 < interval != 1 else None
            column = channel(each.name, each.properties.get("unit_string"), len(each), rate)
            column.is_complex = each.dtype.kind == "c"
            if several_groups:
                column.name = f"{each.group_name}.{column.name}"
            self.columns.append(column)
        mark_time(self)

    def parts(self, columns: Sequence[int]) -> Iterator[Samples]:
        channels = [self._channels[column] for column in columns]
        dtype = complex if any(self.columns[column].is_complex for column in columns) else float
        # npTDMS reads whole chunks, so asking for less than one would read it again and again.
        frames, step = min(map(len, channels)), max(PART // len(columns), len(next(channels[0].data_chunks())), 1)
        for start in range(0, frames, step):
            yield np.stack([each.read_data(start, min(step, frames - start)) for each in channels], 1, dtype=dtype)


def open_file(path: Path, name: str, hints: Hints) -> Tdms:
    return Tdms(path, name)
