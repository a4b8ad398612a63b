"""A plan for filtering a recording, and its trial on an excerpt.

e is taken before each update, so a longer filter scores higher only if it predicts better.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from momentap.config import Config
from momentap.tuning.filtering import AnyFilter, filtered
from momentap.tuning.source import Block, Samples, lined_up

_FEWEST_SAMPLES = 4  # Each half needs two for a variance.
_LEAST_ERROR = 1e-20  # As a share of d's power. It keeps the score of a perfect fit finite.


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    """For `Config`."""
    shift: int = 0
    """Samples by which x is delayed on its way to the filter; negative if it is taken early."""
    reasons: tuple[str, ...] = ()

    @property
    def config(self) -> Config:
        return Config.parse(self.settings)

    def changed(self, *reasons: str, **settings: Any) -> Self:
        return replace(self, settings=self.settings | settings, reasons=self.reasons + reasons)

    def shifted(self, shift: int) -> Self:
        return replace(self, shift=shift)

    def notes(self, given_shift: int | None) -> list[str]:
        """What was chosen for the user, and why."""
        late = f"The reference is late: x is taken {-self.shift:,} samples early, so that it comes before its effect"
        early = f"d lags x by more than the filter's length, so x is delayed by {self.shift:,} samples."
        return [*self.reasons] + [f"{late} in d." if self.shift < 0 else early] * (self.shift != (given_shift or 0))


class Score(NamedTuple):
    """How a filter did in the second half of an excerpt."""

    reduction_db: float
    """The variance of d over the power of e."""
    e: Samples


def errors(f: AnyFilter, excerpt: Block, shift: int, adapt: bool = True) -> Samples:
    """e for the samples that x and d have in common once x is delayed by `shift`."""
    return np.concatenate([part.e for part in filtered(f, [lined_up(*excerpt, shift)], adapt)])


def score(f: AnyFilter, excerpt: Block, shift: int, adapt: bool = True) -> Score:
    if len(excerpt.d) - abs(shift) < _FEWEST_SAMPLES:
        return Score(-np.inf, excerpt.d)
    d, e = (each[len(each) // 2 :] for each in (lined_up(*excerpt, shift).d, errors(f, excerpt, shift, adapt)))
    desired, error = np.var(d, axis=0, dtype=complex).real.mean(), np.mean(np.abs(e) ** 2)
    return Score(float(10 * np.log10(desired / max(error, _LEAST_ERROR * desired))) if desired > 0 else 0.0, e)
