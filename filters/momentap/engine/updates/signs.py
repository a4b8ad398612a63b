"""The engine of the rules that move along the signs of u."""

from collections.abc import Callable

import numpy as np

from momentap.engine.control import clipped
from momentap.engine.time.plan import Plan
from momentap.engine.updates.stepwise import Learner, Now, StepwiseEngine
from momentap.jit.vectors import (
    narrowed,
)
from momentap.rules.base import Numbers, Sample, Update
from momentap.rules.control import StepControl
from momentap.scalars import sign


class SignsEngine(StepwiseEngine):
    """w ← κ w + s conj(sign(u)), with s and κ from the rule's `update`."""

    @staticmethod
    def learner(update: Callable[..., Update], dtype: np.dtype) -> Learner:
        number, is_complex = dtype.type, dtype.kind == "c"

        def learn(plan: Plan, p: Numbers, control: StepControl, now: Now) -> float:
            if not now.adapt:
                return 0.0
            chosen = update(p, Sample(clipped(now.e, control), now.energy, 0.0, 0.0), control)
            w, u, gain, zero = now.w, now.u, narrowed(chosen.gain, dtype), number(0)
            for i in range(plan.taps * plan.inputs if chosen.decay != 1 else 0):
                w[i] *= chosen.decay
            for i in range(plan.taps * plan.inputs):
                if is_complex:
                    w[i] += gain * sign(u[i].conjugate())
                else:
                    w[i] += gain if u[i] > 0 else -gain if u[i] < 0 else zero
            return chosen.step

        return learn
