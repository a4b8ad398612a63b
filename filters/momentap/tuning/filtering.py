"""Running a recording through a filter, in constant memory."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np

from momentap import monitor
from momentap.config import Config
from momentap.monitor import Report
from momentap.tuning.source import Block, Samples, Source

_WORK = 1 << 30  # Multiply-adds in one call: a fraction of a second, so that progress shows.
_FEWEST_SAMPLES = 16  # In one call, however much work they are.


class Filtered(NamedTuple):
    """Simultaneous samples, with a column for each output."""

    d: Samples
    y: Samples
    e: Samples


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
    def response(self) -> monitor.Response: ...
    def copy(self) -> "AnyFilter": ...
    def snapshot(self) -> bytes: ...


def filter_source(
    f: AnyFilter, source: Source, sink: Callable[[Filtered], object], shift: int, adapt: bool = True
) -> None:
    """Give `sink` every sample, with x delayed by `shift` and the filter's latency taken out.

    Files are read and written on a second thread, beside the filter. A pipe is answered as it arrives.
    """
    blocks = source.blocks(shift, at_mean=f.config.center)
    if source.is_pipe:
        for block in filtered(f, blocks, adapt):
            sink(block)
        return
    known = source.x_end(shift) if shift < 0 else sys.maxsize
    with ThreadPoolExecutor(1, "files") as files:
        written: Future[object] = files.submit(object)
        for block in filtered(f, _read_ahead(blocks, files), adapt, known):
            written.result()
            written = files.submit(sink, block)
        written.result()


def filtered(f: AnyFilter, blocks: Iterable[Block], adapt: bool = True, known: int = sys.maxsize) -> Iterator[Filtered]:
    """Filter the blocks, and take the filter's latency out of y and e.

    Past `known` samples x is only padding, and at the end zeros flush the delayed output. A copy of the filter
    takes both, so that they spoil neither its weights nor its report.
    """
    config, latency = f.config, f.latency
    size = max(_WORK // max(config.work, 1), _FEWEST_SAMPLES)
    position, pending = 0, np.zeros((0, config.outputs))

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
                d, pending = np.split(np.concatenate([pending, d]), [len(e)])
            if len(e):
                yield Filtered(d, y, e)
    if len(pending):
        f = f.copy()
        yield Filtered(pending, *process(np.zeros((latency, config.x_channels)), np.zeros((latency, config.outputs))))


def _read_ahead(blocks: Iterator[Block], files: ThreadPoolExecutor) -> Iterator[Block]:
    coming = files.submit(next, blocks, None)
    while (block := coming.result()) is not None:
        coming = files.submit(next, blocks, None)
        yield block
