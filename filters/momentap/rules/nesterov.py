"""LMS with Nesterov's momentum."""

from typing import Any, Literal

from momentap.rules.base import scheduled_step
from momentap.rules.momentum import Momentum


class Nesterov(Momentum):
    """Momentum with the gradient taken at w + γ m (Nesterov, 1983): m ← γ m + μ (e - γ u·m) conj(u), then w ← w + m.

    The parameters are those of `Momentum`, and for small steps so is the behaviour. Looking ahead damps the
    ringing of larger ones. y and e come from w itself.

    >>> Nesterov(step=1e-4)
    Nesterov(step=0.0001, momentum=0.9)
    """

    name: Literal["nesterov"] = "nesterov"  # type: ignore[assignment]

    reads_drift = True

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        step = scheduled_step(p, guard, energy)
        return step, step * (e - p.momentum * drift), p.momentum, 1.0
