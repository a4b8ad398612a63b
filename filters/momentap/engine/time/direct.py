"""The common recursion for many inputs with few taps each, such as a regressor matrix.

Such regressors do not slide, so there is nothing to look ahead with. Each sample takes one sweep for its output and
one for its update.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.control import clipped
from momentap.engine.time.driver import runaway_power
from momentap.engine.time.plan import Plan
from momentap.jit.compile import routine
from momentap.jit.vectors import WIDTH, ahead, conjugate, fill, fma, load, narrowed, pointer, store, total
from momentap.rules.base import Needs, Sample, Update
from momentap.rules.control import StepControl

_REAL = np.dtype(np.float64)
#: From this many vectors on, four are summed side by side, so that no multiply-add waits for another.
_LONG = 16


def sweep_lanes(size: int, dtype: np.dtype) -> int:
    native = WIDTH // dtype.itemsize
    return 4 * native if size >= _LONG * native else native


@cache
def direct_loop(update: Callable[..., Update], record: np.dtype, dtype: np.dtype, needs: Needs, lanes: int) -> Any:
    """Compile the loop for a rule's `update`. The plan's `own` is the ones and zeros of the first vector of w."""
    runaway, real = runaway_power(dtype), np.finfo(dtype).dtype.type
    _, reads_overlap, reads_m, has_momentum, has_decay = needs

    def direct(address: int, start: int, stop: int, adapt: int) -> int:
        plan = pointer(address, Plan)
        p, control, inputs, padded = (
            pointer(plan.numbers, record),
            pointer(plan.control, StepControl),
            plan.inputs,
            plan.padded,
        )
        w, m, mask = pointer(plan.w, dtype), pointer(plan.m, dtype), load(pointer(plan.own, dtype), 0, lanes)
        d, raw_y, steps = pointer(plan.d, dtype), pointer(plan.raw_y, dtype), pointer(plan.step, _REAL)
        gain = dtype.type(0)
        for t in range(start, stop):
            u = ahead(pointer(plan.frames, dtype), (t + 1) * inputs - padded)
            outputs = velocities = overlaps = fill(dtype.type(0), lanes)
            for i in range(0, padded, lanes):
                now = load(u, i, lanes)
                outputs = fma(load(w, i, lanes), now, outputs)
                if reads_m:
                    velocities = fma(load(m, i, lanes), now, velocities)
                if reads_overlap:
                    overlaps = fma(conjugate(load(u, i - inputs, lanes)), now if i else now * mask, overlaps)
            raw_y[t] = y = total(outputs)
            chosen = Update(0.0, 0.0)
            if adapt:
                energy = pointer(plan.energy, _REAL)[t]
                chosen = update(
                    p, Sample(clipped(d[t] - y, control), energy, total(overlaps), total(velocities)), control
                )
            steps[t], gain = chosen.step, narrowed(chosen.gain, dtype)
            for i in range(0, padded if chosen.step else 0, lanes):
                direction, weights = conjugate(load(u, i, lanes)), load(w, i, lanes)
                if not i:
                    direction = direction * mask
                if has_decay:
                    weights = weights * real(chosen.decay)
                if has_momentum:
                    velocity = fma(gain, direction, load(m, i, lanes) * real(chosen.momentum))
                    store(m, i, velocity)
                    store(w, i, weights + velocity)
                else:
                    store(w, i, fma(gain, direction, weights))
        return int(not abs(gain) < runaway)

    return routine(direct)
