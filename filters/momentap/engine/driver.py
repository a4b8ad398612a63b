"""The compiled code around a rule's loop: ‖u‖², the guard, the check for divergence and the monitor's marks.

It is compiled once for each dtype, and calls the loop by address.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.compile import entry
from momentap.engine.guard import GUARD, HOP, forget, review
from momentap.engine.plan import BETA, GAIN, KEEP, MOVING, PLAN
from momentap.engine.vectors import (
    NO_DENORMALS,
    ahead,
    call,
    conjugate,
    fma,
    load,
    pointer,
    swap_float_mode,
    total,
)
from momentap.signals import sample_limit

#: What the driver can be asked to do. WEIGHTS writes them to the address given as `start`.
HOLD, ADAPT, WEIGHTS, MEASURE = range(4)
#: What the block-exact part can be asked to do.
TURN, FOLD, UNPACK, REBUILD, REFRESH = range(5)

_REAL, _BYTE = np.dtype(np.float64), np.dtype(np.uint8)


@cache
def driver(dtype: np.dtype) -> Callable[[int, int, int, int], int]:
    """The entry point: (plan, start, stop, job) gives 1 for success, and 0 for divergence."""
    runaway, itemsize = (1e5 * sample_limit(dtype)) ** 2, dtype.itemsize

    def drive(address: int, start: int, stop: int, job: int) -> int:
        plan = pointer(address, PLAN)
        guard = pointer(plan.guard, GUARD)
        if job == WEIGHTS:
            _write_weights(plan, address, stop, start, dtype)
            return 1
        if job == MEASURE:
            guard.energy = guard.energy_peak = _energy(plan, start - 1, dtype)
            return 1
        mode = swap_float_mode(NO_DENORMALS)
        period = HOP if guard.on else plan.block if plan.block else plan.stride if plan.marking else 1024
        sound = True
        while sound and start < stop:
            end = min(stop, start + period - ((start - plan.lead) & (period - 1)))
            taken = end - plan.lead
            if plan.measuring:
                _slide_energy(plan, guard, start, end, dtype)
            call(plan.loop, address, start, end, job)
            if guard.on:
                _publish_guarded(plan, guard, start, end, job, runaway, dtype)
                if taken & (HOP - 1) == 0 and _review(plan, guard, end, job, runaway, dtype):
                    _clear(plan)
            else:
                sound = _publish(plan, start, end, runaway, dtype)
            if plan.block and taken & (plan.block - 1) == 0:
                call(plan.turn, address, end, TURN, 0)
            if plan.marking and taken & (plan.stride - 1) == 0:
                mark = plan.marks + (taken // plan.stride - 1) * plan.taps * plan.inputs * itemsize
                _write_weights(plan, address, end, mark, dtype)
            start = end
        swap_float_mode(mode)
        # The last update shows in no output yet.
        return int(sound and (guard.on != 0 or abs(pointer(plan.pending, dtype)[GAIN]) < runaway))

    return entry(drive)


def power(value: Any) -> float:
    """|value|², in double precision."""
    real, imag = np.float64(value.real), np.float64(value.imag)
    return real * real + imag * imag


def _energy(plan: Any, newest: int, dtype: Any) -> float:
    u = ahead(pointer(plan.frames, dtype), (newest + 1 - plan.taps) * plan.inputs)
    energy = 0.0
    for i in range(plan.taps * plan.inputs):
        energy += power(u[i])
    return energy


def _slide_energy(plan: Any, guard: Any, start: int, stop: int, dtype: Any) -> None:
    x, energies, inputs = pointer(plan.frames, dtype), pointer(plan.energy, _REAL), plan.inputs
    energy, peak, size, lead = guard.energy, guard.energy_peak, plan.taps * inputs, plan.lead
    for t in range(start, stop):
        change = power(x[t * inputs]) - power(x[t * inputs - size])
        if inputs > 1:
            for i in range(t * inputs + 1, (t + 1) * inputs):
                change += power(x[i]) - power(x[i - size])
        energy += change
        peak = max(peak, energy)
        # A sliding sum keeps the rounding error of its loudest moment, so sum afresh after a fall of 30 dB.
        if energy < 1e-3 * peak or t == lead:
            energy = peak = _energy(plan, t, dtype)
        energies[t] = energy
    guard.energy, guard.energy_peak = energy, peak


def _publish(plan: Any, start: int, stop: int, runaway: float, dtype: Any) -> bool:
    inner, d = pointer(plan.inner, dtype), pointer(plan.d, dtype)
    y, e = pointer(plan.y, dtype), pointer(plan.e, dtype)
    faults = 0
    for t in range(start, stop):
        y[t], e[t] = inner[t], d[t] - inner[t]
        faults |= not power(inner[t]) < runaway
    return faults == 0


def _publish_guarded(plan: Any, guard: Any, start: int, stop: int, job: int, runaway: float, dtype: Any) -> None:
    inner, d = pointer(plan.inner, dtype), pointer(plan.d, dtype)
    y, e = pointer(plan.y, dtype), pointer(plan.e, dtype)
    gate, zero = dtype.type(guard.gate), dtype.type(0)
    usual = guard.dd if job == ADAPT and guard.dd > 0 else runaway
    for t in range(start, stop):
        # Until the next review, an output that would make d 16 dB louder is dropped.
        output = gate * inner[t]
        output = output if power(output) <= min(40 * (power(d[t]) + usual), runaway) else zero
        y[t], e[t] = output, d[t] - output


def _review(plan: Any, guard: Any, end: int, job: int, runaway: float, dtype: Any) -> bool:
    d, y = load(pointer(plan.d, dtype), end - HOP, HOP), load(pointer(plan.inner, dtype), end - HOP, HOP)
    e = d - y
    yy = total(conjugate(y) * y).real / HOP
    if not yy < runaway:
        forget(guard)
        return True
    if job != ADAPT:
        return False
    frames, squares = pointer(plan.frames, dtype), d * 0
    for i in range((end - HOP) * plan.inputs, end * plan.inputs, HOP):
        x = load(frames, i, HOP)
        squares = fma(conjugate(x), x, squares)
    dd, ee = total(conjugate(d) * d).real / HOP, total(conjugate(e) * e).real / HOP
    return review(guard, dd, ee, yy, total(conjugate(e) * y).real / HOP, total(squares).real / HOP * plan.taps)


def _clear(plan: Any) -> None:
    learnt = pointer(plan.learnt, _BYTE)
    for i in range(plan.learnt_bytes):
        learnt[i] = 0


def _write_weights(plan: Any, address: int, index: int, target: int, dtype: Any) -> None:
    """Write the weights before sample `index`, as (inputs, taps), with the pending update and the gate applied."""
    out, pending, inputs = pointer(target, dtype), pointer(plan.pending, dtype), plan.inputs
    w, m = ahead(pointer(plan.w, dtype), plan.padded), ahead(pointer(plan.m, dtype), plan.padded)
    u = ahead(pointer(plan.frames, dtype), index * inputs)
    gain, beta, keep, moving = pending[GAIN], pending[BETA], pending[KEEP], pending[MOVING] != 0
    for column in range(inputs):
        for tap in range(plan.near):
            i = column - (tap + 1) * inputs
            out[column * plan.taps + tap] = keep * w[i] + (beta * m[i] + gain * np.conj(u[i])) if moving else w[i]
    if plan.block:
        call(plan.turn, address, index, UNPACK, target)
    gate = pointer(plan.guard, GUARD).gate
    if gate != 1:
        for i in range(plan.taps * inputs):
            out[i] *= gate
