"""The compiled code around a rule's loop: ‖u‖², step control, the check for divergence, and weight snapshots.

It is compiled once for each dtype, and calls the loop by address.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.base import ADAPT, GIVEN
from momentap.engine.control import HOP, Hop, forget, update_control
from momentap.engine.gate import gated
from momentap.engine.time.plan import Plan, Sums
from momentap.jit.compile import routine
from momentap.jit.vectors import (
    NO_DENORMALS,
    Pointer,
    ahead,
    call,
    conjugate,
    fill,
    fma,
    load,
    pointer,
    swap_float_mode,
    total,
)
from momentap.rules.control import StepControl
from momentap.scalars import squared
from momentap.sizes import sample_limit

#: The jobs beyond HOLD and ADAPT. WEIGHTS writes them to the address given as `start`.
WEIGHTS, MEASURE = range(2, 4)

_REAL, _BYTE = np.dtype(np.float64), np.dtype(np.uint8)
#: A sliding sum keeps the rounding error of its loudest moment, so it is summed afresh once ‖u‖² has fallen this far.
FALL = 0.01
#: An output this many times the largest sample has diverged.
_RUNAWAY = 1e5
#: Until its hop ends, an output is dropped if it has this many times the power of d: 16 dB.
_LOUDEST = 40
#: Samples in a run that nothing else cuts short. They fit the first-level cache.
_LONGEST_RUN = 1024
#: Inputs whose squares are summed side by side.
_LANES = 8


def runaway_power(dtype: np.dtype) -> float:
    return (_RUNAWAY * sample_limit(dtype)) ** 2


@cache
def driver(dtype: np.dtype) -> Any:
    """The routine that `Engine.driver` describes."""
    runaway, itemsize = runaway_power(dtype), dtype.itemsize

    def drive(address: int, start: int, stop: int, job: int) -> int:
        plan = pointer(address, Plan)
        control = pointer(plan.control, StepControl)
        if job == WEIGHTS:
            _write_weights(plan, stop, start, dtype)
            return 0
        if job == MEASURE:
            _measure(plan, start - 1, dtype)
            return 0
        mode = swap_float_mode(NO_DENORMALS)
        period = HOP if control.on else plan.stride if plan.monitored else _LONGEST_RUN
        plan.start, plan.stop, sound = start, stop, True
        while sound and start < stop:
            end = min(stop, start + period - ((start - plan.history) & (period - 1)))
            if plan.measuring:
                _slide_energy(plan, start, end, dtype)
            loop = plan.loop_for_errors if job == GIVEN else plan.loop
            taken, overflowed = end - plan.history, call(loop, address, start, end, job)
            if control.on:
                _publish_gated(plan, start, end, job, runaway, dtype)
                if taken & (HOP - 1) == 0 and _end_hop(plan, end, job, runaway, dtype):
                    _clear(plan)
            else:
                sound = _publish(plan, start, end, runaway, dtype) and not overflowed
            if plan.monitored and taken & (plan.stride - 1) == 0:
                row = plan.weight_snapshots + (taken // plan.stride - 1) * plan.taps * plan.inputs * itemsize
                _write_weights(plan, end, row, dtype)
                for i in range(plan.taps * plan.inputs if overflowed else 0):  # They are about to be cleared.
                    pointer(row, dtype)[i] = 0
            start = end
        swap_float_mode(mode)
        return int(not sound)

    return routine(drive)


def _measure(plan: Plan, newest: int, dtype: np.dtype) -> None:
    """Sum ‖u‖² afresh."""
    u, sums = ahead(pointer(plan.frames, dtype), (newest + 1 - plan.taps) * plan.inputs), pointer(plan.sums, Sums)
    sums.energy = 0.0
    for tap in range(plan.taps):
        sums.energy += _power(ahead(u, tap * plan.inputs), plan.inputs)
    sums.energy_peak = sums.energy


def _power(row: Pointer, inputs: int) -> float:
    """Σ|x|² over one sample of every input."""
    power, whole = 0.0, inputs & -_LANES
    if whole:
        squares = fill(row[0] - row[0], _LANES)
        for i in range(0, whole, _LANES):
            squares = fma(conjugate(load(row, i, _LANES)), load(row, i, _LANES), squares)
        power += total(squares).real
    for i in range(whole, inputs):
        power += squared(row[i])
    return power


def _slide_energy(plan: Plan, start: int, stop: int, dtype: np.dtype) -> None:
    x, energies, inputs = pointer(plan.frames, dtype), pointer(plan.energy, _REAL), plan.inputs
    size, sums = plan.taps * inputs, pointer(plan.sums, Sums)
    for t in range(start, stop):
        sums.energy += _power(ahead(x, t * inputs), inputs) - _power(ahead(x, t * inputs - size), inputs)
        sums.energy_peak = max(sums.energy_peak, sums.energy)
        if sums.energy < FALL * sums.energy_peak or t == plan.history:
            _measure(plan, t, dtype)
        energies[t] = sums.energy


def _publish(plan: Plan, start: int, stop: int, runaway: float, dtype: np.dtype) -> bool:
    raw_y, d = pointer(plan.raw_y, dtype), pointer(plan.d, dtype)
    y, e = pointer(plan.y, dtype), pointer(plan.e, dtype)
    faults = 0
    for t in range(start, stop):
        y[t], e[t] = raw_y[t], d[t] - raw_y[t]
        faults |= not squared(raw_y[t]) < runaway
    return faults == 0


def _publish_gated(plan: Plan, start: int, stop: int, job: int, runaway: float, dtype: np.dtype) -> None:
    raw_y, d, control = pointer(plan.raw_y, dtype), pointer(plan.d, dtype), pointer(plan.control, StepControl)
    y, e, gain = pointer(plan.y, dtype), pointer(plan.e, dtype), dtype.type(control.output_gain)
    usual = control.d_power if job == ADAPT and (control.d_power > 0 or not control.proven) else runaway
    for t in range(start, stop):
        output = gain * raw_y[t]
        # Fitting one sample to its d would cancel the wanted signal, so the gate is given no correlation.
        output = gated(output, 0.0, squared(output), min(runaway, _LOUDEST * (squared(d[t]) + usual)))
        y[t], e[t] = output, d[t] - output


def _end_hop(plan: Plan, end: int, job: int, runaway: float, dtype: np.dtype) -> bool:
    """Update step control, and return whether the weights must be cleared."""
    d, y = load(pointer(plan.d, dtype), end - HOP, HOP), load(pointer(plan.raw_y, dtype), end - HOP, HOP)
    control, e, yy = pointer(plan.control, StepControl), d - y, _mean_product(y, y)
    if not yy < runaway:
        forget(control)
        return True
    if job != ADAPT:
        return False
    frames, squares = pointer(plan.frames, dtype), d * 0
    for i in range((end - HOP) * plan.inputs, end * plan.inputs, HOP):
        x = load(frames, i, HOP)
        squares = fma(conjugate(x), x, squares)
    xx, energy = total(squares).real / HOP * plan.taps, pointer(plan.sums, Sums).energy
    return update_control(control, Hop(_mean_product(d, d), _mean_product(e, e), yy, _mean_product(e, y), xx, energy))


def _mean_product(a: Any, b: Any) -> Any:
    return total(conjugate(a) * b).real / HOP


def _clear(plan: Plan) -> None:
    learnt = pointer(plan.learnt, _BYTE)
    for i in range(plan.learnt_bytes):
        learnt[i] = 0


def _write_weights(plan: Plan, index: int, target: int, dtype: np.dtype) -> None:
    """Write the (inputs, taps) weights before `index`, with the output gain applied."""
    out, newest = pointer(target, dtype), ahead(pointer(plan.w, dtype), plan.padded - plan.inputs)
    if plan.unpack:
        call(plan.unpack, plan, index, WEIGHTS, target)
    for column in range(0 if plan.unpack else plan.inputs):
        for tap in range(plan.taps):
            out[column * plan.taps + tap] = newest[column - tap * plan.inputs]
    gain = pointer(plan.control, StepControl).output_gain
    if gain != 1:
        for i in range(plan.taps * plan.inputs):
            out[i] *= gain
