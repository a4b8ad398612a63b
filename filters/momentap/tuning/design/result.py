"""What `design` answers; `momentap design --json` prints it as it is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, PrivateAttr

from momentap.monitor.report import Figure

if TYPE_CHECKING:
    import matplotlib.figure


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Figures(_Frozen):
    """How well the recommended filter does."""

    reduction_db: Figure
    """Power of d over that of e, in the second half of the samples analysed."""
    misadjustment: Figure
    """Once converged. It is measured against the Wiener filter, and only if that takes under half of the samples."""


class Prediction(Figures):
    """What theory expects."""

    lag: Figure
    """The further excess error from falling behind a system that moves; 0 if it stands still."""
    convergence_time: Figure
    """Samples until the error is within 1 dB of its final level."""
    final_reduction_db: Figure
    """The reduction once the filter has converged, if the signals go on as they were."""


class Setup(_Frozen):
    """A filter, and how to feed it."""

    config: dict[str, Any]
    """Arguments for `Filter`, and the body for creating one on the service."""
    shift: int
    """Samples by which the caller must delay x first; negative to take it early."""


class Alternative(Setup):
    """The filter that `run` chooses by itself."""

    reduction_db: Figure


class Design(Setup):
    """A recommended filter, what it should do, and what it did."""

    taps: int
    step: float
    momentum: float
    c: float
    effective_step: float
    samples: int
    """How many were analysed."""
    predicted: Prediction
    measured: Figures
    alternative: Alternative | None
    """Given if it does clearly better on these samples."""
    notes: list[str]
    _draw: "Callable[[str | None], matplotlib.figure.Figure]" = PrivateAttr()

    def plot(self, title: str | None = None) -> "matplotlib.figure.Figure":
        """Draw convergence time against misadjustment and c, reduction against taps, and the learning curve."""
        return self._draw(title)
