"""The engine of the rules that move along the signs of u."""

from collections.abc import Callable
from typing import Any

import numpy as np

from momentap.engine.direct import clipped
from momentap.engine.stepwise import Learner, StepwiseEngine
from momentap.rules.scalars import sign


class SignsEngine(StepwiseEngine):
    """w ← w + s conj(sign(u)), with s from the rule's `update`."""

    @staticmethod
    def learner(update: Callable[..., Any], dtype: np.dtype) -> Learner:
        number, is_complex = dtype.type, dtype.kind == "c"

        def learn(plan: Any, p: Any, guard: Any, w: Any, u: Any, d: Any, e: Any, energy: float, adapt: int) -> Any:
            if not adapt:
                return 0.0
            step, s, _, _ = update(p, guard, clipped(e, guard), energy, 0.0, 0.0)
            gain, zero = number(s), number(0)
            for i in range(plan.taps * plan.inputs):
                if is_complex:
                    w[i] += gain * sign(u[i].conjugate())
                else:
                    w[i] += gain if u[i] > 0 else -gain if u[i] < 0 else zero
            return step

        return learn
