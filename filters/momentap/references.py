"""The settings by which a filter with no x makes one from d. `stages.reference` carries them out."""

from typing import Annotated, Literal, Protocol

from pydantic import Field

from momentap.model import Settings

Delay = Annotated[int, Field(ge=1, le=1 << 16, description="How many samples ahead the filter predicts.")]
Frequency = Annotated[
    float | None,
    Field(ge=10, le=1000, description="Frequency of the mains in Hz, to within 2%. Left out: 50 or 60, as found."),
]
MOST_HARMONICS = 32
_HIGHEST_HUM = 4000  # Hz; above it harmonics are faint, and wander too fast for a narrow notch


class Signals(Protocol):
    """What a reference must know of the rest of the configuration."""

    @property
    def inputs(self) -> int: ...
    @property
    def outputs(self) -> int: ...
    @property
    def rate(self) -> float | None: ...
    @property
    def is_complex(self) -> bool: ...
    @property
    def align(self) -> bool: ...


class Past(Settings):
    """x is d, delayed. y is then the part of d that can be predicted, such as tones, and e is the rest."""

    name: Literal["past"] = "past"
    delay: Delay = 1

    def check(self, config: Signals) -> None:
        """Raise ValueError if the rest of the configuration does not suit it."""
        _check(config, config.outputs, "one for each output")
        if self.delay * config.outputs > 1 << 22:
            raise ValueError(f"delay times outputs may be at most {1 << 22}")


class Mains(Settings):
    """x is a cosine and a sine for each harmonic of the mains that d shows. y is then the hum, and e is the rest."""

    name: Literal["mains"] = "mains"
    frequency: Frequency = None
    harmonics: Annotated[int, Field(ge=1, le=MOST_HARMONICS, description="Harmonics, counting the first.")] = 1

    def check(self, config: Signals) -> None:
        """Raise ValueError if the rest of the configuration does not suit it."""
        if config.rate is None:
            raise ValueError("finding hum needs the rate, in samples a second")
        if not harmonics_within(config.rate, self.frequency):
            raise ValueError(f"a rate of {config.rate:g} Hz is too low to hold hum at {self.frequency or 50:g} Hz")
        if config.is_complex:
            raise ValueError("hum is removed from real signals only")
        _check(config, 2 * self.harmonics, "two for each harmonic")


Reference = Annotated[Past | Mains, Field(discriminator="name")]


def harmonics_within(rate: float, frequency: float | None) -> int:
    """How many harmonics of the mains lie clear below half the rate, and at 4 kHz or below."""
    return min(int(min(0.49 * rate, _HIGHEST_HUM) / (frequency or 50)), MOST_HARMONICS)


def _check(config: Signals, inputs: int, reason: str) -> None:
    if config.inputs != inputs:
        raise ValueError(f"this filter makes its own x, so inputs must be {inputs}: {reason}")
    if config.align:
        raise ValueError("this filter makes its own x, so there is nothing to align")
