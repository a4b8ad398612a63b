"""What presets share: reading the user's settings before `Config` has checked them."""

from typing import Annotated, Any, TypeVar

from pydantic import Field

from momentap.model import Settings

Model = TypeVar("Model", bound=Settings)

#: Beyond this many weights RLS is too slow for live sound.
MOST_FOR_RLS = 256
#: The rule of a filter that names neither a rule nor a preset.
DEFAULT_RULE = "auto"


class Signals(Settings):
    """The fields of `Config` on which a preset's choices depend."""

    taps: Annotated[int | None, Field(ge=1, le=1 << 22)] = None
    inputs: Annotated[int, Field(ge=1, le=1 << 16)] = 1
    outputs: Annotated[int, Field(ge=1, le=1024)] = 1
    rate: Annotated[float | None, Field(gt=0, le=1e12)] = None

    @property
    def audio_rate(self) -> float:
        """The rate, if it is one that sound is recorded at, and else 0."""
        return self.rate if self.rate and 8000 <= self.rate <= 192_000 else 0.0


def signals(given: dict[str, Any]) -> Signals:
    return Signals.parse({name: given[name] for name in Signals.model_fields if name in given})


def take(options: type[Model], given: dict[str, Any]) -> Model:
    """Remove a preset's own options from what the user gave, and check them."""
    return options.parse({name: given.pop(name) for name in options.model_fields if name in given})
