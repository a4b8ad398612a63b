"""The parts of a recording of any length on which filters are tried, found in constant memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from momentap.config import Config
from momentap.errors import InputError
from momentap.tuning.source import Block, Samples, Source, joined, overlap, regrouped

FRAMES = 1 << 20
"""The length of the loudest stretch, with up to `_FULL_INPUTS` inputs. With more it is shorter, to bound memory."""
_FULL_INPUTS = 4
_SECONDS, _USUAL_SAMPLES = 20, 1 << 16  # A trial takes the longer of these, in which most filters converge,
_MOST_VALUES, _MOST_WORK = 1 << 21, 8e9  # within these samples of all channels and multiply-adds,
_FEWEST_SAMPLES = 64  # but never fewer than this.
_LOUDER = 4  # The rise in x's power, 6 dB, that makes another stretch worth a trial.


class Excerpt(NamedTuple):
    """Samples `start` onwards of a recording of `total` samples."""

    x: Samples
    d: Samples
    start: int
    total: int


def ever_louder(source: Source, config: Config, shift: int = 0) -> Iterator[Block]:
    """The first stretch, and then each one in which x is far louder than in any before it.

    A recording may open with minutes of silence or faint noise, which say nothing about the rest.
    """
    wanted = max(_SECONDS * (source.rate or 0), _USUAL_SAMPLES)
    most = min(_MOST_VALUES / (source.inputs + source.outputs), _MOST_WORK / config.work)
    highest = 0.0
    for stretch in stretches(source, int(max(min(wanted, most), _FEWEST_SAMPLES)), shift):
        if (power := _power(stretch.x)) > _LOUDER * highest:
            highest = power
            yield stretch


def loudest(blocks: Iterable[Block]) -> Excerpt:
    """The stretch in which x is loudest, where a fixed step is nearest to diverging, with the first column of d."""
    window: deque[Block] = deque()
    energies: deque[float] = deque()
    best, best_energy, best_start = list(window), -1.0, 0
    held = total = 0
    for x, d in (block for block in blocks if len(block.d)):
        dtype = np.result_type(x, d, float)
        window.append(Block(x.astype(dtype), d[:, 0].astype(dtype)))
        energies.append(len(x) * _power(window[-1].x))
        held, total = held + len(x), total + len(x)
        while held > FRAMES * min(_FULL_INPUTS / x.shape[1], 1) and len(window) > 1:
            held -= len(window.popleft().d)
            energies.popleft()
        # Among equals the earliest is kept, unless the window is still growing.
        if (energy := sum(energies)) > best_energy or held == total:
            best, best_energy, best_start = list(window), energy, total - held
    if not best:
        raise InputError("the recording holds no samples")
    return Excerpt(*joined(best), best_start, total)


def peak_energy(blocks: Iterable[Samples], taps: int) -> float:
    """Return the largest ‖u‖² that a delay line meets in these blocks of x."""
    history, peak = np.zeros(taps), 0.0
    for x in blocks:
        powers = np.concatenate([history, np.sum(np.abs(x) ** 2, axis=1)])
        sums = np.cumsum(powers)
        history, peak = powers[-taps:], float(np.max(sums[taps:] - sums[:-taps], initial=peak))
    return peak


def _power(x: Samples) -> float:
    with np.errstate(over="ignore", invalid="ignore"):  # Such samples are refused later, with their cause.
        return float(np.var(x, axis=0).sum())


def stretches(source: Source, length: int, shift: int = 0) -> Iterator[Block]:
    """The recording in pieces of `length` samples. A last piece under a quarter of that counts only if it is all."""
    pieces = enumerate(regrouped(overlap(source, shift), length))
    return (piece for index, piece in pieces if not index or 4 * len(piece.d) >= length)
