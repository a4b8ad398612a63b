"""Running a pair of recordings through a filter, in constant memory."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

import momentap as mt
from momentap.config import Config
from momentap.monitor import Report
from momentap_client.files.pair import Pair
from momentap_client.files.recording import Samples

Sink = Callable[[Samples, Samples, Samples], object]
"""Takes d, y and e of the same samples."""

_WORK = 1 << 30  # Multiply-adds in one call: a fraction of a second, so that progress shows.


class AnyFilter(Protocol):
    """What a local and a remote filter have in common."""

    @property
    def config(self) -> Config: ...
    @property
    def latency(self) -> int: ...
    @property
    def weights(self) -> Samples: ...
    def process(self, x: Any, d: Any = None, *, adapt: bool = True) -> tuple[Any, Any]: ...
    def report(self) -> Report: ...
    def copy(self) -> "mt.Filter": ...
    def snapshot(self) -> bytes: ...


def filter_pair(f: AnyFilter, pair: Pair, sink: Sink, shift: int = 0, adapt: bool = True) -> None:
    """Give `sink` every sample, with x delayed by `shift` and the filter's latency taken out.

    Files are read and written on a second thread, beside the filter. A pipe is answered as it arrives.
    """
    blocks = pair.blocks(-shift, at_mean=f.config.center)
    if pair.is_pipe:
        for block in filtered(f, blocks, adapt):
            sink(*block)
        return
    known = pair.frames + shift if pair.frames and shift < 0 else sys.maxsize
    with ThreadPoolExecutor(1, "files") as files:
        written: Future[object] = files.submit(object)
        for block in filtered(f, _read_ahead(blocks, files), adapt, known):
            written.result()
            written = files.submit(sink, *block)
        written.result()


def filtered(
    f: AnyFilter, blocks: Iterator[tuple[Samples, Samples]], adapt: bool = True, known: int = sys.maxsize
) -> Iterator[tuple[Samples, Samples, Samples]]:
    """Yield (d, y, e), in time with each other.

    Past `known` samples x is only padding, and silence pushes out what the latency holds back. A copy of the filter
    takes both, so that they spoil neither its weights nor its report.
    """
    config, latency = f.config, f.latency
    size = max(_WORK // max(config.work, 1), 16)
    position, owed = 0, np.zeros((0, config.outputs))

    def process(x: Samples, d: Samples) -> tuple[Samples, Samples]:
        y, e = f.process(x, d, adapt=adapt) if config.x_channels else f.process(d, adapt=adapt)
        skip = max(latency - position, 0)
        return y.reshape(d.shape)[skip:], e.reshape(d.shape)[skip:]

    for xs, ds in blocks:
        while len(ds):
            if position == known:
                f, adapt = f.copy(), False
            count = min(size, known - position) if position < known else size
            x, d, xs, ds = xs[:count], ds[:count], xs[count:], ds[count:]
            y, e = process(x, d)
            position += len(d)
            if latency:
                d, owed = np.split(np.concatenate([owed, d]), [len(e)])
            if len(e):
                yield d, y, e
    if len(owed):
        f = f.copy()
        yield owed, *process(np.zeros((latency, config.x_channels)), np.zeros((latency, config.outputs)))


def _read_ahead(
    blocks: Iterator[tuple[Samples, Samples]], files: ThreadPoolExecutor
) -> Iterator[tuple[Samples, Samples]]:
    def read() -> tuple[Samples, Samples] | None:
        return next(blocks, None)

    coming = files.submit(read)
    while (block := coming.result()) is not None:
        coming = files.submit(read)
        yield block
