"""What every rule has in common.

A rule is a frozen set of parameters. Most are a `SampleRule`: a few scalar lines that choose s, β and κ in

    m ← β m + s conj(u)        w ← κ w + m

where u is the regressor. The vector loops that run this recursion exist once, in `momentap.engine`.
"""

import inspect
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self

from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake
from pydantic.fields import FieldInfo

from momentap.errors import InputError
from momentap.model import Settings
from momentap.rules.control import StepControl
from momentap.rules.registry import Registry, is_built_in
from momentap.sizes import Sizes

Step = Annotated[
    float | None,
    Field(gt=0, le=1e100, description="Step size μ of the textbook rule. Leave it out and the filter chooses."),
]
Goal = Annotated[
    float | None,
    Field(ge=1e-6, le=0.5, description="Misadjustment to hold, in place of a step: 0.01 is 1% excess error."),
]
Leak = Annotated[float, Field(ge=0, le=1e100, description="Each update first scales the weights by 1 - step·leak.")]
Offset = Annotated[float, Field(ge=0, le=1e15, description="An annealed step is step/(t + offset), t = 1, 2, …")]
Schedule = Annotated[Literal["constant", "annealed"], Field(description="Whether the step falls as 1/t.")]

RULES: "Registry[type[Rule]]" = Registry()


@dataclass(frozen=True)
class Sample:
    """What a rule sees of one sample."""

    #: d - y. Step control clips it.
    error: complex
    #: ‖u‖².
    energy: float
    #: u·conj(previous u).
    overlap: complex
    #: u·m.
    momentum_output: complex
    #: y, or 0 from an engine that does not give it.
    output: complex = 0.0


@dataclass(frozen=True)
class Update:
    """What a rule does with one sample: m ← momentum·m + gain·conj(u), then w ← decay·w + m."""

    #: The step in force, for the monitor. 0 holds both w and m.
    step: float
    gain: complex
    momentum: float = 0.0
    decay: float = 1.0


class Numbers(Protocol):
    """A rule's `constants` and `variables`, as attributes in compiled code."""

    def __getattr__(self, name: str) -> float: ...
    def __setattr__(self, name: str, value: float) -> None: ...


class Needs(NamedTuple):
    """What a rule's `update` reads and sets. The engine leaves out the work for the rest."""

    energy: bool = False
    overlap: bool = False
    momentum_output: bool = False
    momentum: bool = False
    decay: bool = False


class Dynamics(NamedTuple):
    """What the monitor needs to know of a rule to predict its behaviour."""

    family: Literal["lms", "nlms", "adaptive_momentum", "rls"] | None = None  # None: there is no formula
    momentum: float = 0.0
    annealed: bool = False
    step: float | None = None  # None: the filter chooses, and the sample buffer records its choice
    leak: float = 0.0
    goal: float | None = None


class Rule(Settings):
    """The parameters of an algorithm. `engine/table.py` names the engine that runs it."""

    name: str

    #: Parameters that size the engine's memory, and so cannot be retuned.
    fixed: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """Register a rule. One from outside is named after its class, unless it has a name of its own."""
        field = cls.model_fields["name"]
        if not is_built_in(cls) and "name" not in inspect.get_annotations(cls):
            name: Any = to_snake(cls.__name__)
            cls.model_fields["name"] = field = FieldInfo.from_annotated_attribute(Literal[name], name)  # type: ignore[arg-type]
        if "update" in vars(cls) and not hasattr(super(cls, cls), "update") and not is_built_in(cls):
            raise InputError(f"{cls.__name__} has an update that no engine would run: subclass SampleRule")
        if not field.is_required():
            RULES.add(field.default, cls)

    @property
    def automatic(self) -> bool:
        """Whether the filter chooses its own step. It then never raises DivergenceError."""
        return getattr(self, "step", 0) is None

    @model_validator(mode="after")
    def _step_or_goal(self) -> Self:
        if self.dynamics().goal is not None and (not self.automatic or self.dynamics().annealed):
            raise ValueError("misadjustment stands in for a constant step: give it without step or annealing")
        return self

    def dynamics(self) -> Dynamics:
        return Dynamics()

    def work(self, sizes: Sizes) -> int:
        """About how many multiply-adds a sample takes, for one output."""
        return sizes.size

    def numbers_kept(self, sizes: Sizes) -> int:
        """About how many numbers the engine holds, for one output. Limits are checked with it before allocating."""
        return 16 * sizes.size

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        """A step that is stable for input with this ‖u‖² and this largest eigenvalue of R."""
        return None

    def retuned(self, changes: dict[str, Any]) -> Self:
        """This rule with some parameters changed. A step replaces a misadjustment, and the other way round."""
        settings = self.model_dump()
        if changes.get("name", self.name) != self.name:
            raise InputError(f"retuning cannot change the rule from {self.name}: make a new filter")
        for name in self.fixed:
            if changes.get(name, settings[name]) != settings[name]:
                raise InputError(f"retuning cannot change the {name}: make a new filter, and give it these weights")
        for given, dropped in (("step", "misadjustment"), ("misadjustment", "step")):
            if changes.get(given) is not None:
                settings.pop(dropped, None)
        return self.parse(settings | changes)


class TimeRule(Rule):
    """A rule that forms y sample by sample, with no latency, under step control."""

    #: Numbers that the rule keeps between samples. They start at zero.
    variables: ClassVar[tuple[str, ...]] = ()

    def constants(self) -> dict[str, float]:
        """What compiled code reads: by default every numeric parameter, with 0 for one left out."""
        return {name: float(value or 0) for name, value in self if isinstance(value, float | int | None)}

    def needs(self) -> Needs:
        return Needs()

    def normalised_step(self) -> float:
        """The step times ‖u‖² that step control starts from, before momentum's gain."""
        return 0.5


class SampleRule(TimeRule):
    """A rule of the common recursion. Subclass it, declare the parameters, and write `update`."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """What a built-in rule declares about its own `update` is not true of a subclass's."""
        super().__pydantic_init_subclass__(**options)
        if "update" not in vars(cls) or is_built_in(cls):
            return
        dynamics = cls.dynamics
        general = {
            "needs": SampleRule.needs,
            "stable_step": Rule.stable_step,
            "dynamics": lambda self: dynamics(self)._replace(family=None),
        }
        for name in general.keys() - vars(cls).keys():
            setattr(cls, name, general[name])

    @staticmethod
    def update(p: Numbers, sample: Sample, control: StepControl) -> Update:
        """Choose the update for one sample.

        This is compiled, so it may use only arithmetic, `math`, NumPy's scalar functions, and plain functions like
        itself. It may assign to the `variables` in `p`.
        """
        raise NotImplementedError

    def needs(self) -> Needs:
        return Needs(energy=True, overlap=True, momentum_output=True, momentum=True, decay=True)
