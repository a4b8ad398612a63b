"""Trying a filter on a stretch of the recording.

e is taken before each update, so its power is an honest score: a longer filter wins only if it predicts better.
"""

from collections.abc import Iterator

import numpy as np

import momentap as mt
from momentap.config import Config
from momentap_client.files.filtering import filtered
from momentap_client.files.pair import Pair
from momentap_client.files.recording import Samples

_SECONDS, _LEAST_SAMPLES = 20, 1 << 16
_MOST_VALUES, _MOST_WORK = 1 << 21, 8e9  # Of all channels, and in multiply-adds.


def excerpts(pair: Pair, config: Config) -> Iterator[tuple[Samples, Samples]]:
    """The first stretch of (x, d), and then each one in which x is far louder than in any before it.

    A recording may open with minutes of silence or faint noise, which say nothing about the rest.
    """
    wanted = max(_SECONDS * (pair.rate or 0), _LEAST_SAMPLES)
    length = int(max(min(wanted, _MOST_VALUES / (pair.inputs + pair.outputs), _MOST_WORK / config.work), 64))
    loudest = 0.0
    for x, d in _stretches(pair, length):
        with np.errstate(over="ignore"):  # The filter will refuse such samples in its own words.
            power = float(np.var(x, axis=0).sum())
        if power > 4 * loudest:
            loudest = power
            yield x, d


def reduction_db(f: "mt.Filter", x: Samples, d: Samples, shift: int, adapt: bool = True) -> float:
    """The variance of d over the power of e in the second half, with x delayed by `shift`."""
    count = len(d) - abs(shift)
    if count < 4:
        return -np.inf
    x, d = x[max(-shift, 0) :][:count], d[max(shift, 0) :][:count]
    e = np.concatenate([e for *_, e in filtered(f, iter([(x, d)]), adapt)])
    desired, error = np.var(d[count // 2 :], axis=0, dtype=complex).real.mean(), np.mean(np.abs(e[count // 2 :]) ** 2)
    return float(10 * np.log10(desired / max(error, 1e-20 * desired))) if desired > 0 else 0.0


def _stretches(pair: Pair, length: int) -> Iterator[tuple[Samples, Samples]]:
    """The recording in pieces of `length` samples. A last, short piece is left out unless it is the only one."""
    held: list[tuple[Samples, Samples]] = []
    count, first = 0, True
    for x, d in pair.blocks():
        while len(d):
            room = length - count
            held.append((x[:room], d[:room]))
            count, x, d = count + len(d[:room]), x[room:], d[room:]
            if count == length:
                yield _joined(held)
                held, count, first = [], 0, False
    if held and (first or 4 * count >= length):
        yield _joined(held)


def _joined(blocks: list[tuple[Samples, Samples]]) -> tuple[Samples, Samples]:
    x, d = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return x, d
