"""The compiled code around a rule's loop: ‖u‖², step control, the check for divergence, and weight snapshots.

It is compiled once for each dtype, and calls the loop by address.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.base import ADAPT
from momentap.engine.control import HOP, Hop, forget, update_control
from momentap.engine.gate import gated
from momentap.engine.time.plan import DECAY, GAIN, MOMENTUM, MOVING, Plan, Sums
from momentap.jit.compile import routine
from momentap.jit.vectors import NO_DENORMALS, ahead, call, conjugate, fma, load, pointer, store, swap_float_mode, total
from momentap.rules.control import StepControl
from momentap.scalars import squared
from momentap.sizes import sample_limit

#: The jobs beyond HOLD and ADAPT. WEIGHTS writes them to the address given as `start`.
WEIGHTS, MEASURE = range(2, 4)
#: The jobs of the far taps' routine.
TURN, UNPACK, OUTPUTS, SPECTRA, LAGS = range(5)

_REAL, _BYTE = np.dtype(np.float64), np.dtype(np.uint8)
#: A sliding sum keeps the rounding error of its loudest moment, so it is summed afresh once ‖u‖² has fallen this far.
_FALL = 0.01
#: An output this many times the largest sample has diverged.
_RUNAWAY = 1e5
#: Until its hop ends, an output is dropped if it has this many times the power of d: 16 dB.
_LOUDEST = 40
#: Samples in a run that nothing else cuts short. They fit the first-level cache.
_LONGEST_RUN = 1024


@cache
def driver(dtype: np.dtype) -> Any:
    """The routine that `Engine.driver` describes."""
    runaway, itemsize = (_RUNAWAY * sample_limit(dtype)) ** 2, dtype.itemsize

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
        period = HOP if control.on else plan.block if plan.block else plan.stride if plan.monitored else _LONGEST_RUN
        sound = True
        while sound and start < stop:
            end = min(stop, start + period - ((start - plan.history) & (period - 1)))
            fresh = False
            if plan.sliding:
                end, fresh = _slide_products(plan, start, end, dtype)
            elif plan.measuring:
                _slide_energy(plan, start, end, dtype)
            taken = end - plan.history
            call(plan.loop, address, start, end, job)
            if fresh:
                call(plan.far, plan, end, LAGS, 0)
            if control.on:
                _publish_gated(plan, start, end, job, runaway, dtype)
                if taken & (HOP - 1) == 0 and _end_hop(plan, end, job, runaway, dtype):
                    _clear(plan)
            else:
                sound = _publish(plan, start, end, runaway, dtype)
            if plan.block and taken & (plan.block - 1) == 0:
                call(plan.far, plan, end, TURN, 0)
            if plan.monitored and taken & (plan.stride - 1) == 0:
                row = plan.weight_snapshots + (taken // plan.stride - 1) * plan.taps * plan.inputs * itemsize
                _write_weights(plan, end, row, dtype)
            start = end
        swap_float_mode(mode)
        # The last update shows in no output yet.
        return int(not (sound and (control.on != 0 or abs(pointer(plan.pending, dtype)[GAIN]) < runaway)))

    return routine(drive)


def _measure(plan: Plan, newest: int, dtype: np.dtype) -> None:
    """Sum ‖u‖² and the overlap afresh."""
    u = ahead(pointer(plan.frames, dtype), (newest + 1 - plan.taps) * plan.inputs)
    energy, overlap = squared(u[0]), 0.0
    for i in range(1, plan.taps * plan.inputs):
        energy += squared(u[i])
        overlap += np.float64(u[i].real) * u[i - 1].real
    sums = pointer(plan.sums, Sums)
    sums.energy, sums.energy_peak, sums.overlap = energy, energy, overlap


def _slide_energy(plan: Plan, start: int, stop: int, dtype: np.dtype) -> None:
    x, energies, inputs = pointer(plan.frames, dtype), pointer(plan.energy, _REAL), plan.inputs
    size, sums = plan.taps * inputs, pointer(plan.sums, Sums)
    for t in range(start, stop):
        change = 0.0
        for i in range(t * inputs, (t + 1) * inputs):
            change += squared(x[i]) - squared(x[i - size])
        sums.energy += change
        sums.energy_peak = max(sums.energy_peak, sums.energy)
        if sums.energy < _FALL * sums.energy_peak or t == plan.history:
            _measure(plan, t, dtype)
        energies[t] = sums.energy


def _slide_products(plan: Plan, start: int, stop: int, dtype: np.dtype) -> tuple[int, bool]:
    """Slide ‖u‖² and the overlap of one real input.

    Return where that stopped, and whether the reason was that the far taps must sum their lags afresh.
    """
    x, energies, overlaps = pointer(plan.frames, dtype), pointer(plan.energy, _REAL), pointer(plan.overlap, _REAL)
    sums, taps, lap_start = pointer(plan.sums, Sums), plan.taps, plan.history
    energy, peak, overlap = sums.energy, sums.energy_peak, sums.overlap
    previous, gone = np.float64(x[start - 1].real), np.float64(x[start - taps].real)
    for t in range(start, stop):
        new, oldest = np.float64(x[t].real), np.float64(x[t + 1 - taps].real)
        entering = new * previous
        overlaps[t] = overlap + entering
        overlap += entering - oldest * gone
        energies[t] = energy = energy + (new * new - gone * gone)
        peak, previous, gone = max(peak, energy), new, oldest
        if energy < _FALL * peak or t == lap_start:
            _measure(plan, t, dtype)
            energies[t] = energy = peak = sums.energy
            overlap = sums.overlap
            if plan.block:
                return t + 1, True
    sums.energy, sums.energy_peak, sums.overlap = energy, peak, overlap
    return stop, False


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
    """Write the (inputs, taps) weights before `index`, with the pending update and the output gain applied."""
    out, pending, inputs = pointer(target, dtype), pointer(plan.pending, dtype), plan.inputs
    w, m = ahead(pointer(plan.w, dtype), plan.padded), ahead(pointer(plan.m, dtype), plan.padded)
    u = ahead(pointer(plan.frames, dtype), index * inputs)
    gain, beta, keep, moving = pending[GAIN], pending[MOMENTUM].real, pending[DECAY].real, pending[MOVING] != 0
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
        call(plan.far, plan, index, UNPACK, target)
    gate = pointer(plan.control, StepControl).output_gain
    if gate != 1 or not abs(gain) < np.inf:  # After an overflow the weights are about to be cleared.
        for i in range(plan.taps * inputs):
            out[i] = out[i] * gate if abs(gain) < np.inf else 0
