"""Plain sums for compiled code. Each output is summed in one fixed order, however the samples are cut up."""

from collections.abc import Callable
from typing import Any

from momentap.jit.vectors import WIDTH, Pointer, fill, fma, load, store, total

#: Numbers summed side by side: four vectors in double precision.
SPAN = WIDTH // 2
_HALF, _QUARTER = SPAN // 2, SPAN // 4


def dot(a: Pointer, b: Pointer, count: int) -> Any:
    """Σ a[i] b[i]."""
    sums, whole = fill(type(a[0])(0), SPAN), count & -SPAN
    for i in range(0, whole, SPAN):
        sums = fma(load(a, i, SPAN), load(b, i, SPAN), sums)
    rest, last = fill(type(a[0])(0), _QUARTER), count & -_QUARTER
    for i in range(whole, last, _QUARTER):
        rest = fma(load(a, i, _QUARTER), load(b, i, _QUARTER), rest)
    result = total(sums) + total(rest)
    for i in range(last, count):
        result += a[i] * b[i]
    return result


def _convolver(lanes: int) -> Callable[[Pointer, int, Pointer, Pointer, int], None]:
    def outputs(response: Pointer, taps: int, x: Pointer, y: Pointer, n: int) -> None:
        even = odd = fill(type(y[0])(0), lanes)
        for k in range(0, taps - 1, 2):
            even, odd = (
                fma(response[k], load(x, n - k, lanes), even),
                fma(response[k + 1], load(x, n - k - 1, lanes), odd),
            )
        if taps & 1:
            even = fma(response[taps - 1], load(x, n + 1 - taps, lanes), even)
        store(y, n, even + odd)

    return outputs


_whole_span, _half_span = _convolver(SPAN), _convolver(_HALF)


def convolve(response: Pointer, taps: int, x: Pointer, y: Pointer, count: int) -> None:
    """y[n] = Σ response[k] x[n - k], for n < count. Up to SPAN numbers past the end of x and y are read and written."""
    for n in range(0, count, SPAN):
        if count - n > _HALF:
            _whole_span(response, taps, x, y, n)
        else:
            _half_span(response, taps, x, y, n)
