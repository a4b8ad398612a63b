"""The one loop that runs every rule of the common recursion, with a single sweep over the weights a sample.

The sweep applies the previous sample's update and forms this sample's output together. The output is taken
from the weights before that update, plus the update's own share, s·(u·conj(previous u)). So the long sum does not
wait for the previous error, and the processor works on two samples at once.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.block import scatter
from momentap.engine.compile import routine
from momentap.engine.driver import power
from momentap.engine.guard import GUARD
from momentap.engine.plan import BETA, GAIN, KEEP, MOVING, PLAN
from momentap.engine.vectors import WIDTH, ahead, conjugate, fma, load, pointer, push, store, total

_REAL = np.dtype(np.float64)


def clipped(e: Any, guard: Any) -> Any:
    """The error that a rule should learn from: no larger than the guard allows."""
    if power(e) > guard.limit:
        return type(e)(e * np.sqrt(guard.limit / power(e)))
    return e


@cache
def direct_loop(
    update: Callable[..., Any],
    record: np.dtype,
    dtype: np.dtype,
    momentum: bool,
    drifts: bool,
    leaky: bool,
    single: bool,
) -> Any:
    """Compile the loop for a rule. The flags leave out work that it does not need; `single` means one input."""
    lanes, number, real = WIDTH // dtype.itemsize, dtype.type, np.finfo(dtype).dtype.type
    blocks = dtype.kind == "f"

    def loop(address: int, start: int, stop: int, adapt: int) -> int:
        plan = pointer(address, PLAN)
        p, guard = pointer(plan.numbers, record), pointer(plan.guard, GUARD)
        w, m, pending = pointer(plan.w, dtype), pointer(plan.m, dtype), pointer(plan.pending, dtype)
        d, inner = pointer(plan.d, dtype), pointer(plan.inner, dtype)
        steps, energies = pointer(plan.step, _REAL), pointer(plan.energy, _REAL)
        inputs, padded, block = 1 if single else plan.inputs, plan.padded, plan.block
        frames, mask = (
            ahead(pointer(plan.frames, dtype), inputs - padded),
            load(pointer(plan.mask, dtype), 0, lanes),
        )
        gain, beta, keep, moving = pending[GAIN], pending[BETA].real, pending[KEEP].real, pending[MOVING] != 0
        zeros = mask - mask

        for t in range(start, stop):
            u = ahead(frames, t * inputs)
            outputs = velocities = overlaps = zeros
            if moving:
                now, before, i = load(u, 0, lanes), load(u, -inputs, lanes) * mask, 0
                while True:
                    weights, direction = load(w, i, lanes), conjugate(before)
                    if leaky:
                        weights = weights * keep
                    if momentum:
                        carried = load(m, i, lanes) * beta
                        if drifts:
                            velocities = fma(carried, now, velocities)
                        outputs = fma(weights if drifts else weights + carried, now, outputs)
                        velocity = fma(gain, direction, carried)
                        store(m, i, velocity)
                        store(w, i, weights + velocity)
                    else:
                        outputs = fma(weights, now, outputs)
                        store(w, i, fma(gain, direction, weights))
                    overlaps = fma(direction, now, overlaps)
                    i += lanes
                    if i >= padded:
                        break
                    # A shuffle is cheaper than a second load that straddles cache lines.
                    following = load(u, i, lanes)
                    now, before = following, push(now, following) if single else load(u, i - inputs, lanes)
                overlap = total(overlaps)
                drift = total(velocities) + gain * overlap if drifts else gain * overlap
                y = total(outputs) + drift
            else:
                for i in range(0, padded, lanes):
                    outputs = fma(load(w, i, lanes), load(u, i, lanes), outputs)
                    if drifts:
                        velocities = fma(load(m, i, lanes), load(u, i, lanes), velocities)
                y, drift, overlap = total(outputs), total(velocities), number(0)

            j = (t - plan.lead) & (block - 1)
            if blocks and block:
                y += pointer(plan.outputs, dtype)[j]
                drift += pointer(plan.outputs, dtype)[block + j]
                overlap += pointer(plan.gram, dtype)[(j - 1) * block]
            inner[t] = y

            step, gain, beta, keep = 0.0, number(0), real(0), real(0)
            if adapt:
                step, s, b, k = update(p, guard, clipped(d[t] - y, guard), energies[t], overlap, drift)
                gain, beta, keep = number(s), real(b), real(k)
            steps[t], moving = step, step != 0
            if blocks and block:
                gains = ahead(pointer(plan.gains, dtype), 4 * j)
                gains[GAIN], gains[BETA], gains[KEEP], gains[MOVING] = gain, beta, keep, moving
                if moving:
                    scatter(plan, j, gain, beta, keep, momentum, leaky, dtype, lanes)

        pending[GAIN], pending[BETA], pending[KEEP], pending[MOVING] = gain, beta, keep, moving
        return 0

    return routine(loop)
