"""The one description of a filter, for the library, the service and the command line."""

from typing import Annotated, Any, Literal, Self, Union

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    model_validator,
)

from momentap.constellations import AnyConstellation
from momentap.model import Settings
from momentap.presets import PRESETS
from momentap.presets.base import DEFAULT_RULE
from momentap.references import Mains, Reference
from momentap.rules import RULES
from momentap.rules.base import Rule
from momentap.rules.blocks import BlockRule
from momentap.sizes import Sizes

#: The most memory that one filter may ask for.
MAX_BYTES = 8 << 30
#: The most weights of an equaliser. Its acquisition solves for them all at once.
MAX_EQUALIZER_WEIGHTS = 256
#: The journal's samples. There are fewer if running them again would take more multiply-adds than the third number,
#: or keeping them more numbers than the fourth.
_MOST_JOURNAL, _LEAST_JOURNAL, _JOURNAL_WORK, _JOURNAL_NUMBERS = 32_768, 256, 1 << 30, 1 << 22
#: Measured: samples in a buffer beyond its lap and its taps, the monitor's vectors as long as the weights, and the
#: seconds of x that all of alignment's memory would hold.
_BUFFER_MARGIN, _MONITOR_VECTORS, _ALIGNMENT_SECONDS = 600, 28, 6
#: Measured nanoseconds: a multiply-add; then for each sample, a channel or its monitor, alignment, and finding hum.
_MULTIPLY_ADD_NS, _CHANNEL_NS, _ALIGNMENT_NS, _MAINS_NS = 0.1, 60, 150, 500


class _RuleSchema:
    """Describes every registered rule in JSON Schema, when that is asked for."""

    def __get_pydantic_json_schema__(self, _: Any, handler: GetJsonSchemaHandler) -> Any:
        return handler(TypeAdapter(Annotated[Union[*RULES.values()], Field(discriminator="name")]).core_schema)  # type: ignore[arg-type]


def _known_rule(given: Any) -> Rule:
    if isinstance(given, Rule):
        return given
    name = given.get("name") if isinstance(given, dict) else given
    if not isinstance(name, str) or name not in RULES:
        raise ValueError(f"unknown rule {name!r:.64}: choose from {', '.join(RULES)}")
    return RULES[name].model_validate(given)


AnyRule = Annotated[Rule, PlainValidator(_known_rule), PlainSerializer(lambda rule: rule.model_dump()), _RuleSchema()]


def _whole(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a whole number, not {value}")
    return value


def _listed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else value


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
    rule: Annotated[AnyRule, Field(description="The algorithm and its parameters.")] = RULES[DEFAULT_RULE]()
    inputs: Annotated[int, Field(ge=1, le=1 << 16, description="Columns of x."), BeforeValidator(_whole)] = 1
    outputs: Annotated[int, Field(ge=1, le=1024, description="Columns of d."), BeforeValidator(_whole)] = 1
    channels: Annotated[
        int | None,
        Field(ge=1, le=4096, description="Makes a bank of independent filters, one for each column of x and d."),
        BeforeValidator(_whole),
    ] = None
    dtype: Annotated[Dtype, Field(description="The type to compute in."), BeforeValidator(_dtype_name)] = "float64"
    monitor: Annotated[bool, Field(description="Measure and predict the misadjustment.")] = True
    rate: Annotated[float | None, Field(gt=0, le=1e12, description="Samples a second.")] = None
    align: Annotated[bool, Field(description="Find and remove the delay and clock drift between x and d.")] = False
    center: Annotated[bool, Field(description="Remove the offsets of x and d.")] = False
    suppress: Annotated[bool, Field(description="Suppress the echo that the filter leaves in e.")] = False
    missing: Annotated[
        Literal["refuse", "skip"], Field(description="Whether NaN is an error, or a gap that nothing is learnt from.")
    ] = "refuse"
    secondary_path: Annotated[
        tuple[Annotated[float, Field(ge=-1e6, le=1e6)], ...] | None,
        Field(min_length=1, max_length=1 << 16, description="The response from y to the error, for filtered-x."),
        BeforeValidator(_listed),
    ] = None
    constellation: Annotated[
        AnyConstellation | None, Field(description="Makes an equaliser, which decides between these symbols.")
    ] = None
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
        rule, usual = _as_rule(given.get("rule")), _as_rule(base.get("rule", DEFAULT_RULE))
        if isinstance(rule, Rule) and goal is not None:
            rule = rule.parse(dict(rule) | {"misadjustment": goal})
        elif isinstance(rule, dict):
            rule = usual | rule if rule.get("name", usual["name"]) == usual["name"] else rule
            rule = rule if goal is None else rule | {"misadjustment": goal}
        return base | given | {"rule": rule}

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.rule.dynamics().goal is not None and not self.monitor:
            raise ValueError("holding a misadjustment needs the monitor")
        if self.channels and (
            self.outputs > 1 or self.align or self.suppress or (self.inputs > 1 and not self.shares_x)
        ):
            raise ValueError("each filter of a bank has one input and one output, and neither align nor suppress")
        if self.secondary_path is not None:
            self._check_secondary_path(self.secondary_path)
        if self.constellation is not None:
            self._check_equalizer()
        if self.reference is not None:
            self.reference.check(self)
        if self.nbytes > MAX_BYTES:
            raise ValueError(f"this filter needs about {self.nbytes >> 30} GiB, and the limit is {MAX_BYTES >> 30}")
        return self

    def _check_secondary_path(self, path: tuple[float, ...]) -> None:
        if not any(path):
            raise ValueError("secondary_path is all zeros, so y could never reach the error")
        if self.x_channels != 1 or self.d_channels != 1 or self.align or self.center or self.suppress:
            raise ValueError("secondary_path needs one input and one output, and no align, center or suppress")
        if isinstance(self.rule, BlockRule):
            raise ValueError(f"secondary_path needs a rule with no latency, not {self.rule.name}")

    def _check_equalizer(self) -> None:
        for name in ("outputs", "channels", "align", "center", "suppress", "missing", "secondary_path", "reference"):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"an equaliser cannot have {name}")
        if not self.is_complex or self.size > MAX_EQUALIZER_WEIGHTS:
            raise ValueError(f"an equaliser needs a complex dtype, and at most {MAX_EQUALIZER_WEIGHTS} weights")
        if self.monitor:
            raise ValueError("an equaliser measures its own error, and has no monitor: give monitor=False")
        if self.rule.automatic:
            raise ValueError("an equaliser needs a rule with a step, such as nlms with step 0.05")

    @property
    def size(self) -> int:
        """The number of weights for one output."""
        return self.taps * self.inputs

    @property
    def x_channels(self) -> int:
        """The columns of x that the caller gives: none when the filter makes its own reference."""
        return (self.channels or self.inputs) if self.reference is None else 0

    @property
    def d_channels(self) -> int:
        """The columns of d, y and e. Each has its own weights and its own report."""
        return self.channels or self.outputs

    @property
    def shares_x(self) -> bool:
        """Whether all columns of d have the same x. Those of a bank do only if it is made of the mains."""
        return not self.channels or isinstance(self.reference, Mains)

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.taps, self.inputs, np.dtype(self.dtype), self.monitor, self.secondary_path is not None)

    @property
    def work(self) -> int:
        """About how many multiply-adds a sample takes."""
        return self.rule.work(self.sizes) * self.d_channels

    @property
    def nanoseconds(self) -> float:
        """About how long a sample takes on one core."""
        stages = _ALIGNMENT_NS * self.align + _MAINS_NS * isinstance(self.reference, Mains)
        return self.work * _MULTIPLY_ADD_NS + self.d_channels * _CHANNEL_NS * (1 + self.monitor) + stages

    @property
    def journal_samples(self) -> int:
        """The most samples between two checkpoints of the pipeline."""
        most = min(_JOURNAL_WORK // self.work, _JOURNAL_NUMBERS // (self.x_channels + self.d_channels), _MOST_JOURNAL)
        return max(most, _LEAST_JOURNAL)

    @property
    def nbytes(self) -> int:
        """About how much memory the live filter takes."""
        sizes = self.sizes
        item, rows = sizes.dtype.itemsize, sizes.capacity + self.taps + _BUFFER_MARGIN
        signals = rows * (4 * item + 16)  # d, y, e and y before the gate; the step and ‖u‖² in double precision
        channel = rows * self.inputs * item + signals + self.rule.numbers_kept(sizes) * item
        if self.monitor:  # Its twin has signals of its own.
            channel += signals + (sizes.capacity // sizes.stride + _MONITOR_VECTORS) * self.size * item
        journal = self.journal_samples * ((self.x_channels + self.d_channels) * item + self.d_channels)
        second = min(max(int(self.rate or 16_000), 4096), 1 << 18)  # The range of delays is bounded in samples too.
        alignment = self.align * _ALIGNMENT_SECONDS * second * self.inputs * item
        return channel * self.d_channels + journal + alignment

    def retuned(self, changes: dict[str, Any]) -> Self:
        """This configuration with some of the rule's parameters changed."""
        return self.parse(dict(self) | {"rule": self.rule.retuned(changes)})


def _as_rule(rule: Any) -> Any:
    """A rule may be given as a model, a class, a name or a dict. Return the model or the dict."""
    if isinstance(rule, type) and issubclass(rule, Rule):
        return rule()
    return {"name": rule} if isinstance(rule, str) else {} if rule is None else rule
