"""What every rule has in common.

A rule is a frozen set of parameters. Most are a `SampleRule`: a few scalar lines that choose β, s and κ in

    m ← β m + s conj(u)        w ← κ w + m

where u is the regressor. The vector loops that run this recursion exist once, in `momentap.engine`.
"""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from momentap.errors import InputError
from momentap.model import Settings

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.base import Engine
    from momentap.engine.buffer import SampleBuffer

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


class Dynamics(NamedTuple):
    """What the monitor needs to know of a rule to predict its behaviour."""

    family: Literal["lms", "nlms", "adaptive_momentum", "rls"] | None = None  # None: there is no formula
    momentum: float = 0.0
    annealed: bool = False
    step: float | None = None  # None: the filter chooses, and the buffer records its choice
    leak: float = 0.0
    goal: float | None = None


class Rule(Settings):
    """The parameters of an algorithm, and the way to its engine."""

    name: str

    @property
    def automatic(self) -> bool:
        """Whether the filter chooses its own step. A guarded filter never raises DivergenceError."""
        return getattr(self, "step", None) is None

    @model_validator(mode="after")
    def _step_or_goal(self) -> Self:
        if self.dynamics().goal is not None and (not self.automatic or self.dynamics().annealed):
            raise ValueError("misadjustment stands in for a constant step: give it without step or annealing")
        return self

    def engine(self, buffer: "SampleBuffer", config: "Config") -> "Engine":
        """Build the engine that runs this rule, importing it only now."""
        raise NotImplementedError

    def dynamics(self) -> Dynamics:
        return Dynamics()

    def reach(self, config: "Config") -> int:
        """How many past samples of x the engine reads."""
        return config.taps

    def work(self, config: "Config") -> int:
        """About how many multiply-adds a sample takes, for one output."""
        return config.size

    def numbers_kept(self, config: "Config") -> int:
        """About how many numbers the engine holds, for one output. Limits are checked with it before allocating."""
        return 16 * config.size

    def stable_step(self, trace: float, largest: float, size: int) -> float | None:
        """A step that is stable for input with this ‖u‖² and this largest eigenvalue of R."""
        return None

    def retuned(self, changes: dict[str, Any]) -> Self:
        """This rule with some parameters changed. A step replaces a misadjustment, and the other way round."""
        if changes.get("name", self.name) != self.name:
            raise InputError(f"retuning cannot change the rule from {self.name}: make a new filter")
        settings = self.model_dump()
        for given, dropped in (("step", "misadjustment"), ("misadjustment", "step")):
            if changes.get(given) is not None:
                settings.pop(dropped, None)
        return self.parse(settings | changes)


class SampleRule(Rule):
    """A rule of the common recursion, which the direct and the block-exact engine both run."""

    #: Numbers that `update` keeps between samples. They start at zero.
    variables: ClassVar[tuple[str, ...]] = ()
    #: Whether the rule has an m to carry from sample to sample, and whether `update` reads `drift`.
    has_momentum: ClassVar[bool] = False
    reads_drift: ClassVar[bool] = False
    #: Whether `update` reads `energy` even when a step is given.
    reads_energy: ClassVar[bool] = False

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        """Return (step in force, s, β, κ) for one sample. A step of 0 holds both w and m.

        This is compiled, so it may use only arithmetic, `math` and plain functions like itself.
        `p` has the rule's `constants` and `variables` as attributes, and `guard` is `momentap.engine.guard.GUARD`.
        `energy` is ‖u‖², `overlap` is u·conj(previous u), and `drift` is u·m.
        """
        raise NotImplementedError

    def constants(self) -> dict[str, float]:
        """What `update` reads from `p`: by default every numeric parameter, with 0 for one left out."""
        return {name: float(value or 0) for name, value in self if not isinstance(value, str)}

    def normalised_step(self) -> float:
        """The step times ‖u‖² that a guarded filter takes when x explains d well, before momentum's gain."""
        return 0.5

    def engine(self, buffer: "SampleBuffer", config: "Config") -> "Engine":
        from momentap.engine.recursion import RecursionEngine

        return RecursionEngine(buffer, config)

    def reach(self, config: "Config") -> int:
        from momentap.engine.recursion import reach

        return reach(config)


def scheduled_step(p: Any, guard: Any, energy: float) -> float:
    """The step of the LMS family. `p` needs `step`, `annealed`, `offset` and the variable `clock`."""
    step: float = p.step
    if guard.on:
        step = guard.step / (max(energy, guard.level) + guard.floor)
        if p.annealed:
            step /= 1 + guard.clock / (p.offset or 64 * guard.size)
    elif p.annealed:
        p.clock += 1
        step /= p.clock + p.offset
    return step
