"""What the monitor says: frozen models with the same fields in Python and in JSON.

A figure that cannot be given is `None`; none is ever NaN or infinite.
"""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

State = Literal["idle", "converging", "steady", "changed", "diverging", "unrelated"]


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
    """The error power that the weights' jitter adds, as a fraction of the least possible error power."""

    low: Figure = None
    """Lower end of the 95% interval of the measurement."""
    high: Figure = None
    """Upper end of the 95% interval of the measurement."""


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
    misadjustment: Misadjustment = Misadjustment()
    covariance: Covariance = Covariance()
    c: Figure = None
    """μ/(1-γ)²."""
    effective_step: Figure = None
    """μ/(1-γ); for a step that varies, its recent mean."""
    reduction_db: Figure = None
    """Recent power of d over that of e."""
    delay: Figure = None
    """Samples by which alignment delays x, when it is on."""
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
