"""The engine of affine projection."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.engine.direct import clipped
from momentap.engine.stepwise import Learner, StepwiseEngine, add, dot
from momentap.jit.vectors import ahead, pointer
from momentap.rules.affine_projection import AffineProjection
from momentap.rules.nlms import normalised_step

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.buffer import SampleBuffer


class ProjectionEngine(StepwiseEngine):
    """Keeps U Uᴴ and the errors of the last `order` samples, newest first, so that each sample adds one row.

    Row i of `recent` is row i of the lower triangle of U Uᴴ, and its last row has the errors under the present
    weights. Both are zeros at the start, and `_solve` leaves out any row that adds nothing to the newer ones.
    """

    def __init__(self, buffer: "SampleBuffer", config: "Config") -> None:
        assert isinstance(config.rule, AffineProjection)
        order, wide = config.rule.order, np.promote_types(buffer.dtype, np.float64)
        super().__init__(buffer, config, {"recent": ((2, order + 1, order), wide)})
        self.state["recent"] = self.arrays["recent"][0]  # The second half is working memory.

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.state["recent"][:] = 0

    @staticmethod
    def learner(update: Callable[..., Any], dtype: np.dtype) -> Learner:
        number, wide, noise = dtype.type, np.promote_types(dtype, np.float64), 4 * float(np.finfo(dtype).eps)

        def learn(plan: Any, p: Any, guard: Any, w: Any, u: Any, d: Any, e: Any, energy: float, adapt: int) -> Any:
            order, size, gram = int(p.order), plan.taps * plan.inputs, pointer(plan.own, wide)
            errors, factors = ahead(gram, order * order), ahead(gram, (order + 1) * order)
            gains = ahead(factors, order * order)
            for i in range(order - 1, -1, -1):
                errors[i] = errors[i - 1] if i else clipped(e, guard)
                for j in range(i, 0, -1):
                    gram[i * order + j] = gram[(i - 1) * order + j - 1]
                gram[i * order] = dot(ahead(u, -i * plan.inputs), u, size, True)
            step = normalised_step(p, guard, energy) if adapt else 0.0
            if step:
                eps = p.eps + (guard.floor if guard.on else 1e-3 * p.level * p.follows)
                _solve(gram, eps, noise, errors, order, factors, gains)
                for i in range(order):
                    gain = gains[i] * (guard.step if guard.on else p.step)
                    add(w, number(gain), ahead(u, -i * plan.inputs), size)
                    for j in range(order - 1):
                        errors[j] -= gain * (gram[j * order + i] if j >= i else gram[i * order + j].conjugate())
            return step

        return learn


def _solve(gram: Any, eps: float, noise: float, errors: Any, order: int, factors: Any, gains: Any) -> None:
    """gains = (gram + eps·I)⁻¹ errors, by L D Lᴴ. `factors` gets L below its diagonal, 1/D on it and D Lᴴ above."""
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
