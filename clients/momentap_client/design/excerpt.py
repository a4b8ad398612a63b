"""What is kept from a recording of any length: its loudest stretch, and its loudest moment."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from momentap.errors import InputError
from momentap.formulas.arrays import Array

FRAMES = 1 << 20
"""The length of an excerpt with up to four inputs. It is shorter with more."""


@dataclass(frozen=True)
class Excerpt:
    """Samples `start` onwards of a recording of `total` samples."""

    x: Array
    d: Array
    start: int
    total: int


def loudest(blocks: Iterable[tuple[Array, Array]]) -> Excerpt:
    """Return the stretch in which x is loudest, where a fixed step is put to the hardest test.

    Of several columns of d, the first is kept.
    """
    window: deque[tuple[Array, Array, float]] = deque()
    best, best_energy, best_start = list(window), -1.0, 0
    held = total = 0
    for x, d in blocks:
        if not len(x):
            continue
        dtype = np.result_type(x, d, float)
        x = x.astype(dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            window.append((x, d[:, 0].astype(dtype), len(x) * float(np.var(x, axis=0).sum())))
        held, total = held + len(x), total + len(x)
        while held > FRAMES * min(4 / x.shape[1], 1) and len(window) > 1:
            held -= len(window.popleft()[0])
        # Among equals the earliest wins, unless the window is still growing.
        energy = sum(block[2] for block in window)
        if energy > best_energy or held == total:
            best, best_energy, best_start = list(window), energy, total - held
    if not best:
        raise InputError("the recording holds no samples")
    xs, ds, _ = zip(*best, strict=True)
    return Excerpt(np.concatenate(xs), np.concatenate(ds), best_start, total)


def peak_energy(blocks: Iterable[Array], taps: int) -> float:
    """Return the largest ‖u‖² that a delay line meets in these blocks of x."""
    history, peak = np.zeros(taps), 0.0
    for x in blocks:
        powers = np.concatenate([history, np.sum(np.abs(x) ** 2, axis=1)])
        sums = np.cumsum(powers)
        history, peak = powers[-taps:], float(np.max(sums[taps:] - sums[:-taps], initial=peak))
    return peak
