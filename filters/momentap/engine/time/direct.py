"""The common recursion where there is nothing to look ahead with: one sweep over the weights a sample.

That is so for many inputs with few taps each, such as a regressor matrix, and for filtered-x, whose errors come back
through the secondary path. The sweep applies the last update and forms the next output together.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.base import GIVEN
from momentap.engine.control import clipped
from momentap.engine.time.driver import runaway_power
from momentap.engine.time.plan import Plan
from momentap.jit.compile import routine
from momentap.jit.sums import dot
from momentap.jit.vectors import WIDTH, ahead, conjugate, fill, fma, load, narrowed, pointer, private, store, total
from momentap.rules.base import Needs, Sample, Update
from momentap.rules.control import StepControl
from momentap.state import Record

_REAL = np.dtype(np.float64)
#: From this many vectors on, four are summed side by side, so that no multiply-add waits for another.
_LONG = 16


class Direct(Record):
    #: The ones and zeros of the first vector of w.
    mask: int
    #: While this is not 0, the output is formed from the x at this address, and is heard through a secondary path:
    #: its length, and its response with the last tap first. `played` gets the output.
    x: int
    path_taps: int
    path: int
    played: int


def sweep_lanes(size: int, dtype: np.dtype) -> int:
    native = WIDTH // dtype.itemsize
    return 4 * native if size >= _LONG * native else native


@cache
def direct_loop(update: Callable[..., Update], record: np.dtype, dtype: np.dtype, needs: Needs, lanes: int) -> Any:
    """Compile the loop for a rule's `update`."""
    runaway, real = runaway_power(dtype), np.finfo(dtype).dtype.type
    _, reads_overlap, reads_m, has_momentum, has_decay = needs

    def direct(address: int, start: int, stop: int, job: int) -> int:
        plan = private(pointer(address, Plan))
        p, control, own = pointer(plan.numbers, record), pointer(plan.control, StepControl), pointer(plan.own, Direct)
        w, m, inputs, padded = pointer(plan.w, dtype), pointer(plan.m, dtype), plan.inputs, plan.padded
        d, raw_y, steps = pointer(plan.d, dtype), pointer(plan.raw_y, dtype), pointer(plan.step, _REAL)
        chosen = Update(0.0, 0.0)
        for t in range(start, stop + 1):
            first, gain = (t + 1) * inputs - padded, narrowed(chosen.gain, dtype)
            u, heard = ahead(pointer(plan.frames, dtype), first), ahead(pointer(own.x or plan.frames, dtype), first)
            outputs = velocities = overlaps = fill(dtype.type(0), lanes)
            before, i = load(u, -inputs, lanes) * load(pointer(own.mask, dtype), 0, lanes), 0
            while True:
                weights, velocity, direction = load(w, i, lanes), load(m, i, lanes), conjugate(before)
                if chosen.step:
                    if has_decay:
                        weights = weights * real(chosen.decay)
                    if has_momentum:
                        velocity = fma(gain, direction, velocity * real(chosen.momentum))
                        store(m, i, velocity)
                    weights = weights + velocity if has_momentum else fma(gain, direction, weights)
                    store(w, i, weights)
                outputs = fma(weights, load(heard, i, lanes), outputs)
                if reads_m:
                    velocities = fma(velocity, load(u, i, lanes), velocities)
                if reads_overlap:
                    overlaps = fma(direction, load(u, i, lanes), overlaps)
                i += lanes
                if i >= padded:
                    break
                before = load(u, i - inputs, lanes)
            if t == stop:
                break

            y = total(outputs)
            if own.x:
                played, path, earlier = pointer(own.played, dtype), pointer(own.path, dtype), own.path_taps - 1
                played[t] = y
                y = path[earlier] * y + dot(path, ahead(played, t - earlier), earlier)
            chosen = Update(0.0, 0.0)
            if job:
                error, energy = d[t] if job == GIVEN else clipped(d[t] - y, control), pointer(plan.energy, _REAL)[t]
                seen = y - y if job == GIVEN else y
                chosen = update(p, Sample(error, energy, total(overlaps), total(velocities), seen), control)
            raw_y[t], steps[t] = y, chosen.step
        return int(not abs(chosen.gain) < runaway)

    return routine(direct)
