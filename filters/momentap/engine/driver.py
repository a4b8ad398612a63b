"""The compiled code around a rule's loop: ‖u‖², the guard, the check for divergence and the monitor's marks.

It is compiled once for each dtype, and calls the loop by address.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.guard import GUARD, HOP, forget, review
from momentap.engine.plan import BETA, GAIN, KEEP, MOVING, PLAN
from momentap.jit.compile import entry
from momentap.jit.vectors import (
    NO_DENORMALS,
    ahead,
    call,
    conjugate,
    fma,
    load,
    pointer,
    store,
    swap_float_mode,
    total,
)
from momentap.pipeline.validation import sample_limit

#: What the driver can be asked to do. WEIGHTS writes them to the address given as `start`.
HOLD, ADAPT, WEIGHTS, MEASURE = range(4)
#: What the block-exact part can be asked to do.
TURN, UNPACK, OUTPUTS, SPECTRA, LAGS = range(5)

_REAL, _BYTE = np.dtype(np.float64), np.dtype(np.uint8)
# A sliding sum keeps the rounding error of its loudest moment, so it is summed afresh once ‖u‖² has fallen this far.
_FALL = 0.01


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
            _measure(plan, guard, start - 1, dtype)
            return 1
        mode = swap_float_mode(NO_DENORMALS)
        period = HOP if guard.on else plan.block if plan.block else plan.stride if plan.marking else 1024
        sound = True
        while sound and start < stop:
            end = min(stop, start + period - ((start - plan.lead) & (period - 1)))
            fresh = False
            if plan.sliding:
                end, fresh = _slide_products(plan, guard, start, end, dtype)
            elif plan.measuring:
                _slide_energy(plan, guard, start, end, dtype)
            taken = end - plan.lead
            call(plan.loop, address, start, end, job)
            if fresh:
                call(plan.turn, address, end, LAGS, 0)
            if guard.on:
                _publish_guarded(plan, guard, start, end, job, runaway, dtype)
                if taken & (HOP - 1) == 0 and _review(plan, guard, end, job, runaway, dtype):
                    _clear(plan)
            else:
                sound = _publish(plan, start, end, runaway, dtype)
            if plan.block and taken & (plan.block - 1) == 0:
                call(plan.turn, address, end, TURN, 0)
            if plan.marking and taken & (plan.stride - 1) == 0:
                mark = plan.weight_snapshots + (taken // plan.stride - 1) * plan.taps * plan.inputs * itemsize
                _write_weights(plan, address, end, mark, dtype)
            start = end
        swap_float_mode(mode)
        # The last update shows in no output yet.
        return int(sound and (guard.on != 0 or abs(pointer(plan.pending, dtype)[GAIN]) < runaway))

    return entry(drive)


def power(value: Any) -> float:
    """|value|², in double precision."""
    real, imag = np.float64(value.real), np.float64(value.imag)
    return real * real + imag * imag if imag else real * real


def _measure(plan: Any, guard: Any, newest: int, dtype: Any) -> None:
    """Sum ‖u‖² and the overlap afresh."""
    u = ahead(pointer(plan.frames, dtype), (newest + 1 - plan.taps) * plan.inputs)
    energy, overlap = power(u[0]), 0.0
    for i in range(1, plan.taps * plan.inputs):
        energy += power(u[i])
        overlap += np.float64(u[i].real) * u[i - 1].real
    guard.energy, guard.energy_peak, guard.overlap = energy, energy, overlap


def _slide_energy(plan: Any, guard: Any, start: int, stop: int, dtype: Any) -> None:
    x, energies, inputs = pointer(plan.frames, dtype), pointer(plan.energy, _REAL), plan.inputs
    size = plan.taps * inputs
    for t in range(start, stop):
        change = 0.0
        for i in range(t * inputs, (t + 1) * inputs):
            change += power(x[i]) - power(x[i - size])
        guard.energy += change
        guard.energy_peak = max(guard.energy_peak, guard.energy)
        if guard.energy < _FALL * guard.energy_peak or t == plan.lead:
            _measure(plan, guard, t, dtype)
        energies[t] = guard.energy


def _slide_products(plan: Any, guard: Any, start: int, stop: int, dtype: Any) -> tuple[int, bool]:
    """Slide ‖u‖² and the overlap of one real input.

    Return where that stopped, and whether the reason was that the block-exact part must sum its lags afresh.
    """
    x, energies, overlaps = pointer(plan.frames, dtype), pointer(plan.energy, _REAL), pointer(plan.overlap, _REAL)
    energy, peak, overlap, taps, lead = guard.energy, guard.energy_peak, guard.overlap, plan.taps, plan.lead
    previous, gone = np.float64(x[start - 1].real), np.float64(x[start - taps].real)
    for t in range(start, stop):
        new, oldest = np.float64(x[t].real), np.float64(x[t + 1 - taps].real)
        entering = new * previous
        overlaps[t] = overlap + entering
        overlap += entering - oldest * gone
        energies[t] = energy = energy + (new * new - gone * gone)
        peak, previous, gone = max(peak, energy), new, oldest
        if energy < _FALL * peak or t == lead:
            _measure(plan, guard, t, dtype)
            energies[t] = energy = peak = guard.energy
            overlap = guard.overlap
            if plan.block:
                return t + 1, True
    guard.energy, guard.energy_peak, guard.overlap = energy, peak, overlap
    return stop, False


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
    usual = guard.dd if job == ADAPT and (guard.dd > 0 or not guard.proven) else runaway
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
    gain, beta, keep, moving = pending[GAIN], pending[BETA].real, pending[KEEP].real, pending[MOVING] != 0
    for column in range(inputs):
        for tap in range(plan.near):
            i = column - (tap + 1) * inputs
            # These are the loop's own operations, so that holding the weights changes no bit of them.
            weight, direction = load(w, i, 1), conjugate(load(u, i, 1))
            if moving and plan.momentum:
                weight = weight * keep + fma(gain, direction, load(m, i, 1) * beta)
            elif moving:
                weight = fma(gain, direction, weight * keep)
            store(out, column * plan.taps + tap, weight)
    if plan.block:
        call(plan.turn, address, index, UNPACK, target)
    gate = pointer(plan.guard, GUARD).gate
    if gate != 1:
        for i in range(plan.taps * inputs):
            out[i] *= gate
