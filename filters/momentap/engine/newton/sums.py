"""Sums of products. Each runs in one fixed order, so that how the samples arrive changes no bit.

`lanes` is a compile-time constant. A span is four vectors of that many numbers, and results are written in whole spans.
"""

from typing import Any

import numpy as np

from momentap.jit.vectors import WIDTH, Pointer, ahead, conjugate, fill, fma, load, store, total

#: Numbers in the longest span.
SPAN = 32


def lanes_for(dtype: np.dtype) -> int:
    return max(min(WIDTH // dtype.itemsize, SPAN // 4), 2)


def slide(factors: Pointer, count: int, x: Pointer, out: Pointer, number: Any, lanes: int) -> None:
    """out[j] = Σ factors[k]·x[k + j], for one span. `count` is a multiple of `lanes`.

    Factors that lie `lanes` apart are taken together, since each vector of x then serves four products.
    """
    zero = fill(number(0), lanes)
    s0 = s1 = s2 = s3 = zero
    for phase in range(0, lanes, 2):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero
        u, v = ahead(x, phase), ahead(x, phase + 1)
        u0, u1, u2 = load(u, 0, lanes), load(u, lanes, lanes), load(u, 2 * lanes, lanes)
        v0, v1, v2 = load(v, 0, lanes), load(v, lanes, lanes), load(v, 2 * lanes, lanes)
        for k in range(0, count, lanes):
            a, b = factors[k + phase], factors[k + phase + 1]
            u3, v3 = load(u, k + 3 * lanes, lanes), load(v, k + 3 * lanes, lanes)
            a0, a1, a2, a3 = fma(a, u0, a0), fma(a, u1, a1), fma(a, u2, a2), fma(a, u3, a3)
            b0, b1, b2, b3 = fma(b, v0, b0), fma(b, v1, b1), fma(b, v2, b2), fma(b, v3, b3)
            u0, u1, u2, v0, v1, v2 = u1, u2, u3, v1, v2, v3
        s0, s1, s2, s3 = s0 + (a0 + b0), s1 + (a1 + b1), s2 + (a2 + b2), s3 + (a3 + b3)
    store(out, 0, s0)
    store(out, lanes, s1)
    store(out, 2 * lanes, s2)
    store(out, 3 * lanes, s3)


def slide_one(factors: Pointer, count: int, x: Pointer, out: Pointer, number: Any, lanes: int) -> None:
    """The first number that `slide` gives, to the bit. The rest of the span is overwritten."""
    result = number(0)
    sums = fill(result, lanes)
    for k in range(0, count, lanes):
        sums = fma(load(factors, k, lanes), load(x, k, lanes), sums)
    store(out, 0, sums)
    for phase in range(0, lanes, 2):
        result += out[phase] + out[phase + 1]
    out[0] = result


def spaced(factors: Pointer, count: int, gap: int, x: Pointer, out: Pointer, size: int) -> None:
    """out[j] = Σ factors[k]·x[k·gap + j], for the whole SPANs that cover `size` numbers."""
    for j in range(0, size, SPAN):
        sums = load(x, j, SPAN) * factors[0]
        for k in range(1, count):
            sums = fma(factors[k], load(x, j + k * gap, SPAN), sums)
        store(out, j, sums)


def inner(a: Pointer, b: Pointer, size: int) -> Any:
    """Σ conj(a)·b, over the whole SPANs that cover `size` numbers."""
    sums = conjugate(load(a, 0, SPAN)) * load(b, 0, SPAN)
    for j in range(SPAN, size, SPAN):
        sums = fma(conjugate(load(a, j, SPAN)), load(b, j, SPAN), sums)
    return total(sums)


def mix(target: Pointer, keep: Any, source: Pointer, gain: Any, size: int) -> None:
    """target ← keep·target + gain·source, over the whole SPANs that cover `size` numbers."""
    for j in range(0, size, SPAN):
        store(target, j, fma(gain, load(source, j, SPAN), load(target, j, SPAN) * keep))


def clear(target: Pointer, start: int, stop: int) -> None:
    for i in range(start, stop):
        target[i] = 0
