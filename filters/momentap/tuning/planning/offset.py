"""Finding how far apart two recordings start, when that is beyond the reach of alignment."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from momentap.stages.alignment.delay import locate, longest_delay, mix
from momentap.tuning.source import Block, Samples, Source, regrouped

_LOWEST_RATE = 4000  # Hz. Sound is averaged down to about this, which keeps the strongest part of speech.
_PIECE, _PIECES = 1 << 13, 128  # The search covers 2²⁰ averaged samples of each signal: over four minutes of sound.
_MOST_AVERAGED = 48  # Samples, which bounds what is read of a radio recording.
_MOST_READS = 8  # Of a reference that is longer than d, each giving as many samples as d has.
_TAPS = 256  # Only the peak is used, so the response's extent does not matter.
_MARGIN = 8  # x is left late by this part of the longest delay, which covers the averaging and clock drift.


def distant_shift(source: Source) -> int | None:
    """A shift after which x is a little late, so that the usual search finds the exact one; or None."""
    factor = int(np.clip((source.rate or 0) // _LOWEST_RATE, 1, _MOST_AVERAGED))
    x, d = map(np.concatenate, zip(*islice(_averaged(source.blocks(), factor), _PIECES), strict=True))
    for _ in range(_MOST_READS):
        if not 0 < len(x) < min((source.x_frames or 0) // factor, _PIECE * _PIECES):
            break
        more = islice(_averaged(source.blocks(-len(x) * factor), factor), _PIECES - len(x) // _PIECE)
        x = np.concatenate([x, *(piece for piece, _ in more)])
    found, longest = locate(x, d, 0, range(1 - len(x), len(d)), _TAPS), longest_delay(source.rate)
    if found is None or 2 * abs(found.peak * factor) < longest:
        return None
    return found.peak * factor + longest // _MARGIN


def _averaged(blocks: Iterable[Block], factor: int) -> Iterator[tuple[Samples, Samples]]:
    for block in regrouped(blocks, _PIECE * factor):
        x, d = (mix(each)[: len(each) // factor * factor].reshape(-1, factor).mean(axis=1) for each in block)
        yield x, d
