"""The engine of the partitioned frequency-domain filter: NLMS in each bin.

An automatic filter has the step control of the sample-by-sample rules. That takes in a block before its y is
given out, so an output that would do harm never shows.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.control import HOP, Hop, forget, new_control, start, update_control
from momentap.engine.frequency.overlap_save import (
    PLAN,
    PartitionedEngine,
    clear_weights,
    error_spectrum,
    input_spectrum,
    learn,
)
from momentap.engine.gate import gate_block
from momentap.jit.compile import routine
from momentap.jit.vectors import ahead, aligned, pointer
from momentap.rules.base import Rule
from momentap.rules.control import StepControl
from momentap.rules.pbfdaf import PBFDAF
from momentap.sizes import Sizes

_OWN = np.dtype(
    [(name, np.float64) for name in ("step", "eps", "share", "smoothing")]
    + [(name, np.int64) for name in ("control", "power", "fresh", "error", "change")]
)
_DOUBLE = np.dtype(np.float64)
#: The share of the mean over bins that is added to each, so that what leaks into an empty bin is not amplified.
_SHARE = 0.01
#: A hop of e may have this many times the power of d.
_LOUDEST = 4


class PBFDAFEngine(PartitionedEngine):
    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        super().__init__(buffer, rule, sizes)
        self._controls, control_state = new_control(sizes, self.parts * self.block)
        self._control = StepControl.view(self._controls)
        self.state |= {"step_control": control_state, "power": aligned(self.bins, self.real)}
        self._work = {name: aligned(2 * self.bins, self.real) for name in ("fresh", "error", "change")}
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
        numbers = {"step": rule.step or 0.5, "eps": rule.eps or 0.0, "smoothing": rule.smoothing}
        share = _SHARE if rule.automatic or rule.eps is None else 0.0
        arrays = self._work | {"control": self._controls, "power": self.state["power"]}
        self.connect(_update(self.real), _OWN, share=share, **numbers, **arrays)


@cache
def _update(real: np.dtype) -> Any:
    limit = float(np.finfo(real).max) ** 0.8

    def update(address: int, own_address: int, held: int, _: int) -> int:
        plan, own = pointer(address, PLAN), pointer(own_address, _OWN)
        control, bins = pointer(own.control, StepControl), plan.bins
        if held:
            for n in range(bins):
                pointer(plan.y, real)[n] *= control.output_gain
            return 0
        power, fresh = pointer(own.power, real), pointer(own.fresh, real)
        error, change = pointer(own.error, real), pointer(own.change, real)
        energy = _measure(plan, real, fresh)
        if control.on and _screen(plan, real, control, energy, limit):
            clear_weights(plan, real)
            return 0
        if energy <= control.tiny:
            return 0

        error_spectrum(plan, real, pointer(plan.e, real), error)
        eps = real.type(own.eps + own.share * energy + control.on * control.regularisation + control.tiny)
        step, keep, least = real.type(own.step), real.type(own.smoothing), real.type(control.on)
        for k in range(bins):
            power[k] = keep * power[k] + (1 - keep) * fresh[k]
            gain = step / (max(power[k], least * fresh[k]) + eps)
            error[k] *= gain
            error[bins + k] *= gain
        for part in range(plan.parts):
            x = input_spectrum(plan, real, part)
            for k in range(bins):
                change[k] = x[k] * error[k] + x[bins + k] * error[bins + k]
            for k in range(bins):
                change[bins + k] = x[k] * error[bins + k] - x[bins + k] * error[k]
            learn(plan, real, part, change, 1.0)
        pointer(plan.step, _DOUBLE)[0] = own.step / (energy + eps)
        # This update shows in no output yet.
        faults = 0
        for n in range(0 if control.on else plan.parts * bins):
            faults |= not abs(pointer(plan.w, real)[n]) < limit
        return faults

    return routine(update, reorder=True)


def _measure(plan: Any, real: Any, power: Any) -> float:
    """Write each bin's power, summed over the parts and scaled like ‖u‖². Return its mean."""
    bins, half, total = plan.bins, real.type(0.5), 0.0
    for k in range(bins):
        power[k] = 0
    for part in range(plan.parts):
        x = input_spectrum(plan, real, part)
        for k in range(bins):
            power[k] += half * (x[k] * x[k] + x[bins + k] * x[bins + k])
    for k in range(bins):
        total += power[k]
    return total / bins  # type: ignore[no-any-return]


def _screen(plan: Any, real: Any, control: StepControl, energy: float, limit: float) -> bool:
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
        allowance, most = (
            HOP * (_LOUDEST * (dd + control.d_power) - dd),
            real.type(min(math.sqrt(control.error_limit), limit)),
        )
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
