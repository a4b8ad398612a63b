"""What `momentap live` shows in the terminal."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.table import Table

from momentap.monitor import Response
from momentap.tuning.source import Samples
from momentap_client.audio.device import devices
from momentap_client.audio.duplex import Duplex
from momentap_client.audio.measurement import Measurement
from momentap_client.cli.common.summary import duration, print_notes, report_table

_BARS = " ▁▂▃▄▅▆▇█"
_METER_WIDTH, _METER_DB = 30, 90
_BANDS_NAMED = 2
_SKETCH_WIDTH, _SKETCH_DB = 56, 60


@contextmanager
def watching(
    out: Console, measurement: Measurement, duplex: Duplex, facts: Mapping[str, str]
) -> Iterator[Callable[[], None]]:
    """Give a function that brings the view up to date. A log gets only the warnings, each once."""
    told: set[str] = set()

    def log() -> None:
        new = {kind: text for kind, text in measurement.warnings().items() if kind not in told}
        print_notes(out, new.values())
        told.update(new)

    if not out.is_terminal:
        yield log
        return
    with Live(console=out, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda: live.update(view(measurement, duplex, facts), refresh=True)


def view(measurement: Measurement, duplex: Duplex, facts: Mapping[str, str]) -> Table:
    trip = measurement.round_trip
    rows = {
        "Time": f"{measurement.samples / duplex.rate:.1f} s, {glitches(duplex)}",
        "Microphone": _meter(measurement.level_db),
        "Round trip": "not found" if trip is None else duration(trip, duplex.rate),
        "Response": _sketch(measurement.weights),
    }
    return report_table(measurement.report, duplex.rate, {**facts, **rows})


def accuracy(response: Response) -> str:
    """How far the frequency response may be off, and the widest bands in which it is unknown."""
    known, frequencies = response.excited, response.frequencies
    if not known.any():
        return "no frequency is known yet"
    share = np.median(2 * response.deviation[known] / (np.abs(response.values[known]) + 1e-300))
    text = f"within {20 * math.log10(1 + share):.2g} dB at a typical frequency"
    edges = np.flatnonzero(np.diff(~known, prepend=False, append=False)).reshape(-1, 2)
    widest = edges[np.sort(np.argsort(edges[:, 0] - edges[:, 1])[:_BANDS_NAMED])]
    bands = [f"{frequencies[first]:,.0f} to {frequencies[end - 1]:,.0f} Hz" for first, end in widest if end - first > 1]
    return text + (f"; unknown from {' and '.join(bands)}, where the signal is too weak" if bands else "")


def glitches(duplex: Duplex) -> str:
    text = f"{duplex.xruns} xrun{'s' * (duplex.xruns != 1)}"
    if duplex.dropped:
        text += f"; {duplex.dropped:,} samples were dropped because the filter fell behind: use fewer --taps"
    return text


def device_table() -> Table:
    table = Table("Number", "Name", "Through", "Inputs", "Outputs", "Rate", box=None)
    keys = "index", "name", "host", "max_input_channels", "max_output_channels"
    for device in devices():
        table.add_row(*(str(device[key]) for key in keys), f"{device['default_samplerate']:g}")
    return table


def _meter(level_db: float) -> str:
    bar = "█" * round(_METER_WIDTH * min(max(1 + level_db / _METER_DB, 0), 1))
    return f"{bar:·<{_METER_WIDTH}} " + (f"{level_db:.0f} dB" if level_db > -200 else "silent")


def _sketch(weights: Samples) -> str:
    """The envelope of a response in a line of bars, on a scale of decibels."""
    peaks = np.array([np.abs(part).max() for part in np.array_split(weights, min(_SKETCH_WIDTH, len(weights)))])
    heights = 1 + 20 * np.log10(np.maximum(peaks / (peaks.max() or 1), 1e-9)) / _SKETCH_DB
    return "".join(_BARS[math.ceil(max(height, 0) * (len(_BARS) - 1))] for height in heights)
