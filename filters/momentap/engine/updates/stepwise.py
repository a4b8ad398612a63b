"""The loop of the rules whose update is not a multiple of u: it forms y, and leaves the rest to the rule's engine."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from momentap.engine.time.base import TimeEngine
from momentap.engine.time.plan import Plan
from momentap.jit.compile import routine
from momentap.jit.vectors import (
    Pointer,
    ahead,
    conjugate,
    fma,
    load,
    pointer,
    store,
    total,
)
from momentap.rules.base import Numbers, Update
from momentap.rules.control import StepControl

#: Numbers that a loop over weights takes at a time.
LANES = 8
REAL = np.dtype(np.float64)


class Now(NamedTuple):
    """One sample. `w` and `u` point to taps · inputs numbers, oldest first."""

    w: Pointer
    u: Pointer
    d: Any
    e: Any
    energy: float
    adapt: int


Learner = Callable[[Plan, Numbers, StepControl, Now], float]


class StepwiseEngine(TimeEngine):
    """An engine whose subclass gives the update alone."""

    @staticmethod
    def learner(update: Callable[..., Update], dtype: np.dtype) -> Learner:
        """Make the function that is compiled into the loop, given the rule's `update` if it has one.

        It changes w in place, unless `adapt` is 0, and returns the step in force.
        """
        raise NotImplementedError

    def loop(self) -> Any:
        return _loop(self.learner, getattr(type(self.rule), "update", None), self.record, self.sizes.dtype)


@cache
def _loop(learner: Callable[..., Learner], update: Callable[..., Update], record: np.dtype, dtype: np.dtype) -> Any:
    learn = learner(update, dtype)

    def stepwise(address: int, start: int, stop: int, adapt: int) -> int:
        plan = pointer(address, Plan)
        p, control, size = pointer(plan.numbers, record), pointer(plan.control, StepControl), plan.taps * plan.inputs
        w, frames = ahead(pointer(plan.w, dtype), plan.padded - size), pointer(plan.frames, dtype)
        d, raw_y = pointer(plan.d, dtype), pointer(plan.raw_y, dtype)
        steps, energies = pointer(plan.step, REAL), pointer(plan.energy, REAL)
        for t in range(start, stop):
            u = ahead(frames, (t + 1) * plan.inputs - size)
            raw_y[t] = y = dot(w, u, size, False)
            steps[t] = learn(plan, p, control, Now(w, u, d[t], d[t] - y, energies[t], adapt))
        expose_overflow(plan, w, stop, dtype)
        return 0

    return routine(stepwise, reorder=True)


def expose_overflow(plan: Plan, w: Pointer, stop: int, dtype: np.dtype) -> None:
    """Make the last output NaN if the update after it overflowed, so that this call is the one to fail."""
    if not pointer(plan.control, StepControl).on:
        size = plan.taps * plan.inputs
        u = ahead(pointer(plan.frames, dtype), stop * plan.inputs - size)
        if not abs(dot(w, u, size, False)) < np.inf:
            pointer(plan.raw_y, dtype)[stop - 1] = np.nan


def dot(a: Pointer, b: Pointer, size: int, conjugated: bool) -> Any:
    """Σ a·b, or Σ a·conj(b)."""
    whole, result = size & -LANES, a[0] - a[0]
    if whole:
        sums = load(a, 0, LANES) * 0
        for i in range(0, whole, LANES):
            other = load(b, i, LANES)
            sums = fma(load(a, i, LANES), conjugate(other) if conjugated else other, sums)
        result = total(sums)
    while whole < size:
        result += a[whole] * (b[whole].conjugate() if conjugated else b[whole])
        whole += 1
    return result


def add(target: Pointer, gain: complex, u: Pointer, size: int) -> None:
    """target += gain·conj(u)."""
    whole = size & -LANES
    for i in range(0, whole, LANES):
        store(target, i, fma(gain, conjugate(load(u, i, LANES)), load(target, i, LANES)))
    while whole < size:
        target[whole] += gain * u[whole].conjugate()
        whole += 1
