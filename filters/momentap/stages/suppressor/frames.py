"""The suppressor's compiled part: sine windows of two of the engine's blocks, scaled by band, overlapped and added.

It takes each block of y from the engine as soon as that is whole. So it adds one block of latency, and not two.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from momentap.engine.frequency.overlap_save import Plan
from momentap.engine.frequency.spectrum import forward, inverse
from momentap.jit.compile import entry
from momentap.jit.vectors import NO_DENORMALS, ahead, data_of, pointer, swap_float_mode
from momentap.sizes import sample_limit
from momentap.stages.suppressor.gains import Scene, band, set_gains, x_powers
from momentap.state import Record

#: An output's signals, a block each: the last whole block of the four that are analysed, the unfinished block of d
#: and of x, what is left of the last window, and the y and e that are being given out.
_D, _X, _E, _RAW, _NEW_D, _NEW_X, _OVERLAP, _OUT_Y, _OUT_E = range(ROWS := 9)
_ANALYSED = 4
#: Blocks of working memory: a spectrum for each analysed signal, and a window.
WORK = 2 * _ANALYSED + 2
#: A sample this many times larger than any that a caller may give comes from useless weights, and counts as zero.
MOST_GAIN = 100
_INDEX, _MOST_POWER = np.dtype(np.int64), float(np.finfo(np.float32).max)


class Place(Record):
    fill: int  # samples in the unfinished block
    newest: int  # the place in the ring of `x_powers`


class Frames(Scene):
    """One output. After its sizes come addresses."""

    block: int
    inputs: int
    outputs: int
    column: int
    plan: int  # the engine's, or 0 while that is not known
    place: int
    signals: int
    window: int
    rising: int  # the bins by rising frequency, and where each band stops among them
    stops: int
    work: int


@cache
def suppressor(real: np.dtype) -> Callable[..., int]:
    """Compile `suppress`. Arrays are C-contiguous and of this dtype, and are passed by their `id`."""
    limit = MOST_GAIN * sample_limit(real)

    def suppress(address: int, x: int, d: int, y: int, e: int, count: int, lag: int) -> int:
        """Take a piece, in which at most one block ends, and replace its y and e. `lag` is in blocks, or -1."""
        frames, mode, done = pointer(address, Frames), swap_float_mode(NO_DENORMALS), 0
        place, block, inputs = pointer(frames.place, Place), frames.block, frames.inputs
        of_x, of_d = pointer(data_of(x), real), pointer(data_of(d), real)
        of_y, of_e = pointer(data_of(y), real), pointer(data_of(e), real)
        for _ in range(2):
            size, own = min(count - done, block - place.fill), ahead(pointer(frames.signals, real), place.fill)
            for n in range(size):
                at, mixed = (done + n) * frames.outputs + frames.column, of_x[(done + n) * inputs]
                for column in range(1, inputs):  # The gains differ, so that opposite columns do not cancel.
                    mixed += of_x[(done + n) * inputs + column] / real.type(2 * column * column)
                own[_NEW_X * block + n], own[_NEW_D * block + n] = mixed, of_d[at]
                of_y[at], of_e[at] = own[_OUT_Y * block + n], own[_OUT_E * block + n]
            done, place.fill = done + size, place.fill + size
            if place.fill == block and frames.plan:
                place.fill, place.newest = 0, (place.newest + 1) % frames.blocks
                frames.newest, frames.found, frames.lag = place.newest, lag >= 0, min(max(lag, 0), frames.blocks - 1)
                _analyse(frames, real, limit)
                _synthesise(frames, real, set_gains(frames))
        swap_float_mode(mode)
        return 0

    return entry(suppress)


def _analyse(frames: Frames, real: np.dtype, limit: float) -> None:
    """Transform the block that has ended, with the one before it, and sum the powers in each band."""
    plan, block, signals = pointer(frames.plan, Plan), frames.block, pointer(frames.signals, real)
    of_d, window = pointer(frames.work, real), pointer(frames.window, real)
    older, newer = ahead(of_d, (WORK - 2) * block), ahead(of_d, (WORK - 1) * block)
    for n in range(block):
        signals[_OUT_Y * block + n] = signals[_D * block + n]
        newer[n] = signals[_NEW_D * block + n] - pointer(plan.y, real)[n]
    for row in (_E, _D, _X, _RAW):
        last, new = ahead(signals, row * block), ahead(signals, (_NEW_X if row == _X else _NEW_D) * block)
        new = newer if row == _E else pointer(plan.e, real) if row == _RAW else new
        for n in range(block):
            older[n] = last[n] * window[n]
        for n in range(block):
            last[n] = new[n] if abs(new[n]) < limit else real.type(0)
        for n in range(block):
            newer[n] = last[n] * window[block + n]
        forward(plan, older, newer, ahead(of_d, 2 * row * block))
    of_x, of_e, of_raw = ahead(of_d, 2 * _X * block), ahead(of_d, 2 * _E * block), ahead(of_d, 2 * _RAW * block)
    rising, stops, first = pointer(frames.rising, _INDEX), pointer(frames.stops, _INDEX), 0
    for k in range(frames.band_count):
        dd = xx = ee = rr = yy = 0.0
        for index in range(first, stops[k]):
            for n in (rising[index], rising[index] + block):
                d, x, e, raw = np.float64(of_d[n]), np.float64(of_x[n]), np.float64(of_e[n]), np.float64(of_raw[n])
                dd, xx, ee, rr, yy = dd + d * d, xx + x * x, ee + e * e, rr + raw * raw, yy + (d - raw) * (d - raw)
        b, first = band(frames, k), stops[k]
        b.d, b.e, b.raw, b.y, x_powers(frames, 0)[k] = dd, ee, rr, yy, min(xx, _MOST_POWER)


def _synthesise(frames: Frames, real: np.dtype, passes_d: bool) -> None:
    """Finish the older block of e, from the spectrum of d or the scaled one of e. y is the rest of d."""
    block, signals, window = frames.block, pointer(frames.signals, real), pointer(frames.window, real)
    spectrum, rising, stops = pointer(frames.work, real), pointer(frames.rising, _INDEX), pointer(frames.stops, _INDEX)
    older, newer = ahead(spectrum, (WORK - 2) * block), ahead(spectrum, (WORK - 1) * block)
    of_e, first = ahead(spectrum, 2 * _E * block), 0
    for k in range(0 if passes_d else frames.band_count):
        gain = real.type(band(frames, k).gain)
        for index in range(first, stops[k]):
            n = rising[index]
            spectrum[n], spectrum[block + n] = gain * of_e[n], gain * of_e[block + n]
        first = stops[k]
    inverse(pointer(frames.plan, Plan), spectrum, older, newer)
    for n in range(block):
        e = signals[_OVERLAP * block + n] + older[n] * window[n]
        signals[_OVERLAP * block + n], signals[_OUT_E * block + n] = newer[n] * window[block + n], e
        signals[_OUT_Y * block + n] -= e
