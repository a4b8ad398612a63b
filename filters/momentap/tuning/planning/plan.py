"""How a recording is to be filtered."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from momentap.config import Config
from momentap.filter import Filter
from momentap.tuning.source import Samples


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    """For `Config`."""
    shift: int = 0
    """Samples by which x is delayed on its way to the filter; negative if it is taken early."""
    reasons: tuple[str, ...] = ()
    weights: Samples | None = field(default=None, compare=False)
    """To start from, shaped (taps, inputs, outputs)."""

    @property
    def config(self) -> Config:
        return Config.parse(self.settings)

    def changed(self, *reasons: str, **settings: Any) -> Self:
        return replace(self, settings=self.settings | settings, reasons=self.reasons + reasons)

    def shifted(self, shift: int) -> Self:
        return replace(self, shift=shift)

    def new_filter(self) -> Filter:
        f = Filter.from_config(self.config)
        if self.weights is not None:
            f.weights = self.weights.reshape(f.weights.shape)
        return f

    def for_trial(self) -> Self:
        """Without a monitor, unless the rule needs it, and without a suppressor, which would hide bad weights."""
        return self.changed(monitor=self.config.rule.dynamics().goal is not None, suppress=False)

    def notes(self, given_shift: int | None) -> list[str]:
        """What was chosen for the user, and why."""
        late = (
            f"The reference is late: x is taken {-self.shift:,} samples early, so that it comes before its effect in "
            "d. If x should be the effect, swap the two."
        )
        early = f"d lags x by more than the filter's length, so x is delayed by {self.shift:,} samples."
        return [*self.reasons] + [late if self.shift < 0 else early] * (self.shift != (given_shift or 0))
