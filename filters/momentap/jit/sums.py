"""Plain sums for compiled code. Each output is summed in one fixed order, however the samples are cut up."""

from typing import Any

from momentap.jit.vectors import WIDTH, Pointer, fill, fma, load, store, total

#: Numbers summed side by side: four vectors in double precision.
SPAN = WIDTH // 2


def dot(a: Pointer, b: Pointer, count: int) -> Any:
    """Σ a[i] b[i]."""
    sums, whole = fill(type(a[0])(0), SPAN), count & -SPAN
    for i in range(0, whole, SPAN):
        sums = fma(load(a, i, SPAN), load(b, i, SPAN), sums)
    result = total(sums)
    for i in range(whole, count):
        result += a[i] * b[i]
    return result


def convolve(response: Pointer, taps: int, x: Pointer, y: Pointer, count: int) -> None:
    """y[n] = Σ response[k] x[n - k], for n < count. Up to SPAN numbers past the end of x and y are read and written."""
    for n in range(0, count, SPAN):
        even = odd = fill(type(y[0])(0), SPAN)
        for k in range(0, taps - 1, 2):
            even, odd = (
                fma(response[k], load(x, n - k, SPAN), even),
                fma(response[k + 1], load(x, n - k - 1, SPAN), odd),
            )
        if taps & 1:
            even = fma(response[taps - 1], load(x, n + 1 - taps, SPAN), even)
        store(y, n, even + odd)
