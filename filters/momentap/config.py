"""The one description of a filter, for the library, the service and the command line."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from momentap.model import Settings
from momentap.presets import PRESETS
from momentap.references import Reference
from momentap.rules import RULES
from momentap.rules.base import Rule
from momentap.rules.nlms import NLMS

#: The most memory that one filter may ask for.
MAX_BYTES = 8 << 30

if TYPE_CHECKING:
    AnyRule = Rule
else:
    AnyRule = Annotated[Union[*RULES.values()], Field(discriminator="name")]


def _whole(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a whole number, not {value}")
    return value


def _dtype_name(value: Any) -> Any:
    return np.dtype(value).name if isinstance(value, np.dtype | type) else value


Dtype = Literal["float32", "float64", "complex64", "complex128"]


class Config(Settings):
    """The arguments of `Filter`. `preset` expands into the other fields, and `misadjustment` goes to the rule."""

    taps: Annotated[
        int,
        Field(ge=1, le=1 << 22, description="Length of the response, in samples."),
        BeforeValidator(_whole),
    ]
    rule: Annotated[AnyRule, Field(description="The algorithm and its parameters.")] = NLMS()
    inputs: Annotated[int, Field(ge=1, le=1 << 16, description="Columns of x."), BeforeValidator(_whole)] = 1
    outputs: Annotated[int, Field(ge=1, le=1024, description="Columns of d."), BeforeValidator(_whole)] = 1
    dtype: Annotated[Dtype, Field(description="The type to compute in."), BeforeValidator(_dtype_name)] = "float64"
    monitor: Annotated[bool, Field(description="Measure and predict the misadjustment.")] = True
    rate: Annotated[float | None, Field(gt=0, le=1e12, description="Samples a second.")] = None
    align: Annotated[bool, Field(description="Find and remove the delay and clock drift between x and d.")] = False
    center: Annotated[bool, Field(description="Remove the offsets of x and d.")] = False
    reference: Annotated[Reference | None, Field(description="How to make x from d, when there is no x.")] = None
    preset: Annotated[str | None, Field(description=f"Ready settings: {', '.join(PRESETS)}.")] = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given, base = dict(given), {}
        if (preset := given.get("preset")) is not None:
            if not isinstance(preset, str) or preset not in PRESETS:
                raise ValueError(f"unknown preset {preset!r:.64}: choose from {', '.join(PRESETS)}")
            base = PRESETS[preset].settings(given)
        goal = given.pop("misadjustment", None)
        rule, usual = _as_dict(given.get("rule")), _as_dict(base.get("rule", "nlms"))
        if isinstance(rule, dict):
            rule = usual | rule if rule.get("name", usual["name"]) == usual["name"] else rule
            rule = rule if goal is None else rule | {"misadjustment": goal}
        return base | given | {"rule": rule}

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.rule.dynamics().goal is not None and not self.monitor:
            raise ValueError("holding a misadjustment needs the monitor")
        if self.reference is not None:
            self.reference.check(self)
        if self.nbytes > MAX_BYTES:
            raise ValueError(f"this filter needs about {self.nbytes >> 30} GiB, and the limit is {MAX_BYTES >> 30}")
        return self

    @property
    def size(self) -> int:
        """The number of weights for one output."""
        return self.taps * self.inputs

    @property
    def x_channels(self) -> int:
        """The columns of x that the caller gives: none when the filter makes its own reference."""
        return self.inputs if self.reference is None else 0

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def stride(self) -> int:
        """Samples between two looks of the monitor at the weights."""
        return min(max(32, 1 << (self.size - 1).bit_length()), 2048)

    @property
    def capacity(self) -> int:
        """Samples that the buffer takes before it rolls over."""
        return 8192 if self.inputs <= 64 else self.stride

    @property
    def work(self) -> int:
        """About how many multiply-adds a sample takes."""
        return self.rule.work(self) * self.outputs

    @property
    def nbytes(self) -> int:
        """About how much memory the live filter takes."""
        buffer = (self.capacity + 2 * self.taps + 1024) * (self.inputs + 7)
        marks = self.capacity // self.stride * self.size
        numbers = buffer + marks + self.rule.numbers_kept(self) + 24 * self.size * self.monitor
        aligner = self.align * 40 * int(self.rate or 16_000) * (self.inputs + 1)
        return max(8, np.dtype(self.dtype).itemsize) * (numbers * self.outputs + aligner)

    def retuned(self, changes: dict[str, Any]) -> Self:
        """This configuration with some of the rule's parameters changed."""
        return self.parse(dict(self) | {"rule": self.rule.retuned(changes)})


def _as_dict(rule: Any) -> Any:
    """A rule may be given as a model, a class, a name or a dict."""
    if isinstance(rule, type) and issubclass(rule, Rule):
        rule = rule()
    return (
        dict(rule)
        if isinstance(rule, Rule)
        else {"name": rule}
        if isinstance(rule, str)
        else {}
        if rule is None
        else rule
    )
