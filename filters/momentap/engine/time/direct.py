"""The one loop that runs every rule of the common recursion, with a single sweep over the weights a sample.

The sweep applies the previous sample's update and forms this sample's output together. The output is taken
from the weights before that update, plus the update's own share, s·(u·conj(previous u)). So the long sum does not
wait for the previous error, and the processor works on two samples at once.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from momentap.engine.control import clipped
from momentap.engine.time.far import Far
from momentap.engine.time.plan import DECAY, GAIN, MOMENTUM, MOVING, UPDATE_COLUMNS, Plan
from momentap.jit.compile import routine
from momentap.jit.vectors import (
    WIDTH,
    Pointer,
    ahead,
    align_stack,
    conjugate,
    fill,
    first,
    fma,
    load,
    local,
    narrowed,
    pointer,
    pop,
    push,
    store,
    total,
)
from momentap.rules.base import Needs, Sample, Update
from momentap.rules.control import StepControl

_REAL = np.dtype(np.float64)


class Shape(NamedTuple):
    """What a loop is compiled for, so that it leaves out work that the filter does not need."""

    lanes: int  # numbers that the sweep takes at a time
    fixed: int  # the sweep's whole length, so that it is unrolled; or 0 if that is only known at run time
    block: int  # the block length if there are far taps, or 0; see `far.py`
    sliding: bool  # whether there is one real input, whose overlaps the driver supplies
    needs: Needs


def _copy(source: Pointer, target: Pointer, count: int, lanes: int) -> None:
    for i in range(0, count, lanes):
        store(target, i, load(source, i, lanes))


@cache
def direct_loop(update: Callable[..., Update], record: np.dtype, dtype: np.dtype, shape: Shape) -> Any:
    """Compile the loop for a rule's `update`, whose parameters are in a `record`."""
    lanes, fixed, block, sliding, needs = shape
    momentum, reads_m, leaky = needs.momentum, needs.momentum_output, needs.decay
    number, real = dtype.type, np.finfo(dtype).dtype.type

    # Short weights stay in registers. Beyond half of those, the compiler spills as much as is saved.
    resident = 0 < fixed * dtype.itemsize <= WIDTH * WIDTH // 4

    def loop(address: int, start: int, stop: int, adapt: int) -> int:
        align_stack()
        plan = pointer(address, Plan)
        p, control = pointer(plan.numbers, record), pointer(plan.control, StepControl)
        w, m, pending = pointer(plan.w, dtype), pointer(plan.m, dtype), pointer(plan.pending, dtype)
        d, raw_y, steps = pointer(plan.d, dtype), pointer(plan.raw_y, dtype), pointer(plan.step, _REAL)
        energies, slid = pointer(plan.energy, _REAL), pointer(plan.overlap, _REAL)
        inputs, padded = 1 if sliding else plan.inputs, fixed if fixed else plan.padded
        frames, mask = ahead(pointer(plan.frames, dtype), inputs - padded), pointer(plan.mask, dtype)
        gain, beta, keep, moving = pending[GAIN], pending[MOMENTUM].real, pending[DECAY].real, pending[MOVING] != 0
        zeros = fill(number(0), lanes)
        if resident:
            w, m = local(w, fixed), local(m, fixed)
            _copy(pointer(plan.w, dtype), w, fixed, lanes)
            if momentum:
                _copy(pointer(plan.m, dtype), m, fixed, lanes)
        if block:
            far, leaving = pointer(pointer(plan.own, Far).outputs, dtype), ahead(frames, padded - plan.taps)
            far_outputs, far_velocities = load(far, 0, block), load(far, block, block)
            lags = load(pointer(pointer(plan.own, Far).lags, dtype), 0, block)
            gains = ahead(
                pointer(pointer(plan.own, Far).updates, dtype),
                UPDATE_COLUMNS * (((start - plan.history) & (block - 1)) - start),
            )

        for t in range(start, stop):
            u = ahead(frames, t * inputs)
            outputs = velocities = overlaps = zeros
            y = m_output = number(0)
            if moving:
                now, before, i = load(u, 0, lanes), load(u, -inputs, lanes), 0
                if not block:
                    before = before * load(mask, 0, lanes)
                while True:
                    weights, direction = load(w, i, lanes), conjugate(before)
                    if leaky:
                        weights = weights * keep
                    if momentum:
                        carried = load(m, i, lanes) * beta
                        if reads_m:
                            velocities = fma(carried, now, velocities)
                        outputs = fma(weights if reads_m else weights + carried, now, outputs)
                        velocity = fma(gain, direction, carried)
                        store(m, i, velocity)
                        store(w, i, weights + velocity)
                    else:
                        outputs = fma(weights, now, outputs)
                        store(w, i, fma(gain, direction, weights))
                    if not sliding:
                        overlaps = fma(direction, now, overlaps)
                    i += lanes
                    if i >= padded:
                        break
                    # A shuffle is cheaper than a second load that straddles cache lines.
                    following = load(u, i, lanes)
                    now, before = following, push(now, following) if sliding else load(u, i - inputs, lanes)
                overlap = number(slid[t]) if sliding else total(overlaps)
                if block:
                    if leaky:
                        far_outputs = far_outputs * keep
                    y = first(far_outputs)
                    if momentum:
                        far_velocities = far_velocities * beta
                        m_output = first(far_velocities)
                        far_velocities = fma(gain, lags, far_velocities)
                        far_outputs = far_outputs + far_velocities
                    else:
                        far_outputs = fma(gain, lags, far_outputs)
                if reads_m:
                    m_output += total(velocities)
                # The update's own share comes last, since it is what waits for the previous error.
                y = (y + m_output if block or reads_m else -number(0)) + total(outputs) + gain * overlap
                m_output += gain * overlap
            else:
                for i in range(0, padded, lanes):
                    outputs = fma(load(w, i, lanes), load(u, i, lanes), outputs)
                    if reads_m:
                        velocities = fma(load(m, i, lanes), load(u, i, lanes), velocities)
                y, m_output, overlap = total(outputs), total(velocities), number(0)
                if block:
                    y, m_output = y + first(far_outputs), m_output + first(far_velocities)
            raw_y[t] = y

            if block:
                noted = ahead(gains, UPDATE_COLUMNS * t)
                noted[GAIN], noted[MOMENTUM], noted[DECAY], noted[MOVING] = gain, beta, keep, moving
                lags = fma(u[-1], load(u, 0, block), fma(-leaving[t - 1], load(leaving, t, block), lags))
                far_outputs = pop(far_outputs)
                if momentum:
                    far_velocities = pop(far_velocities)

            step, gain, beta, keep = 0.0, number(0), real(0), real(0)
            if adapt:
                chosen = update(p, Sample(clipped(d[t] - y, control), energies[t], overlap, m_output), control)
                step, gain = chosen.step, narrowed(chosen.gain, dtype)
                beta, keep = real(chosen.momentum), real(chosen.decay)
            steps[t], moving = step, step != 0

        pending[GAIN], pending[MOMENTUM], pending[DECAY], pending[MOVING] = gain, beta, keep, moving
        if resident:
            _copy(w, pointer(plan.w, dtype), fixed, lanes)
            if momentum:
                _copy(m, pointer(plan.m, dtype), fixed, lanes)
        if block:
            store(far, 0, far_outputs)
            store(pointer(pointer(plan.own, Far).lags, dtype), 0, lags)
            if momentum:
                store(far, block, far_velocities)
        return 0

    return routine(loop)
