"""What the look-ahead loop, the near taps and the far taps share: their record, and sums over a block of samples.

Inside a block of L samples that starts from w and m, the recursion unrolls exactly (for plain LMS, Benesty and
Duhamel, 1992). Each update is a multiple of some conj(u_k), so it changes a later output by that multiple of
u_j·conj(u_k). For a delay line these products, the *lags*, slide in O(L) a sample. So a block takes three steps:

1. Opening it convolves x with w and m, for all its samples at once.
2. The rule runs sample by sample, on those L outputs alone, and its updates are noted.
3. Closing it folds the updates into w and m, by one correlation.

Vectors run along time, so nothing is summed across lanes, and the number of taps need not be known when compiling.
Blocks are tied to the sample count. A call that ends inside one finds rubbish in the lanes past its end, which it
never uses, and the next call opens that block again. So there is no latency, and chunking changes no bit.
"""

from typing import Any

import numpy as np

from momentap.engine.time.plan import Plan
from momentap.jit.fft64 import BLOCK as FAR_BLOCK
from momentap.jit.vectors import WIDTH, Pointer, ahead, fill, fma, load, pointer
from momentap.state import Record

#: The rows of `updates`: s, β, κ, and whether the weights move. Each has a column for every sample of a far block.
GAIN, MOMENTUM, DECAY, MOVING = range(0, 4 * FAR_BLOCK, FAR_BLOCK)
COLUMN = FAR_BLOCK - 1


def block_length(dtype: np.dtype) -> int:
    """Four vectors keep the multiply-add units busy. A block is no longer than a hop of step control."""
    return min(max(4 * WIDTH // dtype.itemsize, 8), 32)


class Blocks(Record):
    """The sizes and addresses that go with a `Plan` of the look-ahead engine."""

    #: x with a row to an input, and the numbers in a row.
    x: int
    x_row: int
    #: The numbers in each input's row of w and m.
    w_row: int
    #: Whether the rule has m, and whether it has that or κ. Only then are those rows of `updates` filled.
    momentum: int
    general: int
    updates: int
    #: u_j·w and then u_j·m for the samples of the open block.
    outputs: int
    #: The lags u_(k+l)·conj(u_k), with a row for the sample before the block and then one for each sample k of it.
    lags: int
    #: The last row of lags that had all its samples, the index after its own, and the address of the peak of ‖u‖²
    #: since the lags were last summed afresh.
    settled_lags: int
    settled: int
    peak: int
    #: A bit for each row of the open block that was summed afresh.
    refreshed: int
    #: Working memory: the multiples of each u_k that go to w and to m, and a row of weights.
    multiples: int
    #: The last use of `unroll`: its rows of β, κ and moving, its two rows of factors, then K, A, B and `done`.
    unrolled: int
    unpacked: int
    #: The routine of the near taps; then that of the far taps and their `Far` record, if there are any.
    near_routine: int
    far_routine: int
    far: int


def blocks_of(plan: Plan) -> Blocks:
    return pointer(plan.own, Blocks)


def unroll(blocks: Blocks, first: int, length: int, done: int, out: tuple[Pointer, Pointer], dtype: np.dtype) -> Any:
    """Write the factors by which the gains of a block's first `done` updates reach w, and m.

    Return (K, A, B) in w ← K w + A m + … and m ← B m + ….
    """
    (to_w, to_m), updates = out, ahead(pointer(blocks.updates, dtype), first)
    decay, carry, fade = dtype.type(1).real, dtype.type(0).real, dtype.type(1).real
    for k in range(length - 1, -1, -1):
        if k >= done or (blocks.general and not updates[MOVING + k]):
            to_w[k] = to_m[k] = 0
            continue
        to_w[k], to_m[k] = decay + carry, fade
        if blocks.general:
            momentum = updates[MOMENTUM + k].real
            decay, carry, fade = decay * updates[DECAY + k].real, (decay + carry) * momentum, fade * momentum
    return decay, carry, fade


def products(x: Pointer, first: int, stop: int, lag: int, length: int) -> Any:
    """Σ conj(x[i]) x[i + lag + l] over first ≤ i < stop, for l < length."""
    sums = fill(type(x[0])(0), length)
    for i in range(first, stop):
        sums = fma(x[i].conjugate(), load(x, i + lag, length), sums)
    return sums


def slid(x: Pointer, entering: int, leaving: int, lag: int, length: int) -> Any:
    """What `products` gains when its range moves on by one sample."""
    gained = load(x, entering + lag, length) * x[entering].conjugate()
    return fma(-x[leaving].conjugate(), load(x, leaving + lag, length), gained)
