"""Leen and Orr's adaptive momentum."""

from typing import Annotated, Any, Literal

from pydantic import Field

from momentap.rules.base import Dynamics, Offset, SampleRule, Step


class AdaptiveMomentum(SampleRule):
    """Adaptive momentum (Leen and Orr, 1993): m ← (I - ξ conj(u) uᵀ) m + μ e conj(u), then w ← w + m.

    Here μ = step/(t + offset) and ξ = min(step, 1/‖u‖²). The momentum matrix in effect divides by R, so the error
    falls as 1/t along every mode, as for least squares, at the cost of LMS. `memory` caps t, so that it tracks.

    Without a step, ξ follows the level of x, the weights rest while x does, and t starts over when the system moves.

    >>> AdaptiveMomentum(memory=50_000)
    AdaptiveMomentum(memory=50000.0)
    """

    name: Literal["adaptive_momentum"] = "adaptive_momentum"
    step: Step = None
    offset: Offset = 0.0
    memory: Annotated[float | None, Field(ge=1, le=1e15, description="The most that t may reach, in samples.")] = None

    variables = ("clock",)
    has_momentum = True
    reads_drift = True
    reads_energy = True

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        if not guard.on:
            p.clock = min(p.clock + 1, p.memory)
            step = p.step / (p.clock + p.offset)
            xi = 1 / energy if energy * p.step > 1 else p.step
            return step, step * e - xi * drift, 1.0, 1.0
        if energy <= 1e-3 * guard.loud + guard.tiny:
            # Nothing damps m along directions that x does not excite, so w would coast.
            return 0.0, 0 * e, 1.0, 1.0
        t = min(guard.clock, p.memory) + (p.offset or 8 * guard.size + 32)
        # A large ξ finds the weak modes sooner, and a small one adds less noise of its own.
        xi = 0.5 / max(energy, guard.loud * (1 + min(t / (1000 * guard.size), 7.0)))
        # The start's error falls as t^-boost, at a price of boost²/(2·boost - 1) in noise.
        rate = (1.25 + 2 * 256 * guard.size / (t + 256 * guard.size)) / t
        return xi * rate, xi * (rate * guard.trust * e - drift), 1 - min(rate, 1.0), 1.0

    def constants(self) -> dict[str, float]:
        return super().constants() | {"memory": self.memory or 1e300}

    def dynamics(self) -> Dynamics:
        return Dynamics("adaptive_momentum", annealed=True, step=self.step)

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        return 0.1 / trace
