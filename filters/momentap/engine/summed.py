"""The engine of block LMS.

The weights rest within a block, so its outputs are a convolution and its gradient a correlation, and both keep
their sums in registers. Every sum runs in one fixed order, however the samples arrive.
"""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.engine.direct import clipped
from momentap.engine.guard import GUARD
from momentap.engine.plan import PLAN
from momentap.engine.sample import SampleEngine
from momentap.engine.stepwise import REAL, dot, expose_overflow
from momentap.jit.compile import routine
from momentap.jit.vectors import ahead, conjugate, fma, load, pointer, store
from momentap.rules.scalars import squared

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.buffer import SampleBuffer

#: The block so far: its samples, Σ|e|² and Σ‖u‖². `step` is the one that the block before took.
_BLOCK = np.dtype([(name, np.float64) for name in ("count", "errors", "energies", "step")])
#: Sums formed at a time. Those past the last sample or weight are never used.
_SPAN = 32


class SummedEngine(SampleEngine):
    """Sums e conj(u) in `gradient`, and adds that to the weights when the block is full. Held samples do not count."""

    def __init__(self, buffer: "SampleBuffer", config: "Config") -> None:
        room = -(-config.size // _SPAN) * _SPAN
        super().__init__(
            buffer, config, {"block": (_BLOCK.itemsize // 8, np.float64), "gradient": (room, buffer.dtype)}
        )
        self.state["gradient"] = self.arrays["gradient"][: config.size]

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.state["block"][:] = self.state["gradient"][:] = 0

    def loop(self) -> Any:
        return _loop(self.record, self.buffer.dtype)


@cache
def _loop(record: np.dtype, dtype: np.dtype) -> Any:
    real = np.finfo(dtype).dtype.type

    def summed(address: int, start: int, stop: int, adapt: int) -> int:
        plan = pointer(address, PLAN)
        p, guard, size = pointer(plan.numbers, record), pointer(plan.guard, GUARD), plan.taps * plan.inputs
        block, gradient = pointer(plan.own, _BLOCK), pointer(plan.own + 64, dtype)
        w, u = ahead(pointer(plan.w, dtype), plan.padded - size), ahead(pointer(plan.frames, dtype), plan.inputs - size)
        d, y, e = pointer(plan.d, dtype), pointer(plan.inner, dtype), pointer(plan.e, dtype)
        steps, energies = pointer(plan.step, REAL), pointer(plan.energy, REAL)
        while start < stop:
            end = start + int(min(max(p.block - max(block.count, 0), 1), stop - start)) if adapt else stop
            if plan.inputs == 1 and p.block >= _SPAN // 2:
                _convolve(w, u, y, start, end, size)
            else:
                for t in range(start, end):
                    y[t] = dot(w, ahead(u, t * plan.inputs), size, False)
            step = 0.0 if not adapt else block.step if guard.on else p.step
            for t in range(start, end):
                e[t], steps[t] = d[t] - y[t], step
            if adapt:
                for t in range(start, end if guard.on else start):
                    e[t] = clipped(e[t], guard)
                    block.errors += squared(e[t])
                    block.energies += energies[t]
                _correlate(gradient, u, e, start, end, size, plan.inputs)
                block.count += end - start
            if adapt and block.count >= p.block:
                block.step = _chosen_step(block, guard, gradient, size) if guard.on else p.step
                gain = real(block.step)
                for i in range(size):
                    w[i] += gain * gradient[i]
                    gradient[i] = 0
                block.count = block.errors = block.energies = 0
            start = end
        expose_overflow(plan, w, stop, dtype)
        return 0

    return routine(summed)


def _convolve(w: Any, u: Any, y: Any, start: int, stop: int, size: int) -> None:
    for t in range(start, stop, _SPAN):
        sums = load(u, t, _SPAN) * w[0]
        for i in range(1, size):
            sums = fma(w[i], load(u, t + i, _SPAN), sums)
        store(y, t, sums)


def _correlate(gradient: Any, u: Any, e: Any, start: int, stop: int, size: int, inputs: int) -> None:
    for i in range(0, size, _SPAN):
        sums = load(gradient, i, _SPAN)
        for t in range(start, stop):
            sums = fma(e[t], conjugate(load(u, t * inputs + i, _SPAN)), sums)
        store(gradient, i, sums)


def _chosen_step(block: Any, guard: Any, gradient: Any, size: int) -> Any:
    """Without noise, the step Σ|e|²/‖gradient‖² lands nearest to the true weights (Polyak, 1969). Take a share."""
    slope = 0.0
    for i in range(size):
        slope += squared(gradient[i])
    usual = max(block.energies / block.count, guard.level) + guard.tiny
    curvature = max(slope / block.errors, usual) if block.errors > 0 else usual
    return guard.step / (curvature * (1 + guard.floor / usual))
