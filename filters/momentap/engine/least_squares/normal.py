"""The normal equations of a record, as running correlations, and their solution by conjugate gradients.

A block is at least as long as the filter, and the record grows by a hop, which is a part of one. Its correlation
matrix is the Toeplitz matrix of x, less the rows that this adds at each end: those after the record, and those of its
first block if that was dropped. So a product with the exact matrix takes a few FFTs.

Everything here is in double precision, and laid out as `frequency/spectrum.py` describes. A vector has one block for
each input, newest tap first, with zeros beyond the taps.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.frequency.spectrum import Transform, forward, inverse
from momentap.engine.newton.sums import SPAN, clear, inner, mix
from momentap.jit.compile import routine
from momentap.jit.vectors import Pointer, ahead, align_stack, call, fma, load, pointer, store
from momentap.state import Record

REAL = np.dtype(np.float64)
#: How many spectra, blocks and vectors of working memory there are.
SPECTRA, BLOCKS, VECTORS = 3, 2, 3

#: The ridge stands for weights with this many times the variance of those found, or of those that would give y the
#: power of d. It keeps noise out of the bands that x leaves empty, and is too weak to matter in the others.
_DOUBT = 16.0
#: The noise before any solution has shown it, and that of rounding, as shares of the power of d.
_FIRST_NOISE, ROUNDING = 1e-4, 1e-13
#: Iterating stops when so many iterations in a row gained less than this share of the error that noise leaves.
_PATIENCE, _NEGLIGIBLE = 10, 1e-4
#: The most iterations in one solve, and the samples that they may transform if that allows more.
_MOST_ITERATIONS, _ITERATION_SAMPLES = 64, 1 << 15
#: x is taken to have been zero before the record. Until that has this many blocks, the first is dropped if its error
#: is this many times that of the rest, unless it holds this share of the power of x.
_START_BLOCKS, _BAD_START, _ESSENTIAL = 8, 2.0, 0.75
#: An error of this share of d is no reason to drop it. It may hold all that a sweep has of the lowest frequencies.
_SLIGHT = 2e-3


class Status(Record):
    """All zeros is an empty record."""

    samples: float
    #: 1 if the first block only gives the past of x.
    dropped: float
    #: Σ|x|² over all inputs, Σ|d|², and Σ|e|² for the last solution.
    energy: float
    desired: float
    residual: float
    #: The power of the noise, as that solution showed it.
    noise: float


class Equations(Transform):
    """Sizes, and then addresses."""

    taps: int
    inputs: int
    hop: int
    #: The routines.
    add: int
    solve: int
    multiply: int
    status: int
    #: The hop that is coming in, at the end of a block of zeros. The record's first block, and its last two.
    x: int
    d: int
    first_x: int
    first_d: int
    earlier_x: int
    last_x: int
    #: Σ x_b[t]·conj(x_a[t - lag]) for each pair (a, b) of inputs, and Σ d[t]·conj(x_a[t - lag]) for each input.
    lags: int
    cross: int
    solution: int
    #: What `_prepare` works out: the spectra of the Toeplitz matrix and of the two ends, and two terms for each input.
    toeplitz: int
    ends: int
    preconditioner: int
    ridge: int
    #: Working memory.
    spectra: int
    input_spectra: int
    blocks: int
    vectors: int
    silence: int


@cache
def routines() -> dict[str, Any]:
    """`add` takes in the hop. `solve` improves the solution. `multiply` is (equations, vector, product, 0)."""

    def add(address: int, _: int, __: int, ___: int) -> int:
        align_stack()
        _add_hop(pointer(address, Equations))
        return 0

    def solve(address: int, _: int, __: int, ___: int) -> int:
        align_stack()
        own = pointer(address, Equations)
        while True:
            _prepare(own)
            _iterate(own)
            if not _drop_bad_start(own):
                return 0

    def multiply(address: int, vector: int, product: int, _: int) -> int:
        align_stack()
        _multiply(pointer(address, Equations), pointer(vector, REAL), pointer(product, REAL))
        return 0

    return {job.__name__: routine(job) for job in (add, solve, multiply)}


def rows(own: Equations) -> float:
    status = pointer(own.status, Status)
    return status.samples - status.dropped * own.block


def block(own: Equations, address: int, index: int) -> Any:
    return ahead(pointer(address, REAL), index * own.bins)


def _spectrum(own: Equations, address: int, index: int) -> Any:
    return block(own, address, 2 * index)


def _add_product(a: Pointer, sign: float, b: Pointer, target: Pointer, keep: float, bins: int) -> None:
    """target ← keep·target + a·b, bin by bin, for a `keep` of 0 or 1. A sign of -1 conjugates a."""
    for k in range(0, bins, SPAN):
        real, imag = load(a, k, SPAN), load(a, bins + k, SPAN) * sign
        other_real, other_imag = load(b, k, SPAN), load(b, bins + k, SPAN)
        new_real, new_imag = real * other_real - imag * other_imag, fma(real, other_imag, imag * other_real)
        store(target, k, new_real + load(target, k, SPAN) if keep else new_real)
        store(target, bins + k, new_imag + load(target, bins + k, SPAN) if keep else new_imag)


def _taps(own: Equations, spectrum: Pointer, target: Pointer) -> None:
    """Transform back, and keep the taps."""
    inverse(own, spectrum, target, block(own, own.blocks, 1))
    for part in range(0, own.bins, own.block):
        clear(target, part + own.taps, part + own.block)


def _correlate(own: Equations, x: Pointer, signal: Pointer, target: Pointer, gain: float) -> None:
    """Add a multiple of the correlation of two spectra to a block of taps."""
    product, taps = _spectrum(own, own.spectra, 2), block(own, own.blocks, 0)
    _add_product(x, -1.0, signal, product, 0.0, own.bins)
    _taps(own, product, taps)
    mix(target, 1.0, taps, gain, own.bins)


def _shift_in(own: Equations, target: Pointer, source: Pointer, first: int) -> None:
    """Move a block on by a hop, whose samples are those of another block from `first` on."""
    kept = own.block - own.hop
    for part in range(0, own.bins, own.block):
        for t in range(part, part + own.block, SPAN):
            new = t - part >= kept
            store(target, t, load(ahead(source, first - kept) if new else ahead(target, own.hop), t, SPAN))


def _add_hop(own: Equations) -> None:
    status, inputs, size = pointer(own.status, Status), own.inputs, own.inputs * own.bins
    x, d, signal = pointer(own.x, REAL), pointer(own.d, REAL), _spectrum(own, own.spectra, 0)
    for a in range(inputs):
        earlier, last = block(own, own.earlier_x, a), block(own, own.last_x, a)
        _shift_in(own, earlier, last, 0)
        _shift_in(own, last, block(own, own.x, a), own.block - own.hop)
        forward(own, earlier, last, _spectrum(own, own.input_spectra, a))
    for b in range(inputs + 1):
        forward(own, pointer(own.silence, REAL), block(own, own.x, b) if b < inputs else d, signal)
        for a in range(inputs):
            sums = block(own, own.lags, a * inputs + b) if b < inputs else block(own, own.cross, a)
            _correlate(own, _spectrum(own, own.input_spectra, a), signal, sums, 1.0)
    if status.samples < own.block:
        mix(pointer(own.first_x, REAL), 0.0, pointer(own.last_x, REAL), 1.0, size)
        _shift_in(own, pointer(own.first_d, REAL), d, own.block - own.hop)
    status.samples += own.hop
    status.energy += inner(x, x, size)
    status.desired += inner(d, d, own.bins)


def _prepare(own: Equations) -> None:
    status, inputs, bins, zeros = pointer(own.status, Status), own.inputs, own.bins, pointer(own.silence, REAL)
    lags, spectrum = block(own, own.blocks, 0), _spectrum(own, own.spectra, 0)
    noise = status.noise if status.noise else _FIRST_NOISE * status.desired / rows(own)
    clear(pointer(own.toeplitz, REAL), 0, 2 * inputs * inputs * bins)
    for a in range(inputs):
        forward(own, block(own, own.first_x, a), zeros, _spectrum(own, own.ends, a))
        forward(own, block(own, own.last_x, a), zeros, _spectrum(own, own.ends, inputs + a))
        for b in range(inputs):
            # The negative lags of one pair are the positive ones of its mirror image, and they share lag 0.
            mix(lags, 0.0, block(own, own.lags, a * inputs + b), 1.0, bins)
            for part in range(0, bins, own.block):
                lags[part] *= 0.5
            forward(own, lags, zeros, spectrum)
            mirror = _spectrum(own, own.toeplitz, b * inputs + a)
            mix(_spectrum(own, own.toeplitz, a * inputs + b), 1.0, spectrum, 1.0, 2 * bins)
            for half in range(2):
                mix(ahead(mirror, half * bins), 1.0, ahead(spectrum, half * bins), 1.0 - 2 * half, bins)

        own_lags, w, inverses = (
            block(own, own.lags, a * (inputs + 1)),
            block(own, own.solution, a),
            block(own, own.preconditioner, a),
        )
        power = own_lags[0]
        variance = max(inner(w, w, bins), status.desired / (inputs * power)) / own.taps if power > 0 else 0.0
        pointer(own.ridge, REAL)[a] = ridge = noise / (_DOUBT * variance) if variance > 0 else 0.0
        # T. Chan's circulant: the spectrum of the lags under a triangular window, which is never negative.
        for part in range(0, bins, own.block):
            for lag in range(own.block):
                lags[part + lag] = own_lags[part + lag] * (2 - 2 * lag / own.taps if lag else 1.0)
        forward(own, lags, zeros, spectrum)
        for k in range(bins):
            inverses[k] = 1 / (max(spectrum[k], ROUNDING * power) + ridge) if ridge > 0 else 0.0


def _multiply(own: Equations, vector: Pointer, product: Pointer) -> None:
    inputs, bins, zeros = own.inputs, own.bins, pointer(own.silence, REAL)
    early, late, sums = block(own, own.blocks, 0), block(own, own.blocks, 1), _spectrum(own, own.spectra, 2)
    first_end = 0 if pointer(own.status, Status).dropped else 1
    for a in range(inputs):
        forward(own, ahead(vector, a * bins), zeros, _spectrum(own, own.input_spectra, a))
    for end in range(first_end, 2):
        for a in range(inputs):
            _add_product(
                _spectrum(own, own.ends, end * inputs + a), 1.0, _spectrum(own, own.input_spectra, a), sums, a, bins
            )
        inverse(own, sums, early, late)
        outputs = _spectrum(own, own.spectra, end)
        forward(own, zeros if end else early, late if end else zeros, outputs)
        mix(outputs, -1.0, outputs, 0.0, 2 * bins)
    for a in range(inputs):
        for b in range(inputs):
            _add_product(
                _spectrum(own, own.toeplitz, a * inputs + b), 1.0, _spectrum(own, own.input_spectra, b), sums, b, bins
            )
        for end in range(first_end, 2):
            _add_product(
                _spectrum(own, own.ends, end * inputs + a), -1.0, _spectrum(own, own.spectra, end), sums, 1.0, bins
            )
        _taps(own, sums, ahead(product, a * bins))


def _iterate(own: Equations) -> None:
    """Preconditioned conjugate gradients, from the last solution."""
    status, inputs, bins, size = pointer(own.status, Status), own.inputs, own.bins, own.inputs * own.bins
    w, cross, ridge = pointer(own.solution, REAL), pointer(own.cross, REAL), pointer(own.ridge, REAL)
    miss, direction = block(own, own.vectors, 0), block(own, own.vectors, inputs)
    product, spectrum = block(own, own.vectors, 2 * inputs), _spectrum(own, own.spectra, 0)
    least = ROUNDING * status.desired / rows(own)
    negligible, idle, before = _NEGLIGIBLE * max(status.noise, least) * own.taps * inputs, 0, np.inf
    # The first pass takes a whole step along the last solution, from zero.
    mix(miss, 0.0, cross, 1.0, size)
    mix(direction, 0.0, w, 1.0, size)
    for iteration in range(max(_MOST_ITERATIONS, _ITERATION_SAMPLES // own.block)):
        call(own.multiply, own, direction, product, 0)
        for a in range(inputs):
            mix(ahead(product, a * bins), 1.0, ahead(direction, a * bins), ridge[a], bins)
        step = before / inner(direction, product, size) if iteration else 1.0
        if not 0 < step < np.inf:
            break
        mix(miss, 1.0, product, -step, size)
        if iteration:
            mix(w, 1.0, direction, step, size)
            idle = idle + 1 if step * before < negligible else 0
            if idle == _PATIENCE:
                break
        for a in range(inputs):
            forward(own, ahead(miss, a * bins), pointer(own.silence, REAL), spectrum)
            inverses = block(own, own.preconditioner, a)
            for k in range(bins):
                spectrum[k], spectrum[bins + k] = spectrum[k] * inverses[k], spectrum[bins + k] * inverses[k]
            _taps(own, spectrum, ahead(product, a * bins))
        now = inner(miss, product, size)
        mix(direction, now / before, product, 1.0, size)
        before = now
    residual = status.desired - inner(w, cross, size) - inner(w, miss, size)
    for a in range(inputs):
        residual -= ridge[a] * inner(ahead(w, a * bins), ahead(w, a * bins), bins)
    status.residual = max(residual, 0.0)
    status.noise = max(residual / max(rows(own) - own.taps * inputs, 1.0), least)


def _drop_bad_start(own: Equations) -> bool:
    """Drop the first block if it shows that the system was not at rest. Return whether that was done."""
    status, bins, size = pointer(own.status, Status), own.bins, own.inputs * own.bins
    x, d, zeros = pointer(own.first_x, REAL), pointer(own.first_d, REAL), pointer(own.silence, REAL)
    if status.dropped or status.samples > _START_BLOCKS * own.block or rows(own) - own.block <= own.taps * own.inputs:
        return False
    spectrum, sums, e = _spectrum(own, own.spectra, 0), _spectrum(own, own.spectra, 1), block(own, own.blocks, 0)
    for a in range(own.inputs):
        forward(own, block(own, own.solution, a), zeros, spectrum)
        _add_product(_spectrum(own, own.ends, a), 1.0, spectrum, sums, a, bins)
    inverse(own, sums, e, block(own, own.blocks, 1))
    mix(e, -1.0, d, 1.0, bins)
    error = inner(e, e, bins)
    rest = (status.residual - error) / (status.samples / own.block - 1)
    if not (error > _BAD_START * rest + _SLIGHT * inner(d, d, bins) and inner(x, x, size) < _ESSENTIAL * status.energy):
        return False
    forward(own, d, zeros, spectrum)
    for a in range(own.inputs):
        _correlate(own, _spectrum(own, own.ends, a), spectrum, block(own, own.cross, a), -1.0)
    status.desired -= inner(d, d, bins)
    status.dropped, status.noise = 1.0, min(status.noise, max(rest / own.block, ROUNDING * status.noise))
    return True
