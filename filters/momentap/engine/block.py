"""The block-exact part of a long filter: the same recursion, with its heavy sums done by FFT once a block.

The direct loop keeps the newest L taps, where L is the block length. The other, far, taps see x delayed by L, so
all their regressors for a block are known when it opens, and nothing has to wait for future samples.
With w0 and m0 their weights and momentum at that moment:

1. Opening the block convolves: `outputs` gets u_j·w0 and u_j·m0 for each of its samples j.
2. Each sample's update is a multiple of u_k, so it changes the later `outputs` by that multiple of u_j·u_k.
   These products, the `gram` table, slide in O(L) a sample. `scatter` applies them. (For plain LMS this is
   the idea of Benesty and Duhamel, 1992.)
3. Closing the block folds all its updates into w0 and m0 by one correlation.

The far taps are cut into 16 segments of `groups` partitions of L taps. Eight segments fill the real parts of the
FFT's lanes and eight the imaginary parts: with weights a + ib and input p - iq, the real part of the product is
ap + bq. So a group holds the same partition of every segment, and costs one FFT each way a block.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine import fft
from momentap.engine.compile import routine
from momentap.engine.driver import FOLD, REBUILD, REFRESH, TURN, UNPACK
from momentap.engine.fft import LANES, ROW
from momentap.engine.plan import BETA, GAIN, KEEP, MOVING, PLAN
from momentap.engine.vectors import WIDTH, ahead, fma, load, pointer, push, store, total

#: Lags that one pass of `_correlate` keeps in registers. No block is shorter.
SPAN = 32
_INTEGER, _REAL = np.dtype(np.int64), np.dtype(np.float64)


def scatter(
    plan: Any, j: int, gain: Any, beta: Any, keep: Any, momentum: bool, leaky: bool, dtype: Any, lanes: int
) -> None:
    """Carry the update of sample j into the outputs of the block's later samples. Earlier ones get rubbish."""
    block, outputs = plan.block, pointer(plan.outputs, dtype)
    products = ahead(pointer(plan.gram, dtype), j * block - j - 1)
    for i in range((j + 1) & -lanes, block, lanes):
        product, output = load(products, i, lanes), load(outputs, i, lanes)
        if leaky:
            output = output * keep
        if momentum:
            velocity = fma(gain, product, load(outputs, block + i, lanes) * beta)
            store(outputs, block + i, velocity)
            store(outputs, i, output + velocity)
        else:
            store(outputs, i, fma(gain, product, output))


@cache
def block_routine(dtype: np.dtype, momentum: bool) -> Any:
    """Compile the routine (plan, index, job, target) that does the driver's jobs for the far taps."""
    lanes, sets = WIDTH // dtype.itemsize, 2 if momentum else 1

    def turn(address: int, index: int, job: int, target: int) -> int:
        plan = pointer(address, PLAN)
        block, done = plan.block, (index - plan.lead) & (plan.block - 1)
        start, gains = index - done, pointer(plan.gains, dtype)
        if job == UNPACK:
            _unpack(plan, pointer(target, dtype), dtype)
            return 0
        number = (pointer(plan.origin, _INTEGER)[0] + start - plan.lead) // block
        if job == TURN or job == REFRESH:
            # Rounding errors build up in the sliding products, so now and then they are summed afresh.
            _carry_lags(plan, start, job == REFRESH or number % (256 * plan.groups) == 0, dtype)

        # A turn folds the last block's updates into the weights, and enters one new frame of x in the spectra.
        # Rebuilding enters all the frames that they hold.
        folded = block if job == TURN else done if job == FOLD else 0
        frames = 1 if job == TURN else 0 if job == FOLD else LANES * plan.groups
        for column in range(plan.inputs):
            for age in range(max(frames, 1) - 1, -1, -1):
                decay, push_on, fade = _load_frames(plan, column, start - age * block, folded, sets, dtype)
                if folded:
                    _fold(plan, column, number - frames, decay, push_on, fade, sets, dtype)
                if frames:
                    _enter_spectrum(plan, column, number - age, dtype)
        if job != FOLD:
            _convolve(plan, number, sets, dtype)
            _fill_gram(plan, start, dtype, lanes)
        if job == REBUILD:
            for j in range(done):
                if gains[4 * j + MOVING]:
                    gain, beta, keep = gains[4 * j + GAIN], gains[4 * j + BETA], gains[4 * j + KEEP]
                    scatter(plan, j, gain, beta, keep, momentum, True, dtype, lanes)
        return 0

    return routine(turn)


def _workspace(plan: Any, which: int, dtype: Any) -> Any:
    """Three FFT buffers, and after them room for samples."""
    return ahead(pointer(plan.work, dtype), which * (2 * plan.block + 1) * ROW)


def _spectrum(plan: Any, column: int, number: int, dtype: Any) -> Any:
    """The spectra of the frames that group 0 saw in block `number`. Group g sees them g blocks later."""
    return ahead(pointer(plan.spectra, dtype), (column * plan.groups + number % plan.groups) * 2 * plan.block * ROW)


def _far(plan: Any, which: int, column: int, group: int, dtype: Any) -> Any:
    """One group of the weights (0) or the momentum (1)."""
    return ahead(pointer(plan.far, dtype), ((which * plan.inputs + column) * plan.groups + group) * plan.block * ROW)


def _load_frames(plan: Any, column: int, start: int, folded: int, sets: int, dtype: Any) -> tuple[Any, Any, Any]:
    """Transform the newest frame of x in the last lane, and what each u_k adds to w and to m in lanes 0 and 1.

    Return (K, A, B) in w = K w0 + A m0 + … and m = B m0 + ….
    """
    block, inputs, rows, gains = (
        plan.block,
        plan.inputs,
        _workspace(plan, 0, dtype),
        pointer(plan.gains, dtype),
    )
    newest = ahead(pointer(plan.frames, dtype), (start - 2 * block) * inputs + column)
    paired = ahead(newest, -LANES * plan.groups * block * inputs)
    for i in range(2 * block * ROW):
        rows[i] = 0
    for i in range(2 * block):
        rows[i * ROW + LANES - 1], rows[i * ROW + ROW - 1] = newest[i * inputs], -paired[i * inputs]
    decay, push_on, fade = dtype.type(1), dtype.type(0), dtype.type(1)
    for k in range(folded - 1, -1, -1):
        if gains[4 * k + MOVING]:
            gain, beta, reach = gains[4 * k + GAIN], gains[4 * k + BETA], decay + push_on
            rows[(block + k) * ROW], rows[(block + k) * ROW + 1] = reach * gain, fade * gain
            decay *= gains[4 * k + KEEP]
            if sets == 2:
                push_on, fade = reach * beta, fade * beta
    fft.forward(rows, 2 * block, pointer(plan.table, dtype))
    return decay, push_on, fade


def _enter_spectrum(plan: Any, column: int, number: int, dtype: Any) -> None:
    """The oldest spectra move one segment on, and the new frame's goes in front."""
    rows, spectrum = _workspace(plan, 0, dtype), _spectrum(plan, column, number, dtype)
    for i in range(0, 2 * plan.block * ROW, LANES):
        store(spectrum, i, push(load(rows, i, LANES), load(spectrum, i, LANES)))


def _fold(plan: Any, column: int, number: int, decay: Any, push_on: Any, fade: Any, sets: int, dtype: Any) -> None:
    block, gains, rows = plan.block, _workspace(plan, 0, dtype), _workspace(plan, 1, dtype)
    for group in range(plan.groups):
        spectrum = _spectrum(plan, column, number - group, dtype)
        # `keep` is zero for the padding past the last tap, and elsewhere undoes the FFT's factor.
        keep, m = (
            ahead(pointer(plan.keep, dtype), group * block * ROW),
            _far(plan, sets - 1, column, group, dtype),
        )
        for which in range(sets):
            for i in range(0, 2 * block * ROW, ROW):
                real, imag = load(spectrum, i, LANES), load(spectrum, i + LANES, LANES)
                a, b = gains[i + which], gains[i + LANES + which]
                store(rows, i, fma(a, real, imag * b))
                store(rows, i + LANES, fma(b, real, imag * -a))
            fft.inverse(rows, 2 * block, pointer(plan.table, dtype))
            far, own = _far(plan, which, column, group, dtype), fade if which else decay
            for i in range(0, block * ROW, ROW):
                old = load(far, i, ROW) * own
                if which < sets - 1:
                    old = fma(push_on, load(m, i, ROW), old)
                store(far, i, fma(load(rows, i, ROW), load(keep, i, ROW), old))


def _convolve(plan: Any, number: int, sets: int, dtype: Any) -> None:
    block, table, outputs = plan.block, pointer(plan.table, dtype), pointer(plan.outputs, dtype)
    rows, sums, scale = _workspace(plan, 1, dtype), _workspace(plan, 0, dtype), dtype.type(0.5 / block)
    for which in range(sets):
        for i in range(2 * block * ROW):
            sums[i] = 0
        for column in range(plan.inputs):
            for group in range(plan.groups):
                far, spectrum = (
                    _far(plan, which, column, group, dtype),
                    _spectrum(plan, column, number - group, dtype),
                )
                for i in range(0, block * ROW, ROW):
                    weights = load(far, i, ROW)
                    store(rows, i, weights)
                    store(rows, block * ROW + i, weights - weights)
                fft.forward(rows, 2 * block, table)
                for i in range(0, 2 * block * ROW, ROW):
                    a, b = load(rows, i, LANES), load(rows, i + LANES, LANES)
                    real, imag = load(spectrum, i, LANES), load(spectrum, i + LANES, LANES)
                    store(sums, i, fma(a, real, load(sums, i, LANES)) - b * imag)
                    store(sums, i + LANES, fma(a, imag, fma(b, real, load(sums, i + LANES, LANES))))
        fft.inverse(sums, 2 * block, table)
        for j in range(block):
            outputs[which * block + j] = total(load(sums, (block + j) * ROW, LANES)) * scale


def _samples(plan: Any, column: int, start: int, slot: int, dtype: Any) -> Any:
    """Two blocks of one input, in a row."""
    x = ahead(pointer(plan.frames, dtype), start * plan.inputs + column)
    if plan.inputs == 1:
        return x
    copy = ahead(_workspace(plan, 2, dtype), slot * 3 * plan.block)
    for i in range(2 * plan.block + 1):
        copy[i] = x[i * plan.inputs]
    return copy


def _correlate(lags: Any, block: int, x: Any, count: int, sign: Any) -> None:
    """lags[l] += sign · Σ_k x[k]·x[k + 1 + l], over k < count."""
    for first in range(0, block, SPAN):
        even = load(lags, first, SPAN) * sign
        odd = load(x, count + first, SPAN) * (x[count - 1] * (count & 1))
        for k in range(0, count - 1, 2):
            even = fma(x[k], load(x, k + first + 1, SPAN), even)
            odd = fma(x[k + 1], load(x, k + first + 2, SPAN), odd)
        store(lags, first, (even + odd) * sign)


def _sum_lags(plan: Any, lags: Any, newest: int, dtype: Any) -> float:
    """Sum the far regressor's products with its L successors afresh, at tape index `newest`. Return its energy."""
    block, energy = plan.block, 0.0
    for i in range(block):
        lags[i] = 0
    for column in range(plan.inputs):
        for start in range(newest + 1 - plan.taps, newest + 1 - block, block):
            x, count = (
                _samples(plan, column, start, 2 * plan.inputs, dtype),
                min(block, newest + 1 - block - start),
            )
            _correlate(lags, block, x, count, dtype.type(1))
            for k in range(count):
                energy += np.float64(x[k]) ** 2
    return energy


def _carry_lags(plan: Any, start: int, afresh: bool, dtype: Any) -> None:
    """Bring `lags`, the row before the gram table's first, up to the block that opens at `start`.

    `carried` holds the far regressor's energy and its peak since the last fresh sum: first as the block opened,
    then as `_fill_gram` left them, and last whether it had to sum afresh.
    """
    block, lags, carried = plan.block, pointer(plan.lags, dtype), pointer(plan.carried, _REAL)
    if afresh or carried[4]:
        carried[0] = carried[1] = _sum_lags(plan, lags, start - 1, dtype)
        return
    carried[0], carried[1] = carried[2], carried[3]
    for column in range(plan.inputs):
        _correlate(lags, block, _samples(plan, column, start - 2 * block, 0, dtype), block, dtype.type(1))
        _correlate(lags, block, _samples(plan, column, start - block - plan.taps, 0, dtype), block, dtype.type(-1))


def _fill_gram(plan: Any, start: int, dtype: Any, lanes: int) -> None:
    """gram[k, l] = u_k·u_(k+1+l) for the far taps, wherever k + 1 + l is in the block."""
    block, gram, carried = plan.block, pointer(plan.gram, dtype), pointer(plan.carried, _REAL)
    energy, peak, afresh = carried[0], carried[1], False
    for i in range(0, block, lanes):
        store(gram, i - block, load(pointer(plan.lags, dtype), i, lanes))
    entering, leaving = (
        _samples(plan, 0, start - block, 0, dtype),
        _samples(plan, 0, start - plan.taps, 1, dtype),
    )
    for column in range(1, plan.inputs):
        _samples(plan, column, start - block, 2 * column, dtype)
        _samples(plan, column, start - plan.taps, 2 * column + 1, dtype)
    for k in range(block):
        row, source = ahead(gram, k * block), ahead(gram, (k - 1) * block)
        for column in range(plan.inputs):
            new, old = ahead(entering, 6 * block * column + k), ahead(leaving, 6 * block * column + k)
            gained, lost = new[0], -old[0]
            for i in range(0, block - 1 - k, lanes):
                change = fma(gained, load(new, i + 1, lanes), load(old, i + 1, lanes) * lost)
                store(row, i, load(source, i, lanes) + change)
            energy += np.float64(gained) ** 2 - np.float64(lost) ** 2
            source = row
        peak = max(peak, energy)
        # What is left after loud samples leave would drown in their rounding error.
        if energy < 0.01 * peak:
            energy = peak = _sum_lags(plan, row, start + k, dtype)
            afresh = True
    carried[2], carried[3], carried[4] = energy, peak, afresh


def _unpack(plan: Any, out: Any, dtype: Any) -> None:
    block = plan.block
    for column in range(plan.inputs):
        for partition in range((plan.taps - 1) // block):
            far = ahead(_far(plan, 0, column, partition % plan.groups, dtype), partition // plan.groups)
            first = (partition + 1) * block
            for i in range(min(block, plan.taps - first)):
                out[column * plan.taps + first + i] = far[i * ROW]
