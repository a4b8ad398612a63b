"""Generalised normalised gradient descent."""

from typing import Annotated, Literal

from pydantic import Field

from momentap.rules.base import Needs, Numbers, Sample, SampleRule, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import Eps, Normalised, normalised_step
from momentap.scalars import squared

#: The samples over which the power of e is averaged, to make the descent of ε free of level.
_ERROR_SAMPLES = 16
#: The largest ε over ‖u‖². It leaves a fifth of the step, so that the filter cannot stall.
_MOST_MULTIPLE = 4.0


class GNGD(Normalised, SampleRule):
    """NLMS whose ε descends the error too (Mandic, 2004): w ← w + μ e conj(u) / (ε + ‖u‖²), after

        ε ← ε - ρ μ Re(conj(e) e' u·conj(u')) / (ε + ‖u'‖²)²

    where ' marks the previous sample, ρ is `eps_step` and ε starts at `eps`. That form suits signals of about unit
    power only. Unless both `step` and `eps` are given, ε is a multiple of ‖u‖², from 0 to 4, and descends in
    proportion to its size, so that the level does not matter.

    >>> GNGD(step=1.0, eps=1.0)
    GNGD(step=1.0, eps=1.0)
    """

    name: Literal["gngd"] = "gngd"
    eps: Eps = None
    eps_step: Annotated[float, Field(ge=0, le=1e100, description="Step size ρ with which ε adapts.")] = 0.1

    variables = ("mean_energy", "added", "multiple", "last_real", "last_imag", "last_energy", "error_power")

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        error, energy = sample.error, sample.energy
        turned = error.conjugate() * sample.overlap
        slope, before = turned.real * p.last_real - turned.imag * p.last_imag, p.last_energy
        p.last_real, p.last_imag, p.last_energy = error.real, error.imag, energy
        if control.on or p.eps_follows:
            p.error_power += (squared(error) - p.error_power) * (1 / _ERROR_SAMPLES)
            scale = p.error_power * max(energy, before)
            change = p.eps_step * slope / scale if scale > 0 else 0.0
            p.multiple = min(max(p.multiple - (1 + p.multiple) * change, 0.0), _MOST_MULTIPLE)
            step = normalised_step(p, energy, control) / (1 + p.multiple)
        else:
            if slope:
                p.added -= p.eps_step * p.step * slope / (p.eps + p.added + before) ** 2
            total = p.eps + p.added + energy
            step = p.step / total if abs(total) > control.tiny else 0.0
        return Update(step, (step if energy > 0 else 0.0) * error)

    def needs(self) -> Needs:
        return Needs(energy=True, overlap=True)
