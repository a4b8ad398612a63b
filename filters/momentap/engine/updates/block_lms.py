"""The engine of block LMS.

The weights rest within a block, so its outputs are a convolution and its gradient a correlation, and both keep
their sums in registers. Every sum runs in one fixed order, however the samples arrive.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.control import clipped
from momentap.engine.memory import Directory, Layout, in_tap_order
from momentap.engine.time.base import TimeEngine
from momentap.engine.time.plan import Plan
from momentap.engine.updates.stepwise import REAL, dot, expose_overflow
from momentap.jit.compile import routine
from momentap.jit.vectors import Pointer, ahead, conjugate, fma, load, pointer, store
from momentap.rules.base import Rule
from momentap.rules.control import StepControl
from momentap.rules.steps import leak_decay
from momentap.scalars import squared
from momentap.sizes import Sizes
from momentap.state import Record

#: Sums formed at a time. Those past the last sample or weight are never used.
_SPAN = 32


class _Block(Record):
    """The block so far: its samples, Σ|e|² and Σ‖u‖². `step` is the one that the block before took."""

    count: float
    errors: float
    energies: float
    step: float


class _Own(Record):
    block: int
    gradient: int


class BlockLMSEngine(TimeEngine):
    """Sums e conj(u) in `gradient`, and adds that to the weights when the block is full. Held samples do not count."""

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        super().__init__(buffer, rule, sizes)
        block, gradient = self.arrays["block"], self.arrays["gradient"]
        self.plan.enter(own=Directory(_Own, block=block, gradient=gradient))
        self.kept |= {"block": block, "gradient": in_tap_order(gradient[: sizes.size], sizes.inputs)}

    def learnt(self) -> dict[str, Layout]:
        room = -(-self.sizes.size // _SPAN) * _SPAN
        return {"block": Layout(1, _Block.dtype), "gradient": Layout(room, self.sizes.dtype)}

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.kept["block"][:] = self.kept["gradient"][:] = 0

    def loop(self) -> Any:
        return _loop(self.record, self.sizes.dtype)


@cache
def _loop(record: np.dtype, dtype: np.dtype) -> Any:
    real = np.finfo(dtype).dtype.type

    def block_lms(address: int, start: int, stop: int, adapt: int) -> int:
        plan = pointer(address, Plan)
        p, control, size = pointer(plan.numbers, record), pointer(plan.control, StepControl), plan.taps * plan.inputs
        own = pointer(plan.own, _Own)
        block, gradient = pointer(own.block, _Block), pointer(own.gradient, dtype)
        w, u = ahead(pointer(plan.w, dtype), plan.padded - size), ahead(pointer(plan.frames, dtype), plan.inputs - size)
        d, y, e = pointer(plan.d, dtype), pointer(plan.raw_y, dtype), pointer(plan.e, dtype)
        steps, energies = pointer(plan.step, REAL), pointer(plan.energy, REAL)
        while start < stop:
            end = start + int(min(stop - start, max(1, p.block - max(0, block.count)))) if adapt else stop
            if plan.inputs == 1 and p.block >= _SPAN // 2:
                _convolve(w, u, y, start, end, size)
            else:
                for t in range(start, end):
                    y[t] = dot(w, ahead(u, t * plan.inputs), size, False)
            step = 0.0 if not adapt else block.step if control.on else p.step
            for t in range(start, end):
                e[t], steps[t] = d[t] - y[t], step
            if adapt:
                for t in range(start, end if control.on else start):
                    e[t] = clipped(e[t], control)
                    block.errors += squared(e[t])
                    block.energies += energies[t]
                _correlate(plan, gradient, u, e, start, end)
                block.count += end - start
            if adapt and block.count >= p.block:
                block.step = _chosen_step(block, control, gradient, size) if control.on else p.step
                gain, decay = real(block.step), real(leak_decay(p, block.step, block.energies, control))
                for i in range(size):
                    w[i] = decay * w[i] + gain * gradient[i]
                    gradient[i] = 0
                block.count = block.errors = block.energies = 0
            start = end
        expose_overflow(plan, w, stop, dtype)
        return 0

    return routine(block_lms)


def _convolve(w: Pointer, u: Pointer, y: Pointer, start: int, stop: int, size: int) -> None:
    for t in range(start, stop, _SPAN):
        sums = load(u, t, _SPAN) * w[0]
        for i in range(1, size):
            sums = fma(w[i], load(u, t + i, _SPAN), sums)
        store(y, t, sums)


def _correlate(plan: Plan, gradient: Pointer, u: Pointer, e: Pointer, start: int, stop: int) -> None:
    size, inputs = plan.taps * plan.inputs, plan.inputs
    for i in range(0, size, _SPAN):
        sums = load(gradient, i, _SPAN)
        for t in range(start, stop):
            sums = fma(e[t], conjugate(load(u, t * inputs + i, _SPAN)), sums)
        store(gradient, i, sums)


def _chosen_step(block: _Block, control: StepControl, gradient: Pointer, size: int) -> float:
    """Without noise, the step Σ|e|²/‖gradient‖² lands nearest to the true weights (Polyak, 1969). Take a share."""
    slope = 0.0
    for i in range(size):
        slope += squared(gradient[i])
    usual = max(block.energies / block.count, control.input_level) + control.tiny
    curvature = max(slope / block.errors, usual) if block.errors > 0 else usual
    return control.step / (curvature * (1 + control.regularisation / usual))
