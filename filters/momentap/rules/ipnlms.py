"""Improved proportionate NLMS."""

from typing import Annotated, Literal

from pydantic import Field

from momentap.rules.base import Needs, Numbers, Sample, SampleRule, Update
from momentap.rules.control import StepControl
from momentap.rules.steps import Eps, Normalised, normalised_step
from momentap.sizes import Sizes


class IPNLMS(Normalised, SampleRule):
    """Improved proportionate NLMS (Benesty and Gay, 2002): w ← w + μ e k conj(u) / (ε + Σ k |u|²).

    Each tap has its own gain k = 1 - a + a |w|/mean|w|, so the few large taps of a sparse response converge first.
    a is `proportion`: 0 gives NLMS, and the paper's α is 2a - 1. While all weights are zero, k is 1.

    >>> IPNLMS(proportion=0.25)
    IPNLMS(proportion=0.25)
    """

    name: Literal["ipnlms"] = "ipnlms"
    eps: Eps = None
    proportion: Annotated[
        float, Field(ge=0, lt=1, description="The share of the step that goes to taps in proportion to their size.")
    ] = 0.5

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        step = normalised_step(p, sample.energy, control)
        return Update(step, (step if sample.energy > 0 else 0.0) * sample.error)

    def needs(self) -> Needs:
        return Needs(energy=True)

    def work(self, sizes: Sizes) -> int:
        return 3 * sizes.size
