"""The far taps of a long filter: the method of `blocks.py`, with longer blocks and their sums done by FFT.

The near taps are the newest 64, or a few more. The far ones see x delayed by that much, so all their regressors for
a block of 64 samples are known when it opens. Whenever a near block closes inside it, its updates correct the far
taps' later outputs, by lags of their own.

The far taps are cut into partitions of 64, and a group has one in each SIMD lane: partition `lane * groups + group`.
So the spectra of x that a group uses are those that the group before it used a block earlier, and a ring of
`groups + 1` holds all that a turn from one block to the next needs. `jit/fft64.py` has the transforms.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.time.blocks import COLUMN, GAIN, blocks_of, products, slid, unroll
from momentap.engine.time.plan import Plan
from momentap.jit import fft64
from momentap.jit.compile import routine
from momentap.jit.fft64 import BLOCK, GROUP_BYTES, SIDE
from momentap.jit.vectors import Pointer, ahead, align_stack, fill, fma, load, pointer, push, store
from momentap.state import Record

#: TURN closes a block and opens the next, and OUTPUTS opens the present one again. UNPACK writes the weights, with
#: every update so far. SPECTRA and LAGS work those out afresh from x, the latter at the index given as the target.
TURN, OUTPUTS, UNPACK, SPECTRA, LAGS = range(5)
#: `single` has room for seven signals of two blocks: a frame's spectrum, the gains for w and m and their spectra,
#: and the spectrum of the outputs for w and m.
_FRAME, _GAINS, _GAIN_SPECTRA, _SUMS, SINGLES = 0, 1, 3, 5, 7
_INTEGER = np.dtype(np.int64)


class Far(Record):
    """The far taps' count of groups, and the addresses of their arrays."""

    groups: int
    weights: int
    #: u_j·w and then u_j·m over the far taps, for the samples of the block.
    outputs: int
    #: The lags over the far taps at the end of the last near block, and working memory for a row at each sample.
    lags: int
    rows: int
    spectra: int
    rows_in_use: int
    tables: int
    single: int
    work: int


def outputs(plan: Plan, which: int, dtype: np.dtype) -> Pointer:
    return ahead(pointer(pointer(blocks_of(plan).far, Far).outputs, dtype), which * BLOCK)  # type: ignore[no-any-return]


def correct(plan: Plan, first: int, refreshed: int, multiples: Any, factors: Any, length: int, dtype: np.dtype) -> None:
    """Slide the lags over the near block that starts at `first`, and apply what `unroll` gave to the later outputs."""
    blocks, x, near, taps = blocks_of(plan), pointer(plan.frames, dtype), plan.near, plan.taps
    far, column = pointer(blocks.far, Far), (first - plan.history) & COLUMN
    rows, carried = pointer(far.rows, dtype), pointer(far.lags, dtype)
    for lag in range(0, BLOCK, length):
        lags = load(carried, lag, length)
        for k in range(length):
            t = first + k
            lags = lags + slid(x, t - near, t - taps, lag, length)
            if refreshed >> k & 1:
                lags = products(x, t + 1 - taps, t + 1 - near, lag, length)
            store(rows, k * BLOCK + lag, lags)
        store(carried, lag, lags)
    ys, vs = outputs(plan, 0, dtype), outputs(plan, 1, dtype)
    for later in range(column + length, BLOCK, length):
        for which in range(1 + blocks.momentum):
            old, gains = load(vs, later, length), multiples[which]
            even = old * factors[2] if which else fma(factors[1], old, load(ys, later, length) * factors[0])
            odd, row = fill(dtype.type(0), length), ahead(rows, later - column)
            for k in range(0, length, 2):
                even = fma(gains[k], load(row, k * (BLOCK - 1), length), even)
                odd = fma(gains[k + 1], load(row, (k + 1) * (BLOCK - 1), length), odd)
            store(vs if which else ys, later, even + odd)


@cache
def far_routine(dtype: np.dtype, momentum: bool) -> Any:
    """Compile the routine (plan, index, job, target)."""
    lanes, sets = GROUP_BYTES // dtype.itemsize, 1 + momentum

    def turn(address: int, index: int, job: int, target: int) -> int:
        align_stack()
        plan = pointer(address, Plan)
        far, done = pointer(blocks_of(plan).far, Far), (index - plan.history) & COLUMN
        x, work, tables = pointer(plan.frames, dtype), pointer(far.work, dtype), pointer(far.tables, dtype)
        number = (pointer(plan.origin, _INTEGER)[0] + index - plan.history) // BLOCK
        if job == LAGS:
            store(pointer(far.lags, dtype), 0, products(x, target - plan.taps, target - plan.near, 0, BLOCK))
            return 0
        for age in range(lanes * far.groups - 1 if job == SPECTRA else 0 if job == TURN else -1, -1, -1):
            _enter_frame(far, ahead(x, index - done - (age + 1) * BLOCK - plan.near), number - age, dtype, lanes)
        if job == SPECTRA:
            return 0
        if job == UNPACK and not done:
            for group in range(far.groups):
                _unpack(
                    plan,
                    group,
                    ahead(pointer(far.weights, dtype), group * BLOCK * lanes),
                    pointer(target, dtype),
                    lanes,
                )
            return 0

        multiples = ahead(_single(far, _GAINS, dtype), BLOCK), ahead(_single(far, _GAINS + 1, dtype), BLOCK)
        count, size = BLOCK if job == TURN else done if job == UNPACK else 0, far.groups * BLOCK * lanes
        decay, carry, fade = unroll(blocks_of(plan), 0, BLOCK, count, multiples, dtype)
        noted = load(pointer(blocks_of(plan).updates, dtype), GAIN, BLOCK) * dtype.type(1 / BLOCK)  # No FFT scales.
        for which in range(1 if job == UNPACK else sets):
            gains, sums = _single(far, _GAIN_SPECTRA + which, dtype), _single(far, _SUMS + which, dtype)
            store(multiples[which], 0, load(multiples[which], 0, BLOCK) * noted)
            fft64.transform(_single(far, _GAINS + which, dtype), gains, tables)
            for i in range(2 * BLOCK):
                sums[i] = 0
            own, other = (fade, dtype.type(0)) if which else (decay, carry)
            for group in range(far.groups):
                w = ahead(pointer(far.weights, dtype), group * BLOCK * lanes)
                old, m = ahead(w, which * size), ahead(w, (sets - 1) * size)
                new = ahead(work, 2 * BLOCK * lanes) if job == UNPACK else old
                in_use = ahead(pointer(far.rows_in_use, dtype), group * lanes)
                spectra = _spectra(far, number - group - (job == TURN), dtype, lanes)
                for run in range(SIDE):
                    fft64.correlate(work, spectra, gains, run)
                for column in range(SIDE):
                    fft64.update(momentum, work, old, m, new, own, other, in_use, tables, column)
                if job == UNPACK:
                    _unpack(plan, group, new, pointer(target, dtype), lanes)
                    continue
                spectra = _spectra(far, number - group, dtype, lanes)
                for run in range(SIDE):
                    fft64.convolve(sums, work, spectra, run)
            if job != UNPACK:
                fft64.second_half(sums, outputs(plan, which, dtype), tables)
        return 0

    return routine(turn)


def _single(far: Far, which: int, dtype: np.dtype) -> Any:
    return ahead(pointer(far.single, dtype), which * 2 * BLOCK)


def _spectra(far: Far, number: int, dtype: np.dtype, lanes: int) -> Any:
    """The spectra that group 0 convolves with in block `number`."""
    return ahead(pointer(far.spectra, dtype), number % (far.groups + 1) * 2 * BLOCK * lanes)


def _enter_frame(far: Far, samples: Pointer, number: int, dtype: np.dtype, lanes: int) -> None:
    """Give a block its spectra: the newest far partition's, then the last group's moved one lane on."""
    frame = _single(far, _FRAME, dtype)
    fft64.transform(samples, frame, pointer(far.tables, dtype))
    new, old = _spectra(far, number, dtype, lanes), _spectra(far, number - far.groups, dtype, lanes)
    for k in range(BLOCK):
        for part in range(2):
            at = (2 * k + part) * lanes
            store(new, at, push(frame[(k // SIDE * 2 + part) * SIDE + k % SIDE], load(old, at, lanes)))


def _unpack(plan: Plan, group: int, weights: Pointer, out: Pointer, lanes: int) -> None:
    for lane in range(lanes):
        first = plan.near + (lane * pointer(blocks_of(plan).far, Far).groups + group) * BLOCK
        for n in range(min(BLOCK, plan.taps - first)):
            out[first + n] = weights[n * lanes + lane]
