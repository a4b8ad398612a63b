"""Normalised least mean squares."""

from typing import Literal

from momentap.rules.base import Dynamics, Goal, Leak, Needs, Numbers, Sample, SampleRule, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import Eps, Normalised, normalised_step
from momentap.scalars import squared

#: The levels of x and e are means over this many samples for each weight, and this many more.
_SAMPLES_A_WEIGHT, _SAMPLES = 4, 256
#: ‖u‖² is at a new height above this many times its highest level. A short delay line is given more room for chance:
#: the second number over its weights.
_NEW_HEIGHT, _CHANCE = 4, 256
#: The error has risen at this many times its level. It is set against d over this many samples.
_RISEN, _HARM_SAMPLES = 2, 16


class NLMS(Normalised, SampleRule):
    """Normalised LMS (Nagumo and Noda, 1967): w ← (1 - μ·leak) w + μ e conj(u) / (ε + ‖u‖²), stable for μ < 2.

    Without a step, μ is 0.5 and ε grows with the part of d that x does not explain. With a step and no `eps`,
    ε follows the level of x. No such ε can know that x is still only noise, so weights that raise the error when x
    first becomes loud are scaled down.

    >>> NLMS(step=0.1, eps=1e-6)
    NLMS(step=0.1, eps=1e-06)
    """

    name: Literal["nlms"] = "nlms"
    misadjustment: Goal = None
    eps: Eps = None
    leak: Leak = 0.0

    variables = ("mean_energy", "count", "level", "ceiling", "error_level", "harm")

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = normalised_step(p, sample.energy, control)
        decay = max(1 - step * sample.energy * p.leak, 0.0) if control.on else 1 - p.step * p.leak
        if p.eps_follows and not control.on:
            decay *= _onset_decay(p, sample, control)
        # With nothing in the delay line the gain is moot, and a huge one would only scale rounding errors.
        return Update(step, (step if sample.energy > 0 else 0.0) * sample.error, decay=decay)

    def needs(self) -> Needs:
        return Needs(energy=True, decay=self.leak != 0 or (self.eps is None and not self.automatic))

    def dynamics(self) -> Dynamics:
        return Dynamics("nlms", step=self.step, leak=self.leak, goal=self.misadjustment)


def _onset_decay(p: Numbers, sample: Sample, control: StepControl) -> float:
    """1, unless x reaches a new height while e rises and is no smaller than d. Then x's rise is taken off w."""
    error, decay = squared(sample.error), 1.0
    p.harm += (error - squared(sample.error + sample.output) - p.harm) * (1 / _HARM_SAMPLES)
    if sample.energy > p.ceiling > 0 and error > _RISEN * p.error_level and p.harm >= 0:
        decay, p.ceiling = p.ceiling / sample.energy, sample.energy
    p.count = min(p.count + 1, _SAMPLES_A_WEIGHT * control.size + _SAMPLES)
    share = 1 / p.count
    p.level += (sample.energy - p.level) * share
    p.error_level += (error - p.error_level) * share
    p.ceiling = max(p.ceiling, (_NEW_HEIGHT + _CHANCE / control.size) * p.level)
    return decay
