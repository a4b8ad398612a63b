"""The engine of the partitioned frequency-domain filter: NLMS in each bin.

A guarded filter has the guard of the sample-by-sample rules. It reviews a block before its y is given out, so an
output that would do harm never shows.
"""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.engine import guard as guarding
from momentap.engine.guard import GUARD, HOP, forget, review
from momentap.engine.partitioned import (
    PLAN,
    PartitionedEngine,
    clear_weights,
    error_spectrum,
    input_spectrum,
    learn,
)
from momentap.jit.compile import routine
from momentap.jit.vectors import ahead, aligned, pointer
from momentap.rules.pbfdaf import PBFDAF

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.buffer import SampleBuffer

_OWN = np.dtype(
    [(name, np.float64) for name in ("step", "eps", "share", "smoothing")]
    + [(name, np.int64) for name in ("guard", "power", "fresh", "error", "change")]
)
_DOUBLE = np.dtype(np.float64)
#: The share of the mean over bins that is added to each, so that what leaks into an empty bin is not amplified.
_SHARE = 0.01


class BinwiseEngine(PartitionedEngine):
    def __init__(self, buffer: "SampleBuffer", config: "Config", block: int) -> None:
        super().__init__(buffer, config, block)
        self._numbers = np.zeros(GUARD.itemsize // 8)
        self._guard = self._numbers.view(GUARD, np.recarray)[0]
        self._guard.size, self._guard.tiny = self.parts * block, 1e-30 if self.real == np.float32 else 1e-120
        self.state |= {"guard": self._numbers[: len(guarding.VARIABLES)], "power": aligned(self.bins, self.real)}
        self._work = {name: aligned(2 * self.bins, self.real) for name in ("fresh", "error", "change")}
        self._start_guard(trusted=False)
        self.retune(config)

    def run(self, start: int, stop: int, adapt: bool) -> bool:
        # Held blocks bypass the guard, so its gate goes into the weights.
        if not adapt and start < stop and self._guard.gate != 1:
            super().assign(self.weights())
            self._guard.gate = 1.0
        return super().run(start, stop, adapt)

    def weights(self) -> np.ndarray:
        return np.asarray(super().weights() * float(self._guard.gate))

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self._start_guard(trusted=bool(weights.any()))

    def retune(self, config: "Config") -> None:
        rule = config.rule
        assert isinstance(rule, PBFDAF)
        if rule.automatic != self.config.rule.automatic:
            self.assign(self.weights())
        self.config, self._guard.on = config, rule.automatic
        numbers = {"step": rule.step or 0.5, "eps": rule.eps or 0.0, "smoothing": rule.smoothing}
        share = _SHARE if rule.automatic or rule.eps is None else 0.0
        arrays = self._work | {"guard": self._numbers, "power": self.state["power"]}
        self.connect(_update(self.real), _OWN, share=share, **numbers, **arrays)

    def _start_guard(self, trusted: bool) -> None:
        forget(self._guard)
        self._guard.gate, self._guard.proven = 1.0, trusted


@cache
def _update(real: np.dtype) -> Any:
    limit = float(np.finfo(real).max) ** 0.8

    def update(address: int, own_address: int, _a: int, _b: int) -> int:
        plan, own = pointer(address, PLAN), pointer(own_address, _OWN)
        guard, bins = pointer(own.guard, GUARD), plan.bins
        power, fresh = pointer(own.power, real), pointer(own.fresh, real)
        error, change = pointer(own.error, real), pointer(own.change, real)
        energy = _measure(plan, real, fresh)
        if guard.on and _screen(plan, real, guard, energy, limit):
            clear_weights(plan, real)
            return 0
        if energy <= guard.tiny:
            return 0

        error_spectrum(plan, real, pointer(plan.e, real), error)
        eps = real.type(own.eps + own.share * energy + guard.on * guard.floor + guard.tiny)
        step, keep, least = real.type(own.step), real.type(own.smoothing), real.type(guard.on)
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
        for n in range(0 if guard.on else plan.parts * bins):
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


def _screen(plan: Any, real: Any, guard: Any, energy: float, limit: float) -> bool:
    """Have the guard review the block, clip its e and gate its y. Return whether to clear the weights."""
    clear, guard.energy = False, energy
    for first in range(0, plan.block, HOP):
        d, y = ahead(pointer(plan.d, real), first), ahead(pointer(plan.y, real), first)
        e = ahead(pointer(plan.e, real), first)
        dd = ee = yy = ey = 0.0
        for half in range(0, plan.bins, plan.block):
            for n in range(half, half + HOP):
                desired, output = np.float64(d[n]), np.float64(y[n])
                dd, ee = dd + desired * desired / HOP, ee + (desired - output) ** 2 / HOP
                yy, ey = yy + output * output / HOP, ey + (desired - output) * output / HOP
        harmful, most = not ee <= 4 * (dd + guard.dd), real.type(min(math.sqrt(guard.limit), limit))
        if not yy < limit:
            forget(guard)
            clear = True
        clear = clear or review(guard, dd, ee, yy, ey, energy)
        gate = real.type(guard.gate)
        for half in range(0, plan.bins, plan.block):
            for n in range(half, half + HOP):
                y[n], e[n] = 0 if clear or harmful else gate * y[n], min(max(e[n], -most), most)
    return clear
