"""The engine of block LMS."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.engine.direct import clipped
from momentap.engine.stepwise import Learner, StepwiseEngine, add
from momentap.engine.vectors import pointer
from momentap.rules.scalars import squared

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.tape import Tape

#: The block so far: its samples, Σ|e|² and Σ‖u‖². `step` is the one that the block before took.
_BLOCK = np.dtype([(name, np.float64) for name in ("count", "errors", "energies", "step")])


class SummedEngine(StepwiseEngine):
    """Sums e conj(u) in `gradient`, and adds that to the weights when the block is full. Held samples do not count."""

    def __init__(self, tape: "Tape", config: "Config") -> None:
        super().__init__(tape, config, {"block": (len(_BLOCK), np.float64), "gradient": (config.size, tape.dtype)})

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.state["block"][:] = self.state["gradient"][:] = 0

    @staticmethod
    def learner(update: Callable[..., Any], dtype: np.dtype) -> Learner:
        real = np.finfo(dtype).dtype.type

        def learn(plan: Any, p: Any, guard: Any, w: Any, u: Any, d: Any, e: Any, energy: float, adapt: int) -> Any:
            if not adapt:
                return 0.0
            block, gradient, size = pointer(plan.own, _BLOCK), pointer(plan.own + 64, dtype), plan.taps * plan.inputs
            e = clipped(e, guard)
            add(gradient, e, u, size)
            block.count += 1
            if guard.on:
                block.errors += squared(e)
                block.energies += energy
            if block.count >= p.block:
                block.step = _chosen_step(block, guard, gradient, size) if guard.on else p.step
                step = real(block.step)
                for i in range(size):
                    w[i] += step * gradient[i]
                    gradient[i] = 0
                block.count = block.errors = block.energies = 0
            return block.step if guard.on else p.step

        return learn


def _chosen_step(block: Any, guard: Any, gradient: Any, size: int) -> float:
    """Without noise, the step Σ|e|²/‖gradient‖² lands nearest to the true weights (Polyak, 1969). Take a share."""
    slope = 0.0
    for i in range(size):
        slope += squared(gradient[i])
    curvature = slope / block.errors if block.errors > 0 else 0.0
    usual = max(block.energies / block.count, guard.level)
    return guard.step / (max(curvature, usual) * (1 + guard.floor / (usual + guard.tiny)) + guard.tiny)  # type: ignore[no-any-return]
