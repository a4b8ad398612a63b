"""The loop of the rules whose update is not a multiple of u: it forms y, and leaves the rest to the rule's engine."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.guard import GUARD
from momentap.engine.plan import PLAN
from momentap.engine.sample import SampleEngine
from momentap.jit.compile import routine
from momentap.jit.vectors import ahead, conjugate, fma, load, pointer, store, total

#: Numbers that a loop over weights takes at a time.
LANES = 8
REAL = np.dtype(np.float64)

Learner = Callable[..., float]


class StepwiseEngine(SampleEngine):
    """A sample engine whose subclass gives the update alone."""

    @staticmethod
    def learner(update: Callable[..., Any], dtype: np.dtype) -> Learner:
        """Make the function (plan, p, guard, w, u, d, e, energy, adapt) that is compiled into the loop.

        It changes w in place, unless `adapt` is 0, and returns the step in force. w and u point to taps · inputs
        numbers, oldest first. `update` is the rule's, and `p` has its constants and variables.
        """
        raise NotImplementedError

    def loop(self) -> Any:
        return _loop(self.learner, self.rule.update, self.record, self.buffer.dtype)


@cache
def _loop(learner: Callable[..., Learner], update: Callable[..., Any], record: np.dtype, dtype: np.dtype) -> Any:
    learn = learner(update, dtype)

    def stepwise(address: int, start: int, stop: int, adapt: int) -> int:
        plan = pointer(address, PLAN)
        p, guard, size = pointer(plan.numbers, record), pointer(plan.guard, GUARD), plan.taps * plan.inputs
        w, frames = ahead(pointer(plan.w, dtype), plan.padded - size), pointer(plan.frames, dtype)
        d, inner = pointer(plan.d, dtype), pointer(plan.inner, dtype)
        steps, energies = pointer(plan.step, REAL), pointer(plan.energy, REAL)
        for t in range(start, stop):
            u = ahead(frames, (t + 1) * plan.inputs - size)
            inner[t] = y = dot(w, u, size, False)
            steps[t] = learn(plan, p, guard, w, u, d[t], d[t] - y, energies[t], adapt)
        expose_overflow(plan, w, stop, dtype)
        return 0

    return routine(stepwise, reorder=True)


def expose_overflow(plan: Any, w: Any, stop: int, dtype: Any) -> None:
    """Make the last output NaN if the update after it overflowed, so that this call is the one to fail."""
    if not pointer(plan.guard, GUARD).on:
        size = plan.taps * plan.inputs
        u = ahead(pointer(plan.frames, dtype), stop * plan.inputs - size)
        if not abs(dot(w, u, size, False)) < np.inf:
            pointer(plan.inner, dtype)[stop - 1] = np.nan


def dot(a: Any, b: Any, size: int, conjugated: bool) -> Any:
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


def add(target: Any, gain: Any, u: Any, size: int) -> None:
    """target += gain·conj(u)."""
    whole = size & -LANES
    for i in range(0, whole, LANES):
        store(target, i, fma(gain, conjugate(load(u, i, LANES)), load(target, i, LANES)))
    while whole < size:
        target[whole] += gain * u[whole].conjugate()
        whole += 1
