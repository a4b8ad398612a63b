"""The transforms of the block-exact engine, each pass fused with the work around it.

They are right-angle transforms (Crandall and Fagin, 1994): sample n of 2L is multiplied by θ^n, with θ^L = -i, and
added to point n mod L of a complex FFT. The product of two such spectra is a negacyclic convolution, with its first
half in the real parts and its second, negated, in the imaginary parts. That serves overlap-save at half the size.

The L = 64 points are an 8 by 8 square, so an FFT is eight DFTs down the columns and eight along the runs.
Bin k = run + 8·column ends at place 8·run + column. A group's signals have a lane each, and a row of memory to a
place. A single signal has its columns in the lanes, and a row to a run.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.jit import fft
from momentap.jit.unrolled import Memory, Point, Value, totals, transposed, unrolled
from momentap.jit.vectors import WIDTH, aligned

SIDE = 8
BLOCK = SIDE * SIDE
#: The bytes in a group's vector.
GROUP_BYTES = WIDTH


@cache
def tables(dtype: np.dtype) -> np.ndarray:
    """Three squares, each laid out like a single signal: θ^n, the FFT's twiddles, and n itself."""
    n = np.arange(BLOCK).reshape(SIDE, SIDE)
    squares = np.array([np.exp(-0.5j * np.pi * n / BLOCK), np.exp(-2j * np.pi * (n // SIDE) * (n % SIDE) / BLOCK), n])
    made = aligned((3, SIDE, 2, SIDE), dtype)
    made[:, :, 0], made[:, :, 1] = squares.real, squares.imag
    return made


_TWISTS, _TWIDDLES, _PLACES = range(0, 6 * BLOCK, 2 * BLOCK)


def _rows(single: Memory) -> list[Point]:
    return [row.take(SIDE) for row in single.every(2 * SIDE, SIDE)]


def _column(single: Memory, column: Any) -> list[Point]:
    return [row.number(SIDE) for row in (single + column).every(2 * SIDE, SIDE)]


def _flipped(points: list[Point]) -> list[Point]:
    return list(map(Point, transposed([p.real for p in points]), transposed([p.imag for p in points])))


def _places(group: Memory, first: Any, stride: int, gap: int, vectors: int = 2) -> list[Memory]:
    """Eight rows of a group, `gap` rows apart, from row first·stride."""
    row = vectors * group.lanes(GROUP_BYTES)
    return group.step(first, stride * row).every(gap * row, SIDE)


def _take(places: list[Memory]) -> list[Point]:
    return [place.take(place.lanes(GROUP_BYTES)) for place in places]


def _put(places: list[Memory], points: list[Point]) -> None:
    for place, point in zip(places, points, strict=True):
        place.put(point)


@unrolled
def transform(samples: Memory, spectrum: Memory, table: Memory) -> None:
    """The spectrum of a single signal of 2L samples."""
    halves = [Point(row.load(SIDE), -(row + BLOCK).load(SIDE)) for row in samples.every(SIDE, SIDE)]
    points = fft.turned_dft(list(map(Point.__mul__, halves, _rows(table + _TWISTS))), _rows(table + _TWIDDLES), -1)
    _put(spectrum.every(2 * SIDE, SIDE), _flipped(fft.dft(_flipped(points), -1)))


@unrolled
def second_half(spectrum: Memory, samples: Memory, table: Memory) -> None:
    """The last L samples of the single signal that has this spectrum."""
    points = fft.turned_dft(_flipped(fft.dft(_flipped(_rows(spectrum)), 1)), _rows(table + _TWIDDLES), 1)
    for row, point, twist in zip(samples.every(SIDE, SIDE), points, _rows(table + _TWISTS), strict=True):
        row.store((point * twist.conjugate()).imag * (-1 / BLOCK))


@unrolled
def correlate(work: Memory, spectra: Memory, gains: Memory, run: Any) -> None:
    """Multiply a run of the group's conjugate spectra by the gains' spectrum, and start the inverse FFT."""
    pairs = zip(_take(_places(spectra, run, SIDE, 1)), gains.step(run, 2 * SIDE).every(1, SIDE), strict=True)
    _put(_places(work, run, SIDE, 1), fft.dft([x.conjugate() * gain.number(SIDE) for x, gain in pairs], 1))


@unrolled
def update(
    momentum: int,
    work: Memory,
    old: Memory,
    m: Memory,
    new: Memory,
    decay: Value,
    carry: Value,
    rows_in_use: Memory,
    table: Memory,
    column: Any,
) -> None:
    """For a column: end the inverse FFT, set new = decay·old + carry·m + its first half, and start their FFT."""
    lanes, places, twists = work.lanes(GROUP_BYTES), _places(work, column, 1, SIDE), _column(table + _TWISTS, column)
    changes = fft.turned_dft(_take(places), _column(table + _TWIDDLES, column), 1)
    olds, ms, news = (_places(group, column, 1, SIDE, vectors=1) for group in (old, m, new))
    weights = []
    for k, place in enumerate(_column(table + _PLACES, column)):
        # The padding past the last tap stays zero.
        change = (changes[k] * twists[k].conjugate()).real.where_above(rows_in_use.load(lanes), place.real)
        change = ms[k].load(lanes) * carry + change if momentum else change
        weights.append(olds[k].load(lanes) * decay + change)
    for row, weight in zip(news, weights, strict=True):
        row.store(weight)
    points = [Point(w * t.real, w * t.imag) for w, t in zip(weights, _column(table + _TWISTS, column), strict=True)]
    _put(places, fft.turned_dft(points, _column(table + _TWIDDLES, column), -1))


@unrolled
def convolve(sums: Memory, work: Memory, spectra: Memory, run: Any) -> None:
    """End the FFT for a run, multiply by the spectra, and add all the lanes into a single spectrum."""
    weights = fft.dft(_take(_places(work, run, SIDE, 1)), -1)
    products = list(map(Point.__mul__, weights, _take(_places(spectra, run, SIDE, 1))))
    row = sums.step(run, 2 * SIDE)
    row.put(row.take(SIDE) + Point(totals([p.real for p in products]), totals([p.imag for p in products])))
