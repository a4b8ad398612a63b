"""Opening and closing a block for the near taps, by plain sums. `blocks.py` has the method.

The lags that are slid here cover all taps, near and far.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.time import far
from momentap.engine.time.blocks import (
    COLUMN,
    DECAY,
    GAIN,
    MOMENTUM,
    Blocks,
    block_length,
    blocks_of,
    products,
    slid,
    unroll,
)
from momentap.engine.time.driver import FALL, WEIGHTS
from momentap.engine.time.plan import Plan
from momentap.jit.compile import routine
from momentap.jit.vectors import (
    Pointer,
    ahead,
    align_stack,
    call,
    conjugate,
    copy_numbers,
    differ,
    fill,
    fma,
    is_complex,
    lane,
    load,
    pointer,
    private,
    store,
)

#: Jobs beside the driver's WEIGHTS. CLOSE is for the block that ends at the index, and may be joined with OPEN.
#: LOAD copies x into its rows, and RESTART sums the lags afresh.
OPEN, CLOSE, LOAD, RESTART = 4, 8, 16, 32
_REAL = np.dtype(np.float64)


@cache
def near_routine(dtype: np.dtype) -> Any:
    """Compile the routine (plan, index, job, target)."""
    length = block_length(dtype)
    quarter, unit = length // 4, dtype.type(1j if dtype.kind == "c" else 1)  # `unit` joins the two sums of a tile.

    def near(address: int, index: int, job: int, target: int) -> int:
        align_stack()
        plan = pointer(address, Plan)
        blocks, done = blocks_of(plan), (index - plan.history) & (length - 1)
        if job == OPEN and index <= plan.start:  # The first block of a call.
            blocks.settled = index - length
            _load(plan, plan.start if plan.start > plan.history else 0, plan.stop, dtype)
        elif job == LOAD:
            _load(plan, 0, index, dtype)
        elif job == RESTART:
            store(pointer(blocks.settled_lags, dtype), 0, _summed(plan, index - done - length - 1, length, dtype))
            pointer(blocks.peak, _REAL)[0] = pointer(blocks.settled_lags, dtype)[0].real

        refreshed, zeros = blocks.refreshed, fill(dtype.type(0), length)
        if job & OPEN:
            _slide(plan, index, length, dtype)
        if job & (CLOSE | WEIGHTS):
            first, count = (index - length, length) if job & CLOSE else (index - done, done)
            column, multiples = (first - plan.history) & COLUMN, pointer(blocks.multiples, dtype)
            to_w, to_m, factors = (
                multiples,
                ahead(multiples, length),
                (dtype.type(1).real, dtype.type(0).real, dtype.type(1).real),
            )
            if count == length and not blocks.general:
                to_w = ahead(pointer(blocks.updates, dtype), GAIN + column)
            elif count:
                factors = _multiples(blocks, column, count, length, dtype)
            for row in range(plan.inputs):
                x = ahead(pointer(blocks.x, dtype), row * blocks.x_row + first + 1 - blocks.w_row)
                w, m = (
                    ahead(pointer(plan.w, dtype), row * blocks.w_row),
                    ahead(pointer(plan.m, dtype), row * blocks.w_row),
                )
                new = w if job & CLOSE or not count else pointer(blocks.unpacked, dtype)
                for which in range((1 + blocks.momentum if job & CLOSE else 1) if count else 0):
                    gains, old, out = (to_m, m, m) if which else (to_w, w, new)
                    for i in range(0, blocks.w_row, length):
                        kept = load(old, i, length)
                        if blocks.general:
                            kept = (
                                kept * factors[2] if which else fma(factors[1], load(m, i, length), kept * factors[0])
                            )
                        change, other = _tile(gains, ahead(x, i), conjugate(kept), zeros, length, quarter)
                        store(out, i, conjugate(fma(unit.conjugate(), other, change)))
                    for i in range(blocks.w_row - plan.near):
                        out[i] = 0
                for tap in range(0 if job & CLOSE else plan.near):
                    pointer(target, dtype)[row * plan.taps + tap] = new[blocks.w_row - 1 - tap]
            if blocks.far and job & CLOSE:
                far.correct(plan, first, refreshed, (to_w, to_m), factors, length, dtype)
            if blocks.far and (job == WEIGHTS or column + length > COLUMN):
                call(blocks.far_routine, address, index, far.TURN if job & CLOSE else far.UNPACK, target)
        if job & OPEN:
            for which in range(1 + blocks.momentum):
                even, odd = _convolved(plan, index, pointer(plan.m if which else plan.w, dtype), length, quarter, dtype)
                sums = fma(unit, odd, even)
                if blocks.far:
                    sums = sums + load(far.outputs(plan, which, dtype), (index - plan.history) & COLUMN, length)
                store(pointer(blocks.outputs, dtype), which * length, sums)
        return 0

    return routine(near)


def _load(plan: Plan, start: int, stop: int, dtype: np.dtype) -> None:
    """A single input is read where it lies."""
    blocks, frames = blocks_of(plan), ahead(pointer(plan.frames, dtype), start * plan.inputs)
    for row in range(plan.inputs if plan.inputs > 1 else 0):
        own = ahead(pointer(blocks.x, dtype), row * blocks.x_row + start)
        copy_numbers(ahead(frames, row), plan.inputs, own, 1, stop - start)


def _summed(plan: Plan, t: int, length: int, dtype: np.dtype) -> Any:
    """The row of lags for index t."""
    blocks, sums = blocks_of(plan), fill(dtype.type(0), length)
    for row in range(plan.inputs):
        sums = sums + products(ahead(pointer(blocks.x, dtype), row * blocks.x_row), t + 1 - plan.taps, t + 1, 0, length)
    return sums


def _slide(plan: Plan, first: int, length: int, dtype: np.dtype) -> None:
    """Fill in the lags of the block that starts at `first`. A row reaches a block's length into the future."""
    blocks = blocks_of(plan)
    x, table, settled = pointer(blocks.x, dtype), pointer(blocks.lags, dtype), pointer(blocks.settled_lags, dtype)
    lags, peak = load(settled, 0, length), pointer(blocks.peak, _REAL)[0]
    for block in range(blocks.settled, first + length, length):
        store(table, 0, lags)
        # Nearly always there is one input and no row to sum afresh, and the first loop is all that it takes.
        least = most = lane(lags, 0).real
        for k in range(length):
            lags = lags + slid(x, block + k, block + k - plan.taps, 0, length)
            store(table, (k + 1) * length, lags)
            energy = lane(lags, 0).real
            least, most = least if least < energy else energy, most if most > energy else energy
        if plan.inputs == 1 and block != plan.history and least >= FALL * max(peak, most):
            blocks.refreshed, peak = 0, max(peak, most)
        else:
            peak = _slide_with_care(plan, block, np.inf if block == plan.history else peak, length, dtype)
            lags = load(table, length * length, length)
        if block + 2 * length <= plan.stop:
            store(settled, 0, lags)
            blocks.settled, pointer(blocks.peak, _REAL)[0] = block + length, peak


def _slide_with_care(plan: Plan, first: int, peak: float, length: int, dtype: np.dtype) -> float:
    """Slide the lags of every input, and sum them afresh where ‖u‖² has fallen far below its peak. Return the peak."""
    blocks = private(blocks_of(plan))
    x, table, refreshed = pointer(blocks.x, dtype), pointer(blocks.lags, dtype), 0
    lags = load(table, 0, length)
    for k in range(length):
        for row in range(plan.inputs):
            lags = lags + slid(ahead(x, row * blocks.x_row), first + k, first + k - plan.taps, 0, length)
        if lane(lags, 0).real < FALL * peak and first + k < plan.stop:
            lags, refreshed, peak = _summed(plan, first + k, length, dtype), refreshed | 1 << k, 0.0
        peak = max(peak, lane(lags, 0).real)
        store(table, (k + 1) * length, lags)
    blocks_of(plan).refreshed = refreshed
    return peak


def _multiples(blocks: Blocks, column: int, count: int, length: int, dtype: np.dtype) -> Any:
    """Write the multiple of each conj(u_k) that goes to w, and to m. Return what `unroll` does.

    Most rules keep β and κ from block to block, and then so do the factors.
    """
    updates, unrolled = ahead(pointer(blocks.updates, dtype), column), pointer(blocks.unrolled, dtype)
    factors, totals = ahead(unrolled, 3 * length), ahead(unrolled, 5 * length)
    changed = totals[3] != count
    for row in range(3):
        now = load(updates, MOMENTUM + row * (DECAY - MOMENTUM), length)
        changed |= differ(now, load(unrolled, row * length, length))
        store(unrolled, row * length, now)
    if changed:
        totals[0], totals[1], totals[2] = unroll(
            blocks, column, length, count, (factors, ahead(factors, length)), dtype
        )
        totals[3] = count
    for at in (0, length):
        store(pointer(blocks.multiples, dtype), at, load(factors, at, length) * load(updates, GAIN, length))
    return totals[0].real, totals[1].real, totals[2].real


def _tile(numbers: Pointer, x: Pointer, even: Any, odd: Any, length: int, quarter: int) -> Any:
    """Add Σ numbers[i] x[i + l] over i < length, to two sums. Terms a quarter apart share most of their loads."""
    for i in range(quarter):
        even, odd = _two_terms(numbers, x, i, i + quarter, even, odd, length)
        even, odd = _two_terms(numbers, x, i + 2 * quarter, i + 3 * quarter, even, odd, length)
    return even, odd


def _two_terms(numbers: Pointer, x: Pointer, i: int, j: int, even: Any, odd: Any, length: int) -> Any:
    """Real numbers go to the sums in turn. Complex ones give one their real parts, and the other their imaginary."""
    a, b, at_i, at_j = numbers[i], numbers[j], load(x, i, length), load(x, j, length)
    if is_complex(a):
        return fma(b.real, at_j, fma(a.real, at_i, even)), fma(b.imag, at_j, fma(a.imag, at_i, odd))
    return fma(a, at_i, even), fma(b, at_j, odd)


def _convolved(plan: Plan, first: int, weights: Pointer, length: int, quarter: int, dtype: np.dtype) -> Any:
    """The two sums of u_j·weights over the near taps, for the block that starts at `first`."""
    blocks = blocks_of(plan)
    even = odd = fill(dtype.type(0), length)
    padding = blocks.w_row - plan.near
    for row in range(plan.inputs):
        x = ahead(pointer(blocks.x, dtype), row * blocks.x_row + first + 1 - blocks.w_row)
        w, whole = ahead(weights, row * blocks.w_row), length if 2 * padding > length else 0
        for i in range(padding & -2, whole, 2):
            even, odd = _two_terms(w, x, i, i + 1, even, odd, length)
        for i in range(whole, blocks.w_row, length):
            even, odd = _tile(ahead(w, i), ahead(x, i), even, odd, length, quarter)
    return even, odd
