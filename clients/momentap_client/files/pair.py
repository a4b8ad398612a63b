"""A reference x and a desired signal d from one or two recordings, at one rate and of one length."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from momentap.errors import InputError
from momentap.tuning.source import Block, Samples, Source, shifted
from momentap_client.files.recording import GAP_ADVICE, Recording

MAX_RATE_RATIO = 256


@dataclass(frozen=True)
class Signal:
    """Some columns of a recording."""

    recording: Recording
    columns: Sequence[int]

    def __post_init__(self) -> None:
        for index in self.columns:
            if problem := self.recording.columns[index].problem:
                raise InputError(problem)
        if self.frames == 0:
            raise InputError(f"{self.recording.name} has no samples")
        rates = {self.recording.columns[index].rate or self.recording.rate: index for index in self.columns}
        if len(rates) > 1:
            listing = ", ".join(f"{self.recording.title(index)} at {rate or 0:g} Hz" for rate, index in rates.items())
            raise InputError(f"{self.recording.name} has {listing}; those of x, and those of d, must share one rate")

    @property
    def rate(self) -> float | None:
        return self.recording.columns[self.columns[0]].rate or self.recording.rate

    @property
    def frames(self) -> int | None:
        lengths = [self.recording.columns[index].frames for index in self.columns]
        return min((length for length in lengths if length is not None), default=None)

    @property
    def label(self) -> str:
        recording = self.recording
        if len(recording.columns) == 1:
            return recording.name
        titles = [recording.title(index) for index in self.columns]
        return f"{recording.name}, {', '.join(titles if len(titles) <= 6 else [*titles[:2], '…', titles[-1]])}"

    def blocks(self, size: int, filled: bool = False) -> Iterator[Samples]:
        blocks = self.recording.checked_blocks(self.columns, size)
        return map(_filled, blocks) if filled and self.recording.gaps else blocks


class Pair(Source):
    """x is brought to the rate and the length of d, with silence if it ends early. x is None if there is none."""

    def __init__(self, x: Signal | None, d: Signal, rate: float | None = None) -> None:
        """`rate` is that of recordings which do not state one."""
        self.x, self.d = x, d
        self._signals = [signal for signal in (x, d) if signal]
        self._notes: list[str] = []
        self._filled = True
        self.inputs, self.outputs = len(x.columns) if x else 0, len(d.columns)
        self.x_label, self.d_label = x.label if x else "", d.label
        self.is_complex = any(s.recording.columns[i].is_complex for s in self._signals for i in s.columns)
        self.is_sound = any(signal.recording.is_sound for signal in self._signals)
        self.is_pipe = any(signal.recording.is_pipe for signal in self._signals)
        stated = [signal.rate for signal in self._signals]
        if rate and all(stated) and rate != stated[-1]:
            raise InputError(f"--rate {rate:g} contradicts {d.recording.name}, which is at {stated[-1]:g} Hz")
        self.rate = stated[-1] or rate or stated[0]
        self.clock_rate = d.recording.clock_rate or self._signals[0].recording.clock_rate
        self._ratio = self._find_ratio(x, rate) if x else 1.0
        self.frames = d.frames
        self.x_frames = int(x.frames * self._ratio + 0.5) if x and x.frames else None
        if x and self.x_frames and d.frames:
            self._compare_lengths(x, self.x_frames, d.frames)

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the files were read. Reading may add to it."""
        found = (note for signal in self._signals for note in signal.recording.notes)
        return list(dict.fromkeys([*found, *self._notes]))

    def option(self, name: str) -> str:
        return f"--{name}"

    def with_gaps(self) -> "Pair":
        """The same signals with NaN in their gaps. `blocks` otherwise fills those in, for the sake of trials."""
        made = copy.copy(self)
        made._filled = False
        return made

    def blocks(self, shift: int = 0, at_mean: bool = False) -> Iterator[Block]:
        size, filled = self.block_size, self._filled
        if self.x is None:
            return (Block(d[:, :0], d) for d in self.d.blocks(size, filled))
        if self.x.recording is self.d.recording and (self.x.frames, self.x.rate, shift) == (
            self.d.frames,
            self.d.rate,
            0,
        ):
            both = Signal(self.d.recording, [*self.x.columns, *self.d.columns])
            return (Block(block[:, : self.inputs], block[:, self.inputs :]) for block in both.blocks(size, filled))
        x = self.x.blocks(max(int(size / max(self._ratio, 1)), 1), filled)
        if self._ratio != 1:
            x = _resampled(x, self._ratio)
        x = self._endless(x, at_mean)
        return in_step(shifted(x, shift, at_mean) if shift else x, self.d.blocks(size, filled))

    def _find_ratio(self, x: Signal, rate: float | None) -> float:
        """Samples of d to each of x."""
        source, target = (signal.rate or rate for signal in self._signals)
        if not (source and target):
            source, target = (s.rate or s.recording.clock_rate for s in self._signals)
            if not (source and target) or abs(source / target - 1) < 0.01:  # Time columns are rounded.
                return 1.0
        if not 1 / MAX_RATE_RATIO <= target / source <= MAX_RATE_RATIO:
            raise InputError(f"x at {source:g} Hz and d at {target:g} Hz are too far apart to resample")
        if source != target:
            self._notes.append(f"{x.label} is resampled from {source:g} Hz to {target:g} Hz, the rate of d.")
        return target / source

    def _compare_lengths(self, x: Signal, x_frames: int, d_frames: int) -> None:
        if x_frames == d_frames:
            return
        if doubt := (x if x_frames < d_frames else self.d).recording.doubt:
            raise InputError(f"{doubt}, and the other signal is longer, so a sample seems to be missing{GAP_ADVICE}")
        outcome = "x is taken as silent after its end" if x_frames < d_frames else "The rest of x is not used"
        self._notes.append(f"The lengths differ: x has {x_frames} samples and d has {d_frames}. {outcome}.")

    def _endless(self, xs: Iterator[Samples], at_mean: bool) -> Iterator[Samples]:
        """x, and after its end zeros, or the last block's mean."""
        last, length = np.zeros((1, self.inputs)), 0
        for block in filter(len, xs):
            last, length = block, length + len(block)
            yield block
        if self.x and self.d.frames != length and None in (self.x.frames, self.d.frames):
            self._notes.append(f"x ends after {length} samples; where d goes on, x is taken as silent.")
        yield from itertools.repeat(np.broadcast_to(last.mean(axis=0) * at_mean, (self.block_size, self.inputs)))


def in_step(xs: Iterator[Samples], ds: Iterator[Samples]) -> Iterator[Block]:
    """Each part of d with as much of x, which must not end."""
    x: Samples = np.empty(0)
    for d in ds:
        while len(d):
            x = x if len(x) else next(xs)
            if count := min(len(x), len(d)):
                yield Block(x[:count], d[:count])
            x, d = x[count:], d[count:]


def _filled(block: Samples) -> Samples:
    """A straight line across each gap."""
    block, rows = block.copy(), np.arange(len(block))
    for column in block.T:
        if (gap := np.isnan(column)).any():
            column[gap] = 0 if gap.all() else np.interp(rows[gap], rows[~gap], column[~gap])
    return block


def _resampled(blocks: Iterable[Samples], ratio: float) -> Iterator[Samples]:
    """soxr takes out its own delay, so the result stays in time with the other signal."""
    stream = None
    for block in blocks:
        dtype = np.dtype(complex if np.iscomplexobj(block) else float)
        parts = np.ascontiguousarray(block, dtype).view(float)
        stream = stream or soxr.ResampleStream(1, ratio, parts.shape[1], "float64", "VHQ")
        yield stream.resample_chunk(parts).view(dtype)
    if stream:
        yield stream.resample_chunk(parts[:0], last=True).view(dtype)
