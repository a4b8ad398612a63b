"""What the tuner reads: a reference x and a desired signal d, in blocks, so that files need not fit in memory."""

import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]
BLOCK = 1 << 18  # Values read at a time, over all channels: 2 MiB, which stays in the cache.


class Block(NamedTuple):
    """Simultaneous samples, with a column for each input and each output."""

    x: Samples
    d: Samples


class Source(ABC):
    """x and d, at one rate and of one length. x has no columns if the filter makes its own reference."""

    inputs: int
    outputs: int
    frames: int | None
    """The length, if it is known."""
    x_frames: int | None = None
    """The length of x before it was cut or padded to that of d, if it is known to differ."""
    rate: float | None
    clock_rate: float | None = None
    """The rate that a time column suggests."""
    is_complex: bool
    is_sound: bool
    is_pipe = False
    """Whether it can be read only once."""

    @property
    def block_size(self) -> int:
        return max(BLOCK // (self.inputs + self.outputs), 1)

    def x_end(self, shift: int) -> int:
        """The sample of d from which x, once shifted, is only padding."""
        return (self.x_frames or self.frames or sys.maxsize) + shift

    @abstractmethod
    def blocks(self, shift: int = 0, at_mean: bool = False) -> Iterator[Block]:
        """The samples from the start, with x moved as `shifted` moves it."""

    @abstractmethod
    def option(self, name: str) -> str:
        """How the user of this source gives a setting, for messages."""


def joined(blocks: Iterable[Block]) -> Block:
    return Block(*map(np.concatenate, zip(*blocks, strict=True)))


def regrouped(blocks: Iterable[Block], length: int) -> Iterator[Block]:
    """The same samples in blocks of `length`, but for the last."""
    held: list[Block] = []
    count = 0
    for x, d in blocks:
        while len(d):
            room = length - count
            held.append(Block(x[:room], d[:room]))
            count, x, d = count + len(d[:room]), x[room:], d[room:]
            if count == length:
                yield joined(held)
                held, count = [], 0
    if held:
        yield joined(held)


def overlap(source: Source, shift: int) -> Iterator[Block]:
    """The samples that x and d have in common once x is delayed by `shift`, without any padding."""
    position, end = 0, source.x_end(shift)
    for x, d in source.blocks(shift):
        part = slice(max(shift - position, 0), max(end - position, 0))
        if len(d[part]):
            yield Block(x[part], d[part])
        if (position := position + len(d)) >= end:
            return


def lined_up(x: Samples, d: Samples, shift: int) -> Block:
    """The samples that x and d have in common once x is delayed by `shift`."""
    count = len(d) - abs(shift)
    return Block(x[max(-shift, 0) :][:count], d[max(shift, 0) :][:count])


def shifted(blocks: Iterator[Samples], shift: int, at_mean: bool) -> Iterator[Samples]:
    """Delay a signal, or take it early if `shift` is negative. The gap gets zeros, or the first block's mean."""
    if (first := next((block for block in blocks if len(block)), None)) is None:
        return
    signal = itertools.chain([first], blocks)
    filling = [np.broadcast_to(first.mean(axis=0) * at_mean, (abs(shift), first.shape[1]))]
    skip, held = max(-shift, 0), first[:0]
    for block in itertools.chain(signal, filling) if skip else itertools.chain(filling, signal):
        if shift > 0:  # Hold back the end, so that the length stays the same.
            block, held = np.split(np.concatenate([held, block]), [-shift])
        yield block[skip:]
        skip = max(skip - len(block), 0)
