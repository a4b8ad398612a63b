"""The engine of proportionate NLMS."""

from collections.abc import Callable
from typing import Any

import numpy as np

from momentap.engine.control import clipped
from momentap.engine.time.plan import Plan
from momentap.engine.updates.stepwise import Learner, Now, StepwiseEngine
from momentap.jit.vectors import (
    narrowed,
)
from momentap.rules.base import Numbers, Sample, Update
from momentap.rules.control import StepControl


class ProportionateEngine(StepwiseEngine):
    """w ← w + s k conj(u). The rule's `update` chooses s, and is given Σ k |u|² as the energy."""

    @staticmethod
    def learner(update: Callable[..., Update], dtype: np.dtype) -> Learner:
        real, is_complex = np.finfo(dtype).dtype.type, dtype.kind == "c"

        def magnitude(value: Any) -> Any:
            return np.sqrt((value * value.conjugate()).real) if is_complex else abs(value)

        def learn(plan: Plan, p: Numbers, control: StepControl, now: Now) -> float:
            w, u = now.w, now.u
            if not now.adapt:
                return 0.0
            size, norm, weighted = plan.taps * plan.inputs, real(0), real(0)
            for i in range(size):
                norm += magnitude(w[i])
                weighted += magnitude(w[i]) * (u[i] * u[i].conjugate()).real
            even, own = (1 - p.proportion, p.proportion * size / norm) if norm > control.tiny else (1.0, 0.0)
            chosen = update(p, Sample(clipped(now.e, control), even * now.energy + own * weighted, 0.0, 0.0), control)
            gain, base, slope = narrowed(chosen.gain, dtype), real(even), real(own)
            for i in range(size):
                w[i] += (base + slope * magnitude(w[i])) * (gain * u[i].conjugate())
            return chosen.step

        return learn
