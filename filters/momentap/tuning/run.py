"""`momentap.run`: filter a whole recording, with the settings that it calls for."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.errors import InputError
from momentap.filter import Filter
from momentap.plots.overview import Overview
from momentap.plots.result import draw_result
from momentap.tuning.arrays import ArraySource
from momentap.tuning.filtering import Filtered, filter_source
from momentap.tuning.planning import plan_new, takes_x
from momentap.tuning.source import Samples

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Run:
    """What `run` did."""

    y: Samples = field(repr=False)
    """The estimate of d, in its shape and in time with it."""
    e: Samples = field(repr=False)
    """d - y."""
    weights: Samples = field(repr=False)
    """The final response, from x as delayed by `shift`."""
    filter: Filter
    """As the recording left it, to report on or to carry on with."""
    shift: int
    """Samples by which x was delayed on its way to the filter; negative if it was taken early."""
    notes: list[str]
    """What was found in the signals, and done about it."""

    def plot(self) -> "Figure":
        """Draw the signals, the learning curve and the response of the first output."""
        config, overview = self.filter.config, Overview(2)
        y, e = (signal.reshape(len(signal), -1)[:, 0] for signal in (self.y, self.e))
        overview.add(y + e, e)
        return draw_result(None, overview, self.weights.reshape(config.taps, config.inputs, -1)[..., 0], config.rate)


def run(x: Any, d: Any = None, rate: float | None = None, *, shift: int | None = None, **settings: Any) -> Run:
    """Filter arrays as `momentap run` filters files. `settings` are those of `Filter`; the rest are chosen by trial.

    x is (n,) or (n, inputs), and d is (n,) or (n, outputs). A preset that makes its own reference takes d alone.

    >>> x = np.random.default_rng(0).standard_normal(2000)
    >>> run(x, np.convolve(x, [0.5, -0.2])[:2000]).weights[:2].round(3)
    array([ 0.5, -0.2])
    """
    x, d = (None, x) if d is None else (x, d)
    given = {name: value for name, value in settings.items() if value is not None}
    if x is None and takes_x(given):
        raise InputError("d is missing: this filter takes a reference and a desired signal, run(x, d)")
    if x is not None and not takes_x(given):
        raise InputError("this filter makes its own reference: give it one signal, run(d, ...)")
    source = ArraySource(x, d, rate)
    plan = plan_new(source, given, shift)
    f = Filter.from_config(plan.config)
    parts: list[Filtered] = []
    filter_source(f, source, parts.append, plan.shift)
    _, y, e = (np.concatenate(signal).reshape(np.shape(d)) for signal in zip(*parts, strict=True))
    return Run(y=y, e=e, weights=f.weights, filter=f, shift=plan.shift, notes=plan.notes(shift))
