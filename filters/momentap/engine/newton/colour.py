"""An autoregressive model of x, which stands in for its correlation matrix at a cost linear in the taps.

The inputs share one model, each at its own scale.
"""

import numpy as np

from momentap.engine.newton.layout import Newton
from momentap.engine.newton.sums import SPAN, clear, inner, spaced
from momentap.engine.time.plan import Plan
from momentap.jit.vectors import Pointer, ahead, load, pointer, store
from momentap.scalars import squared

REAL = np.dtype(np.float64)
#: Samples over which the window rises, and falls again.
_RAMP = 32


def taper(window: int) -> np.ndarray:
    """A Tukey window. Hard ends would leak the strong bands of x into its weak ones."""
    from_an_end = np.minimum(np.arange(window), np.arange(window)[::-1]) + 0.5
    return np.asarray(np.sin(np.pi / 2 * np.minimum(from_an_end / _RAMP, 1)))


def measure(plan: Plan, own: Newton, stop: int, dtype: np.dtype) -> float:
    """Taper the window of x that ends at `stop`. Write each input's share of its power, and return their sum."""
    inputs, window, power = plan.inputs, pointer(own.taper, dtype), pointer(own.power, REAL)
    x, tapered = ahead(pointer(plan.frames, dtype), (stop - own.window) * inputs), pointer(own.tapered, dtype)
    if inputs == 1:
        for t in range(0, own.window, SPAN):
            store(tapered, t, load(x, t, SPAN) * load(window, t, SPAN))
        power[0] = 1
        return 1.0
    clear(power, 0, inputs)
    for t in range(own.window):
        for i in range(inputs):
            tapered[t * inputs + i] = sample = x[t * inputs + i] * window[t].real
            power[i] += squared(sample)
    whole = 0.0
    for i in range(inputs):
        whole += power[i]
    return whole


def rescale(source: Pointer, target: Pointer, scale: Pointer, gain: float, rows: int, inputs: int) -> None:
    """Multiply each input's numbers by its scale and by `gain`."""
    if inputs == 1:
        factor = gain * scale[0]
        for t in range(rows):
            target[t] = source[t] * factor
        return
    for t in range(rows):
        for i in range(inputs):
            target[t * inputs + i] = source[t * inputs + i] * (gain * scale[i])


def blend(plan: Plan, own: Newton, share: float, dtype: np.dtype, wide: np.dtype) -> None:
    """Give the autocorrelation of the tapered window this share of `colour`."""
    tapered, colour, size = pointer(own.tapered, dtype), pointer(own.colour, wide), own.window * plan.inputs
    if plan.inputs > 1 and own.order:
        rescale(tapered, tapered, pointer(own.scale, REAL), 1.0, own.window, plan.inputs)
    gain = 0.0
    for lag in range(own.order + 1 if own.order else 0):
        product = inner(tapered, ahead(tapered, lag * plan.inputs), size)
        if lag == 0:
            if not product.real > 0:
                return
            gain = share / product.real
        colour[lag] = colour[lag] * (1 - share) + product * gain


def fit(own: Newton, diagonal: float, wide: np.dtype) -> float:
    """Levinson's recursion on `colour`, with this diagonal. Write the prediction-error filter, and return its error."""
    colour, a, error = pointer(own.colour, wide), pointer(own.predictor, wide), diagonal
    a[0] = 1
    for order in range(1, own.order + 1):
        miss = colour[order]
        for i in range(order - 1, 0, -1):
            miss += a[i] * colour[order - i]
        a[order] = reflection = miss * (-1 / error)
        if not squared(reflection) < 1:  # Only rounding can cause this.
            a[order] = reflection = 0.0
        for i in range(1, order // 2 + 1):
            low, high = a[i], a[order - i]
            a[i], a[order - i] = low + reflection * high.conjugate(), high + reflection * low.conjugate()
        error *= 1 - squared(reflection)
    return error


def solve(plan: Plan, own: Newton, dtype: np.dtype, wide: np.dtype) -> None:
    """step = (AᴴA - BᴴB)·scaled, which is the model's exact inverse but for its error (Gohberg and Semencul, 1972).

    A filters with the prediction-error filter. B does so with its reverse, on the first `order` rows only.
    """
    a, factors, order, inputs = pointer(own.predictor, wide), pointer(own.factors, dtype), own.order, plan.inputs
    scaled, whitened, step = pointer(own.scaled, dtype), pointer(own.whitened, dtype), pointer(own.step, dtype)
    edge = pointer(own.edge, dtype)
    for is_edge in range(2):
        count, size = order + 1 - is_edge, order * inputs if is_edge else own.size
        adjoint, between = ahead(factors, count), edge if is_edge else whitened
        for k in range(count):
            factors[k] = a[order - k].conjugate() if is_edge else a[k]
            adjoint[k] = factors[k].conjugate()
        spaced(factors, count, -inputs, scaled, between, size)
        clear(between, size, -(-size // SPAN) * SPAN)
        spaced(adjoint, count, inputs, between, between if is_edge else step, size)
    for i in range(order * inputs):
        step[i] -= edge[i]
