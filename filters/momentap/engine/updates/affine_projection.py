"""The engine of affine projection."""

from collections.abc import Callable

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.control import clipped
from momentap.engine.memory import Directory, Layout
from momentap.engine.time.plan import Plan
from momentap.engine.updates.stepwise import Learner, Now, StepwiseEngine, add, dot
from momentap.jit.vectors import (
    ahead,
    pointer,
)
from momentap.rules.affine_projection import AffineProjection
from momentap.rules.base import Numbers, Rule, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import EPS_SHARE, normalised_step
from momentap.sizes import Sizes
from momentap.state import Record


class _Own(Record):
    """Addresses. `factors` and `gains` are working memory."""

    gram: int
    errors: int
    factors: int
    gains: int


class AffineProjectionEngine(StepwiseEngine):
    """Keeps the last `order` samples, newest first, so that each sample adds one row.

    `gram` is the lower triangle of U Uᴴ, and `errors` are those under the present weights. Both are zeros at the
    start, and `_solve` leaves out any row that adds nothing to the newer ones.
    """

    rule: AffineProjection

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        super().__init__(buffer, rule, sizes)
        self.plan.enter(own=Directory(_Own, **{name: self.arrays[name] for name in self.learnt()}))
        self.kept |= {name: self.arrays[name] for name in ("gram", "errors")}

    def learnt(self) -> dict[str, Layout]:
        order, wide = self.rule.order, np.promote_types(self.sizes.dtype, np.float64)
        matrix, vector = Layout((order, order), wide), Layout(order, wide)
        return {"gram": matrix, "errors": vector, "factors": matrix, "gains": vector}

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.kept["gram"][:] = self.kept["errors"][:] = 0

    @staticmethod
    def learner(update: Callable[..., Update], dtype: np.dtype) -> Learner:
        number, wide, noise = dtype.type, np.promote_types(dtype, np.float64), 4 * float(np.finfo(dtype).eps)

        def learn(plan: Plan, p: Numbers, control: StepControl, now: Now) -> float:
            order, size, own, w, u = int(p.order), plan.taps * plan.inputs, pointer(plan.own, _Own), now.w, now.u
            gram, errors, gains = pointer(own.gram, wide), pointer(own.errors, wide), pointer(own.gains, wide)
            for i in range(order - 1, -1, -1):
                errors[i] = errors[i - 1] if i else clipped(now.e, control)
                for j in range(i, 0, -1):
                    gram[i * order + j] = gram[(i - 1) * order + j - 1]
                gram[i * order] = dot(ahead(u, -i * plan.inputs), u, size, True)
            step = normalised_step(p, now.energy, control) if now.adapt else 0.0
            if step:
                eps = p.eps + (control.regularisation if control.on else EPS_SHARE * p.mean_energy * p.eps_follows)
                _solve(own, order, eps, noise, wide)
                for i in range(order):
                    gain = gains[i] * (control.step if control.on else p.step)
                    add(w, number(gain), ahead(u, -i * plan.inputs), size)
                    for j in range(order - 1):
                        errors[j] -= gain * (gram[j * order + i] if j >= i else gram[i * order + j].conjugate())
            return step

        return learn


def _solve(arrays: _Own, order: int, eps: float, noise: float, wide: np.dtype) -> None:
    """gains = (gram + eps·I)⁻¹ errors, by L D Lᴴ. `factors` gets L below its diagonal, 1/D on it and D Lᴴ above."""
    gram, errors = pointer(arrays.gram, wide), pointer(arrays.errors, wide)
    factors, gains = pointer(arrays.factors, wide), pointer(arrays.gains, wide)
    for i in range(order):
        row, pivot, rest = ahead(factors, i * order), gram[i * order + i].real + eps, errors[i]
        for j in range(i):
            entry = gram[i * order + j]
            for k in range(j):
                entry -= row[k] * factors[k * order + j]
            row[j], factors[j * order + i] = entry * factors[j * order + j].real, entry.conjugate()
            pivot -= (row[j] * entry.conjugate()).real
            rest -= row[j] * gains[j]
        own = gram[i * order + i].real
        row[i], gains[i] = 1 / pivot if own > 0 and pivot > noise * own else 0.0, rest
    for i in range(order - 1, -1, -1):
        rest = gains[i]
        for j in range(i + 1, order):
            rest -= factors[i * order + j] * gains[j]
        gains[i] = rest * factors[i * order + i].real
