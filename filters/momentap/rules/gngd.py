"""Generalised normalised gradient descent."""

from typing import Annotated, Any, Literal

from pydantic import Field

from momentap.rules.base import SampleRule, Step
from momentap.rules.nlms import Eps, normalised_step
from momentap.rules.scalars import squared


class GNGD(SampleRule):
    """NLMS whose ε descends the error too (Mandic, 2004): w ← w + μ e conj(u) / (ε + ‖u‖²), after

        ε ← ε - ρ μ Re(conj(e) e' u·conj(u')) / (ε + ‖u'‖²)²

    where ' marks the previous sample, ρ is `eps_step` and ε starts at `eps`. That form suits signals of about unit
    power only. Unless both `step` and `eps` are given, ε is a multiple of ‖u‖², from 0 to 4, and descends in
    proportion to its size, so that the level does not matter.

    >>> GNGD(step=1.0, eps=1.0)
    GNGD(step=1.0, eps=1.0)
    """

    name: Literal["gngd"] = "gngd"
    step: Step = None
    eps: Eps = None
    eps_step: Annotated[float, Field(ge=0, le=1e100, description="Step size ρ with which ε adapts.")] = 0.1

    variables = ("level", "added", "multiple", "last_real", "last_imag", "last_energy", "error")
    reads_energy = True

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        turned = e.conjugate() * overlap
        slope, before = turned.real * p.last_real - turned.imag * p.last_imag, p.last_energy
        p.last_real, p.last_imag, p.last_energy = e.real, e.imag, energy
        if guard.on or p.follows:
            p.error += (squared(e) - p.error) * (1 / 16)
            scale = p.error * max(energy, before)
            change = p.eps_step * slope / scale if scale > 0 else 0.0
            p.multiple = min(max(p.multiple - (1 + p.multiple) * change, 0.0), 4.0)
            step = normalised_step(p, guard, energy) / (1 + p.multiple)
        else:
            if slope:
                p.added -= p.eps_step * p.step * slope / (p.eps + p.added + before) ** 2
            total = p.eps + p.added + energy
            step = p.step / total if abs(total) > guard.tiny else 0.0
        return step, step * e if energy > 0 else 0 * e, 0.0, 1.0

    def constants(self) -> dict[str, float]:
        return super().constants() | {"follows": self.eps is None}
