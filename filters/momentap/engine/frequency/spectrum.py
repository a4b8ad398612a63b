"""The compiled transform of two blocks of samples, for overlap-save filtering.

It is a DFT whose bins lie halfway between the usual ones. Its products are negacyclic convolutions, which serve
overlap-save as well as cyclic ones do, and 2B real samples become exactly B complex bins, with no special bin at
zero or at half the rate (Crandall and Fagin's right-angle convolution, 1994).

Everything here is real. A block is `bins` numbers: B samples, followed for a complex signal by their imaginary
parts. A spectrum is the real parts of `bins` bins, and then their imaginary parts. The bins are in a fixed but
shuffled order, and half of them are conjugated, neither of which matters to work done bin by bin.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.jit import fft
from momentap.jit.compile import routine
from momentap.jit.fft import LANES, ROW
from momentap.jit.vectors import Pointer, ahead, align_stack, aligned, call, fma, load, pointer, store
from momentap.state import Record

_INDEX = np.dtype(np.int64)


class Transform(Record):
    """The start of a plan. After two sizes come addresses."""

    block: int
    bins: int
    twists: int  # the tables of `_constants`
    twiddles: int
    turns: int
    across: int
    order: int
    rows: int  # working memory
    forward: int  # the routines
    inverse: int


def tables(block: int, real: np.dtype) -> dict[str, Any]:
    """The constants, the working memory and the routines for blocks of this length, a power of two from 32 up."""
    there, back = _routines(real)
    return _constants(block, real) | {"rows": aligned(4 * block, real), "forward": there, "inverse": back}


def frequencies(block: int, is_complex: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's frequency in radians a sample, and whether it holds the conjugate of the spectrum there."""
    omega = np.angle(np.exp(1j * np.pi * (2 * np.arange(block).reshape(LANES, -1).T.ravel() - 0.5) / block))
    return (np.r_[omega, -omega], np.arange(2 * block) >= block) if is_complex else (np.abs(omega), omega < 0)


@cache
def _constants(block: int, real: np.dtype) -> dict[str, np.ndarray]:
    """Sample n = 8r + l goes to lane l of row r. `fft` transforms down the rows, and a matrix across the lanes."""
    count, lanes = block // LANES, np.arange(LANES)
    order = np.argsort(fft.places(count)).astype(_INDEX)
    phases = {
        "twists": np.arange(count)[:, None] / (4 * count),
        "turns": (0.25 - order[:, None]) * lanes / block,
        "across": -np.outer(lanes, lanes) / LANES,
    }
    made = {"twiddles": fft.twiddles(count, real), "order": order * LANES}
    for name, phase in phases.items():
        made[name] = aligned((len(phase), 2 * phase.shape[1]), real)
        made[name][:] = np.hstack([np.cos(2 * np.pi * phase), np.sin(2 * np.pi * phase)])
    return made


def forward(plan: Transform, older: Pointer, newer: Pointer, spectrum: Pointer) -> None:
    """Transform two blocks that follow each other."""
    call(plan.forward, plan, older, newer, spectrum)


def inverse(plan: Transform, spectrum: Pointer, older: Pointer, newer: Pointer) -> None:
    """Undo `forward`."""
    call(plan.inverse, plan, spectrum, older, newer)


@cache
def _routines(real: np.dtype) -> tuple[Any, Any]:
    """Called by address, the transforms are compiled once, and not again into every caller."""

    def transform(address: int, older_at: int, newer_at: int, spectrum_at: int) -> int:
        align_stack()
        plan, older, newer = pointer(address, Transform), pointer(older_at, real), pointer(newer_at, real)
        block, first, second = plan.block, older, newer
        for half in range(plan.bins // block):
            if plan.bins > block:
                first, second = ahead(pointer(plan.rows, real), 2 * block), ahead(pointer(plan.rows, real), 3 * block)
                sign = real.type(1 - 2 * half)
                for n in range(block):
                    first[n], second[n] = older[n] - sign * newer[block + n], newer[n] + sign * older[block + n]
            _forward(plan, real, first, second, ahead(pointer(spectrum_at, real), half * block))
        return 0

    def transform_back(address: int, spectrum_at: int, older_at: int, newer_at: int) -> int:
        align_stack()
        plan, older, newer = pointer(address, Transform), pointer(older_at, real), pointer(newer_at, real)
        block = plan.block
        for at in range(0, plan.bins, block):
            _inverse(plan, real, ahead(pointer(spectrum_at, real), at), ahead(older, at), ahead(newer, at))
        for n in range(plan.bins - block):
            a, b, c, d = older[n], newer[n], older[block + n], newer[block + n]
            older[n], newer[n], older[block + n], newer[block + n] = (a + c) / 2, (b + d) / 2, (b - d) / 2, (c - a) / 2
        return 0

    return routine(transform, reorder=True), routine(transform_back, reorder=True)


def _forward(plan: Transform, real: np.dtype, first: Pointer, second: Pointer, spectrum: Pointer) -> None:
    count, rows, twists = plan.block // LANES, pointer(plan.rows, real), pointer(plan.twists, real)
    turns, across, order = pointer(plan.turns, real), pointer(plan.across, real), pointer(plan.order, _INDEX)
    for r in range(count):
        a, b, cos, sin = load(first, r * LANES, LANES), load(second, r * LANES, LANES), twists[2 * r], twists[2 * r + 1]
        _put(rows, r * ROW, LANES, fma(b, -sin, a * cos), fma(a, sin, b * cos))
    fft.forward(rows, count, pointer(plan.twiddles, real))
    for r in range(count):
        (a, b), (cos, sin) = _get(rows, r * ROW, LANES), _get(turns, r * ROW, LANES)
        _put(rows, r * ROW, LANES, a * cos - b * sin, fma(a, sin, b * cos))
    bins = plan.bins
    for r in range(count):
        a, b = _across(ahead(rows, r * ROW), ahead(rows, r * ROW + LANES), across)
        _put(spectrum, order[r], bins, a, b)


def _inverse(plan: Transform, real: np.dtype, spectrum: Pointer, first: Pointer, second: Pointer) -> None:
    count, rows, twists = plan.block // LANES, pointer(plan.rows, real), pointer(plan.twists, real)
    turns, across, order = pointer(plan.turns, real), pointer(plan.across, real), pointer(plan.order, _INDEX)
    bins, scale = plan.bins, real.type(1 / plan.block)
    for r in range(count):
        # With its real and imaginary parts swapped, a DFT is its own inverse.
        b, a = _across(ahead(spectrum, bins + order[r]), ahead(spectrum, order[r]), across)
        cos, sin = _get(turns, r * ROW, LANES)
        _put(rows, r * ROW, LANES, fma(b, sin, a * cos), b * cos - a * sin)
    fft.inverse(rows, count, pointer(plan.twiddles, real))
    for r in range(count):
        (a, b), cos, sin = _get(rows, r * ROW, LANES), scale * twists[2 * r], scale * twists[2 * r + 1]
        store(first, r * LANES, fma(b, sin, a * cos))
        store(second, r * LANES, fma(a, -sin, b * cos))


def _across(reals: Pointer, imaginaries: Pointer, matrix: Pointer) -> tuple[Any, Any]:
    """The DFT of LANES numbers."""
    cos, sin = _get(matrix, 0, LANES)
    a, b, c, d = reals[0] * cos, imaginaries[0] * cos, sin, sin
    for lane in range(1, LANES):
        cos, sin = _get(matrix, lane * ROW, LANES)
        a, b = fma(reals[lane], cos, a), fma(imaginaries[lane], cos, b)
        c, d = fma(reals[lane], sin, c), fma(imaginaries[lane], sin, d)
    return a - d, b + c


def _get(numbers: Pointer, at: int, gap: int) -> tuple[Any, Any]:
    return load(numbers, at, LANES), load(numbers, at + gap, LANES)


def _put(numbers: Pointer, at: int, gap: int, a: Any, b: Any) -> None:
    store(numbers, at, a)
    store(numbers, at + gap, b)
