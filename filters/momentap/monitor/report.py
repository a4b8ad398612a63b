"""What the monitor says: frozen models with the same fields in Python and in JSON.

A figure that cannot be given is `None`; none is ever NaN or infinite.
"""

import html
import math
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

State = Literal["idle", "converging", "steady", "tracking", "changed", "diverging", "diverged", "unrelated"]
#: Each state in a few words.
MEANINGS: dict[State, str] = {
    "idle": "there was nothing to learn from, or the monitor is off",
    "converging": "the weights are still on their way",
    "steady": "the weights have settled",
    "tracking": "the system keeps moving, and the filter follows",
    "changed": "the system changed, and the filter is following",
    "diverging": "the error is growing",
    "diverged": "the last call ran away, and was undone",
    "unrelated": "x explains next to nothing of d",
}
_NO_BOUND = 1000  # An interval that reaches so high a misadjustment says nothing.


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


Figure = Annotated[float | None, AfterValidator(_finite)]
Matrix = list[list[Figure]]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Comparison(_Frozen):
    """One quantity as the stream shows it and as theory has it."""

    measured: Figure = None
    predicted: Figure = None


class Misadjustment(Comparison):
    """The error power that the weights add, as a fraction of the least possible error power.

    `measured` is all that there is. `predicted` is what jitter should add if the system stood still.
    """

    low: Figure = None
    """Lower end of the 95% interval of the measurement."""
    high: Figure = None
    """Upper end of the 95% interval of the measurement."""
    small_step: Figure = None
    """The figure from c·P0, for the rules that have one, even at steps and on signals where it does not hold."""
    lag: Figure = None
    """The part of `measured` that comes of the weights being behind the system."""


class Suggestion(_Frozen):
    """A change to make: `f.retune(**suggestion.changes)`."""

    changes: dict[str, float]
    gain_db: Figure = None
    """How much less error a copy of the filter had with it; `None` for a step that ends a divergence."""


class Covariance(Comparison):
    """Traces of the weight-error covariance and of its prediction (1-γ)·c·P0."""

    normalised: Comparison = Comparison()
    """The same divided by 1-γ, which compares with c·P0."""


class Report(_Frozen):
    """Whether a filter works, whether it does what theory says, and what to change."""

    position: int
    """Samples taken so far."""
    state: State
    advice: list[str] = Field(default_factory=list)
    """Plain sentences, the most pressing first."""
    suggestion: Suggestion | None = None
    misadjustment: Misadjustment = Misadjustment()
    covariance: Covariance = Covariance()
    c: Figure = None
    """μ/(1-γ)²."""
    effective_step: Figure = None
    """μ/(1-γ); for a step that varies, its recent mean."""
    reduction_db: Figure = None
    """Recent power of d over that of e."""
    delay: Figure = None
    """Samples by which alignment delays x, when it is on; or symbols by which an equaliser's y lags the known ones."""
    evm: Figure = None
    """An equaliser's error vector magnitude: the RMS of its recent e over that of the constellation."""
    carrier_offset: Figure = None
    """The carrier offset that an equaliser follows, in cycles a symbol."""
    drift_ppm: Figure = None
    """Clock drift between x and d, when alignment is on."""
    time_constant: Figure = None
    """Samples in which the weight error of an average mode falls by the factor e."""
    noise_power: Figure = None
    """Power of the part of d that no weights could explain."""
    changed_at: int | None = None
    """The position at which the system was last seen to move."""
    window: int = 0
    """Samples that the measured figures rest on."""
    exact: bool = False
    """Whether the measured figures are taken against true weights that the caller gave."""

    def rows(self, rate: float | None = None) -> Iterator[tuple[str, str]]:
        """The figures that there are, as labels and text. With a rate, counts of samples also give their time."""
        if self.reduction_db is not None:
            yield "Reduction", f"{self.reduction_db:.1f} dB at present"
        if self.evm is not None:
            yield "EVM", f"{self.evm:.2%}" + (f" ({20 * math.log10(self.evm):.1f} dB)" if self.evm else "")
        if (offset := self.carrier_offset) is not None:
            yield "Carrier offset", f"{number(offset * rate)} Hz" if rate else f"{number(offset)} cycles a symbol"
        m, covariance = self.misadjustment, self.covariance
        interval = "" if m.low is None else f" (95%: {number(m.low)} to {number(m.high)})"
        interval = " (still rough)" if (m.high or 0) > _NO_BOUND else interval
        parts = [
            ("measured", m.measured, interval),
            ("of which lag", m.lag or None, ""),
            ("predicted", m.predicted, ""),
        ]
        if text := _listed(*parts, ("small-step theory", m.small_step, "")):
            yield "Misadjustment", text
        if text := _listed(("measured", covariance.measured, ""), ("predicted", covariance.predicted, "")):
            yield "Covariance", text
        if self.effective_step is not None:
            momentum = "" if self.c in (None, self.effective_step) else f", c = {number(self.c)}"
            yield "Effective step", number(self.effective_step) + momentum
        if self.time_constant is not None:
            yield "Time constant", duration(self.time_constant, rate)
        if self.delay is not None:
            yield "Delay", duration(self.delay, rate)
        if self.drift_ppm:
            yield "Clock drift", f"{self.drift_ppm:.1f} ppm"

    def __str__(self) -> str:
        return "\n".join(f"{label:<16}{text}" for label, text in self._table())

    def _repr_html_(self) -> str:
        """For notebooks."""
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = (f"<tr>{cell('th', label)}{cell('td', html.escape(text))}</tr>" for label, text in self._table())
        return f"<table>{''.join(rows)}</table>"

    def _table(self) -> list[tuple[str, str]]:
        advice = [("" if index else "Advice", sentence) for index, sentence in enumerate(self.advice)]
        state = f"{self.state} after {duration(self.position, None)}: {MEANINGS[self.state]}"
        return [("State", state), *self.rows(), *advice]


def number(value: float | None) -> str:
    """Three significant digits, or a dash for a figure that cannot be given."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def duration(samples: float, rate: float | None) -> str:
    """A count of samples, with the time that they take if the rate is known."""
    count = f"{samples:,.0f} sample{'' if samples == 1 else 's'}"
    if not rate:
        return count
    seconds = samples / rate
    return f"{count} ({number(seconds * 1000)} ms)" if abs(seconds) < 1 else f"{count} ({number(seconds)} s)"


def _listed(*parts: tuple[str, float | None, str]) -> str:
    return ", ".join(f"{label} {number(value)}{remark}" for label, value, remark in parts if value is not None)


class History(_Frozen):
    """The whole run in a bounded number of points, as columns of equal length, oldest first.

    Each point is a mean over the samples since the point before it.
    """

    position: list[int] = Field(default_factory=list)
    desired_power: list[Figure] = Field(default_factory=list)
    error_power: list[Figure] = Field(default_factory=list)
    """The learning curve."""
    reduction_db: list[Figure] = Field(default_factory=list)
    measured: list[Figure] = Field(default_factory=list)
    """Misadjustment; with true weights, the exact learning curve."""
    low: list[Figure] = Field(default_factory=list)
    """With `high`, about how far chance scatters each point of `measured`, at 95%."""
    high: list[Figure] = Field(default_factory=list)
    predicted: list[Figure] = Field(default_factory=list)


class TapVariance(_Frozen):
    """The variance of each weight, in the order of `weights.ravel()`."""

    measured: list[Figure] | None = None
    predicted: list[Figure] | None = None


class Matrices(_Frozen):
    """Whole matrices of a small filter, indexed like `weights.ravel()`; real parts if it is complex."""

    correlation: Matrix | None = None
    """R, the correlation of the regressor."""
    gradient_noise: Matrix | None = None
    """S, the long-run covariance of the regressor times the noise."""
    measured: Matrix | None = None
    """The weight-error covariance."""
    predicted: Matrix | None = None
    """(1-γ)·c·P0."""
    lyapunov: Matrix | None = None
    """The full Lyapunov solution, which differs from `predicted` off the diagonal of R's eigenbasis."""


class Details(_Frozen):
    """What plots need beyond the report."""

    position: int
    history: History = History()
    variance: TapVariance = TapVariance()
    matrices: Matrices | None = None
    """Given on request, for small filters."""
