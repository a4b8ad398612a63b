"""Running a pair of recordings through a filter, in constant memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

import momentap as mt
from momentap.config import Config
from momentap.monitor import Report
from momentap_client.files.pair import Pair
from momentap_client.files.recording import Samples

Sink = Callable[[Samples, Samples, Samples, Samples], object]
"""Takes x, d, y and e of the same samples."""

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
    def reset(self) -> None: ...
    def snapshot(self) -> bytes: ...


def filter_pair(f: AnyFilter, pair: Pair, sink: Sink, advance: int = 0, adapt: bool = True) -> None:
    """Give `sink` every sample, with the filter's latency taken out.

    Files are read and written on a second thread, beside the filter. A pipe is answered as it arrives.
    """
    blocks = pair.blocks(advance)
    if pair.is_pipe:
        for block in filtered(f, blocks, adapt):
            sink(*block)
        return
    with ThreadPoolExecutor(1, "files") as files:
        written: Future[object] = files.submit(object)
        for block in filtered(f, _read_ahead(blocks, files), adapt):
            written.result()
            written = files.submit(sink, *block)
        written.result()


def filtered(
    f: AnyFilter, blocks: Iterator[tuple[Samples, Samples]], adapt: bool = True
) -> Iterator[tuple[Samples, Samples, Samples, Samples]]:
    """Yield (x, d, y, e), in time with each other."""
    config, latency = f.config, f.latency
    size = max(_WORK // max(config.work, 1), 16)
    skip = latency
    owed_x, owed_d = np.zeros((0, config.x_channels)), np.zeros((0, config.outputs))

    def process(through: AnyFilter, x: Samples, d: Samples) -> tuple[Samples, Samples]:
        y, e = through.process(x, d, adapt=adapt) if config.x_channels else through.process(d, adapt=adapt)
        return y.reshape(d.shape)[skip:], e.reshape(d.shape)[skip:]

    for xs, ds in blocks:
        for start in range(0, len(ds), size):
            x, d = xs[start : start + size], ds[start : start + size]
            y, e = process(f, x, d)
            if latency:
                skip = max(skip - len(d), 0)
                x, owed_x = np.split(np.concatenate([owed_x, x]), [len(e)])
                d, owed_d = np.split(np.concatenate([owed_d, d]), [len(e)])
            if len(e):
                yield x, d, y, e
    if len(owed_d):
        # Silence pushes out the last samples. A copy takes it, so that the filter itself can go on later.
        silence = np.zeros((latency, config.x_channels)), np.zeros((latency, config.outputs))
        yield owed_x, owed_d, *process(mt.Filter.restore(f.snapshot()), *silence)


def _read_ahead(
    blocks: Iterator[tuple[Samples, Samples]], files: ThreadPoolExecutor
) -> Iterator[tuple[Samples, Samples]]:
    def read() -> tuple[Samples, Samples] | None:
        return next(blocks, None)

    coming = files.submit(read)
    while (block := coming.result()) is not None:
        coming = files.submit(read)
        yield block
