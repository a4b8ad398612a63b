"""How a filter with no x makes one from d."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from momentap.model import Settings

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.stages.base import Stage

Delay = Annotated[int, Field(ge=1, le=1 << 16, description="How many samples ahead the filter predicts.")]
Frequency = Annotated[
    float | None,
    Field(ge=10, le=1000, description="Frequency of the mains in Hz, to within 2%. Left out: 50 or 60, as found."),
]
MOST_HARMONICS = 32


class Past(Settings):
    """x is d, delayed. y is then the part of d that can be predicted, such as tones, and e is the rest."""

    name: Literal["past"] = "past"
    delay: Delay = 1

    def check(self, config: "Config") -> None:
        """Raise ValueError if the rest of the configuration does not suit it."""
        _check(config, config.outputs, "one for each output")
        if self.delay * config.outputs > 1 << 22:
            raise ValueError(f"delay times outputs may be at most {1 << 22}")

    def stage(self, config: "Config") -> "Stage":
        """Build the stage that turns (no columns, d) into (x, d)."""
        from momentap.stages.past import PastStage

        return PastStage(config, self.delay)


class Mains(Settings):
    """x is a cosine and a sine for each harmonic of the mains that d shows. y is then the hum, and e is the rest."""

    name: Literal["mains"] = "mains"
    frequency: Frequency = None
    harmonics: Annotated[int, Field(ge=1, le=MOST_HARMONICS, description="Harmonics, counting the first.")] = 1

    def check(self, config: "Config") -> None:
        """Raise ValueError if the rest of the configuration does not suit it."""
        if config.rate is None:
            raise ValueError("finding hum needs the rate, in samples a second")
        if not harmonics_within(config.rate, self.frequency):
            raise ValueError(f"a rate of {config.rate:g} Hz is too low to hold hum at {self.frequency or 50:g} Hz")
        if config.is_complex:
            raise ValueError("hum is removed from real signals only")
        _check(config, 2 * self.harmonics, "two for each harmonic")

    def stage(self, config: "Config") -> "Stage":
        """Build the stage that turns (no columns, d) into (x, d)."""
        from momentap.stages.mains import MainsStage

        return MainsStage(config, self)


Reference = Annotated[Past | Mains, Field(discriminator="name")]


def harmonics_within(rate: float, frequency: float | None) -> int:
    """How many harmonics of the mains lie clear below half the rate, and at 4 kHz or below."""
    return min(int(min(0.49 * rate, 4000) / (frequency or 50)), MOST_HARMONICS)


def _check(config: "Config", inputs: int, reason: str) -> None:
    if config.inputs != inputs:
        raise ValueError(f"this filter makes its own x, so inputs must be {inputs}: {reason}")
    if config.align:
        raise ValueError("this filter makes its own x, so there is nothing to align")
