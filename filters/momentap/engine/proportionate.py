"""The engine of proportionate NLMS."""

from collections.abc import Callable
from typing import Any

import numpy as np

from momentap.engine.direct import clipped
from momentap.engine.stepwise import Learner, StepwiseEngine


class ProportionateEngine(StepwiseEngine):
    """w ← w + s k conj(u). The rule's `update` chooses s, and is given Σ k |u|² as the energy."""

    @staticmethod
    def learner(update: Callable[..., Any], dtype: np.dtype) -> Learner:
        number, real, is_complex = dtype.type, np.finfo(dtype).dtype.type, dtype.kind == "c"

        def magnitude(value: Any) -> Any:
            return np.sqrt(_square(value)) if is_complex else abs(value)

        def learn(plan: Any, p: Any, guard: Any, w: Any, u: Any, d: Any, e: Any, energy: float, adapt: int) -> Any:
            if not adapt:
                return 0.0
            size, norm, weighted = plan.taps * plan.inputs, real(0), real(0)
            for i in range(size):
                norm += magnitude(w[i])
                weighted += magnitude(w[i]) * _square(u[i])
            even, own = (1 - p.proportion, p.proportion * size / norm) if norm > guard.tiny else (1.0, 0.0)
            step, s, _, _ = update(p, guard, clipped(e, guard), even * energy + own * weighted, 0.0, 0.0)
            gain, base, slope = number(s), real(even), real(own)
            for i in range(size):
                w[i] += (base + slope * magnitude(w[i])) * (gain * u[i].conjugate())
            return step

        return learn


def _square(value: Any) -> Any:
    return (value * value.conjugate()).real
