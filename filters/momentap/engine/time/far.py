"""The block-exact part of a long filter: the same recursion, with its heavy sums done by FFT once a block.

The direct loop keeps the newest L = 64 taps, or a few more. The other, far, taps see x delayed by that much, so all
their regressors for a block of L samples are known when it opens, and nothing has to wait for future samples.

1. Opening a block convolves: `outputs` gets u_j·w and u_j·m for each of its samples j.
2. Each update is a multiple of some u_k, so it changes the later `outputs` by that multiple of u_j·u_k. These
   products, the `lags`, slide in O(L) a sample. The direct loop applies them, and notes it in `updates`.
   (For plain LMS this is the idea of Benesty and Duhamel, 1992.)
3. Closing the block folds all its updates into w and m by one correlation.

The far taps are cut into partitions of L, and a group has one in each SIMD lane: partition `lane * groups + group`.
So the spectra of x that a group uses are those that the group before it used a block earlier, and a ring of
`groups + 1` holds all that a turn from one block to the next needs. `jit/fft64.py` has the transforms.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.time.driver import LAGS, SPECTRA, TURN, UNPACK
from momentap.engine.time.plan import DECAY, GAIN, MOMENTUM, MOVING, UPDATE_COLUMNS, Plan
from momentap.jit import fft64
from momentap.jit.compile import routine
from momentap.jit.fft64 import BLOCK, GROUP_BYTES, SIDE
from momentap.jit.vectors import Pointer, ahead, align_stack, fma, load, pointer, push, store
from momentap.state import Record

#: `single` has room for seven signals of 2L numbers: a frame's spectrum, the gains for w and m and their spectra,
#: and the spectrum of the outputs for w and m.
_FRAME, _GAINS, _GAIN_SPECTRA, _SUMS, SINGLES = 0, 1, 3, 5, 7
_INTEGER = np.dtype(np.int64)


class Far(Record):
    """The far taps' count of groups, and the addresses of their arrays."""

    groups: int
    weights: int
    updates: int
    outputs: int
    lags: int
    spectra: int
    rows_in_use: int
    tables: int
    single: int
    work: int


def _far(plan: Plan) -> Far:
    return pointer(plan.own, Far)


@cache
def far_routine(dtype: np.dtype, momentum: bool) -> Any:
    """Compile the routine (plan, index, job, target) that does the driver's jobs for the far taps.

    TURN closes a block and opens the next, and OUTPUTS opens the present one again. UNPACK writes the weights to
    `target`, with every update so far. SPECTRA and LAGS work those out afresh from the buffer.
    """
    lanes, sets = GROUP_BYTES // dtype.itemsize, 1 + momentum

    def turn(address: int, index: int, job: int, target: int) -> int:
        align_stack()
        plan = pointer(address, Plan)
        done = (index - plan.history) & (BLOCK - 1)
        number = (pointer(plan.origin, _INTEGER)[0] + index - plan.history) // BLOCK
        if job == LAGS:
            _sum_lags(plan, index, dtype)
            return 0
        for age in range(lanes * _far(plan).groups - 1 if job == SPECTRA else 0 if job == TURN else -1, -1, -1):
            _enter_frame(plan, index - done - age * BLOCK, number - age, dtype, lanes)
        if job == SPECTRA:
            return 0

        count = BLOCK if job == TURN else done + 1 if job == UNPACK else 0
        decay, carry, fade = _unroll_updates(plan, count, job == UNPACK, momentum, dtype)
        work, tables, size = (
            pointer(_far(plan).work, dtype),
            pointer(_far(plan).tables, dtype),
            _far(plan).groups * BLOCK * lanes,
        )
        for which in range(1 if job == UNPACK else sets):
            gains, sums = _single(plan, _GAIN_SPECTRA + which, dtype), _single(plan, _SUMS + which, dtype)
            fft64.transform(_single(plan, _GAINS + which, dtype), gains, tables)
            for i in range(2 * BLOCK):
                sums[i] = 0
            own, other = (fade, dtype.type(0)) if which else (decay, carry)
            for group in range(_far(plan).groups):
                w = ahead(pointer(_far(plan).weights, dtype), group * BLOCK * lanes)
                old, m = ahead(w, which * size), ahead(w, (sets - 1) * size)
                new = ahead(work, 2 * BLOCK * lanes) if job == UNPACK else old
                in_use = ahead(pointer(_far(plan).rows_in_use, dtype), group * lanes)
                spectra = _spectra(plan, number - group - (job == TURN), dtype, lanes)
                for run in range(SIDE):
                    fft64.correlate(work, spectra, gains, run)
                for column in range(SIDE):
                    fft64.update(momentum, work, old, m, new, own, other, in_use, tables, column)
                if job == UNPACK:
                    _unpack(plan, group, new, pointer(target, dtype), lanes)
                    continue
                spectra = _spectra(plan, number - group, dtype, lanes)
                for run in range(SIDE):
                    fft64.convolve(sums, work, spectra, run)
            if job != UNPACK:
                _open(ahead(pointer(_far(plan).outputs, dtype), which * BLOCK), sums, tables, done)
        return 0

    return routine(turn)


def _single(plan: Plan, which: int, dtype: np.dtype) -> Any:
    return ahead(pointer(_far(plan).single, dtype), which * 2 * BLOCK)


def _spectra(plan: Plan, number: int, dtype: np.dtype, lanes: int) -> Any:
    """The spectra that group 0 convolves with in block `number`."""
    return ahead(pointer(_far(plan).spectra, dtype), number % (_far(plan).groups + 1) * 2 * BLOCK * lanes)


def _enter_frame(plan: Plan, start: int, number: int, dtype: np.dtype, lanes: int) -> None:
    """Give a block its spectra: the newest far partition's, then the last group's moved one lane on."""
    frame = _single(plan, _FRAME, dtype)
    fft64.transform(
        ahead(pointer(plan.frames, dtype), start - plan.near - BLOCK), frame, pointer(_far(plan).tables, dtype)
    )
    new, old = _spectra(plan, number, dtype, lanes), _spectra(plan, number - _far(plan).groups, dtype, lanes)
    for k in range(BLOCK):
        for part in range(2):
            at = (2 * k + part) * lanes
            store(new, at, push(frame[(k // SIDE * 2 + part) * SIDE + k % SIDE], load(old, at, lanes)))


def _unroll_updates(
    plan: Plan, count: int, with_pending: bool, momentum: bool, dtype: np.dtype
) -> tuple[Any, Any, Any]:
    """Work out the multiple of each u_k that the block's first updates add to w, and to m.

    Return (K, A, B) in w ← K w + A m + … and m ← B m + ….
    """
    # The update that sample k applies has the regressor of sample k - 1.
    to_w, to_m = ahead(_single(plan, _GAINS, dtype), BLOCK - 1), ahead(_single(plan, _GAINS + 1, dtype), BLOCK - 1)
    # The inverse FFT does not scale, so these do.
    decay, carry, fade, scale = dtype.type(1), dtype.type(0), dtype.type(1), dtype.type(1 / BLOCK)
    for k in range(BLOCK - 1, -1, -1):
        pending = with_pending and k == count - 1
        update = (
            pointer(plan.pending, dtype) if pending else ahead(pointer(_far(plan).updates, dtype), UPDATE_COLUMNS * k)
        )
        gain = update[GAIN] * scale
        if k >= count or not update[MOVING]:
            to_w[k] = to_m[k] = 0
        elif momentum:
            reach = decay + carry
            to_w[k], to_m[k] = reach * gain, fade * gain
            decay, carry, fade = decay * update[DECAY], reach * update[MOMENTUM], fade * update[MOMENTUM]
        else:
            to_w[k], decay = decay * gain, decay * update[DECAY]
    return decay, carry, fade


def _open(outputs: Pointer, sums: Pointer, tables: Pointer, done: int) -> None:
    """The loop finds the present sample's output first, and zeros past the block's end."""
    fft64.second_half(sums, outputs, tables)
    if done:
        for j in range(BLOCK):
            outputs[j] = outputs[j + done] if j + done < BLOCK else 0


def _unpack(plan: Plan, group: int, weights: Pointer, out: Pointer, lanes: int) -> None:
    for lane in range(lanes):
        first = plan.near + (lane * _far(plan).groups + group) * BLOCK
        for n in range(min(BLOCK, plan.taps - first)):
            out[first + n] = weights[n * lanes + lane]


def _sum_lags(plan: Plan, index: int, dtype: np.dtype) -> None:
    """lags[l] = u_(index + l)·u_(index - 1), over the far taps."""
    x = pointer(plan.frames, dtype)
    lags = load(x, index - plan.taps + 1, BLOCK) * x[index - plan.taps]
    for i in range(index - plan.taps + 1, index - plan.near):
        lags = fma(x[i], load(x, i + 1, BLOCK), lags)
    store(pointer(_far(plan).lags, dtype), 0, lags)
