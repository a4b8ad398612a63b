"""The engine of PBFDAF: NLMS in each bin. With no step given, step control sees each block before its y goes out."""

import math
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.control import HOP, Hop, forget, new_control, start, update_control
from momentap.engine.frequency.overlap_save import (
    OverlapSaveEngine,
    Plan,
    clear_weights,
    error_spectrum,
    input_spectrum,
    learn,
    zero,
)
from momentap.engine.gate import gate_block
from momentap.engine.memory import Directory
from momentap.jit.compile import routine
from momentap.jit.vectors import Pointer, ahead, pointer
from momentap.rules.base import Rule
from momentap.rules.control import StepControl
from momentap.rules.pbfdaf import PBFDAF
from momentap.sizes import Sizes
from momentap.state import Record

_DOUBLE = np.dtype(np.float64)
_AUTOMATIC_STEP = 0.5  # half of the most that is stable
_RELATIVE_EPS = 0.01  # of the mean power over the bins, so that what leaks into an empty bin is not amplified
_LOUDEST = 4  # times the power of d that a hop of e may have


class Workspace(Record):
    step: float
    eps: float
    relative_eps: float
    smoothing: float
    control: int  # the rest are addresses
    power: int  # of x in each bin: smoothed, and in this block
    block_power: int
    error: int  # spectra
    change: int


class PBFDAFEngine(OverlapSaveEngine):
    per_bin = ("power",)

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        super().__init__(buffer, rule, sizes)
        controls, self.state["step_control"] = new_control(sizes, self.parts * self.block)
        self._control, arrays = StepControl.view(controls), self.blocks(power=1, block_power=1, error=2, change=2)
        self.state["power"], self._workspace = arrays["power"], Directory(Workspace, control=controls, **arrays)
        self.plan.enter(update=_update(self.real), workspace=self._workspace)
        start(self._control, trusted=False)
        self.retune(rule)

    def weights(self) -> np.ndarray:
        return np.asarray(super().weights() * self._control.output_gain)

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        start(self._control, trusted=bool(weights.any()))

    def retune(self, rule: Rule) -> None:
        assert isinstance(rule, PBFDAF)
        if rule.automatic != self.rule.automatic:
            self.assign(self.weights())
        self.rule, self._control.on = rule, rule.automatic
        self._workspace.enter(step=rule.step or _AUTOMATIC_STEP, eps=rule.eps or 0.0, smoothing=rule.smoothing)
        self._workspace.enter(relative_eps=_RELATIVE_EPS if rule.automatic or rule.eps is None else 0.0)


@cache
def _update(real: np.dtype) -> Any:
    limit = float(np.finfo(real).max) ** 0.8  # leaves room for the sums of a transform

    def update(address: int, work_address: int, held: int, _: int) -> int:
        plan, work = pointer(address, Plan), pointer(work_address, Workspace)
        control, bins = pointer(work.control, StepControl), plan.bins
        if held:
            for n in range(bins):
                pointer(plan.y, real)[n] *= control.output_gain
            return 0
        power, block_power = pointer(work.power, real), pointer(work.block_power, real)
        error, change = pointer(work.error, real), pointer(work.change, real)
        energy = _input_power(plan, real, block_power)
        if control.on and _control_block(plan, real, control, energy, limit):
            clear_weights(plan, real)
            return 0
        if energy <= control.tiny:
            return 0

        error_spectrum(plan, real, pointer(plan.e, real), error)
        eps = real.type(work.eps + work.relative_eps * energy + control.on * control.regularisation + control.tiny)
        step, keep, least = real.type(work.step), real.type(work.smoothing), real.type(control.on)
        for k in range(bins):
            power[k] = keep * power[k] + (1 - keep) * block_power[k]
            gain = step / (max(power[k], least * block_power[k]) + eps)
            error[k] *= gain
            error[bins + k] *= gain
        for part in range(plan.parts):
            x = input_spectrum(plan, real, part)
            for k in range(bins):
                change[k] = x[k] * error[k] + x[bins + k] * error[bins + k]
            for k in range(bins):
                change[bins + k] = x[k] * error[bins + k] - x[bins + k] * error[k]
            learn(plan, real, part, change, 1.0)
        pointer(plan.step, _DOUBLE)[0] = work.step / (energy + eps)
        # Divergence in this update shows in no output yet, so look at the weights.
        faults = 0
        for n in range(0 if control.on else plan.parts * bins):
            faults |= not abs(pointer(plan.w, real)[n]) < limit
        return faults

    return routine(update, reorder=True)


def _input_power(plan: Plan, real: np.dtype, power: Pointer) -> float:
    """Write each bin's power, summed over the parts and scaled like ‖u‖². Return its mean."""
    bins, half, total = plan.bins, real.type(0.5), 0.0
    zero(power, bins)
    for part in range(plan.parts):
        x = input_spectrum(plan, real, part)
        for k in range(bins):
            power[k] += half * (x[k] * x[k] + x[bins + k] * x[bins + k])
    for k in range(bins):
        total += power[k]
    return total / bins


def _control_block(plan: Plan, real: np.dtype, control: StepControl, energy: float, limit: float) -> bool:
    """Update step control from the block, clip its e and gate its y. Return whether to clear the weights."""
    clear = False
    for first in range(0, plan.block, HOP):
        d, y = ahead(pointer(plan.d, real), first), ahead(pointer(plan.y, real), first)
        e = ahead(pointer(plan.e, real), first)
        dd = ee = yy = ey = 0.0
        for half in range(0, plan.bins, plan.block):
            for n in range(half, half + HOP):
                desired, output = np.float64(d[n]), np.float64(y[n])
                dd, ee = dd + desired * desired / HOP, ee + (desired - output) ** 2 / HOP
                yy, ey = yy + output * output / HOP, ey + (desired - output) * output / HOP
        allowance = HOP * (_LOUDEST * (dd + control.d_power) - dd)
        most = real.type(min(math.sqrt(control.error_limit), limit))
        if not yy < limit:
            forget(control)
            clear = True
        clear = clear or update_control(control, Hop(dd, ee, yy, ey, energy, energy))
        gate = real.type(control.output_gain)
        for half in range(0, plan.bins, plan.block):
            for n in range(half, half + HOP):
                y[n], e[n] = 0 if clear else gate * y[n], min(max(e[n], -most), most)
            gate_block(ahead(d, half), ahead(y, half), HOP, allowance)
    return clear
