"""`momentap.run`: filter a whole recording, with the settings that it calls for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.errors import InputError
from momentap.filter import Filter
from momentap.plots.overview import Overview
from momentap.plots.result import draw_result
from momentap.tuning.arrays import ArraySource
from momentap.tuning.filtering import Filtered, filter_source
from momentap.tuning.planning import plan_new, takes_x
from momentap.tuning.response.estimate import Response, estimate_response, last_response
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
    filter: Filter
    """As the recording left it, to report on or to carry on with."""
    shift: int
    """Samples by which x was delayed on its way to the filter; negative if it was taken early."""
    notes: list[str]
    """What was found in the signals, and done about it."""
    _estimate: Callable[[], Response] = field(repr=False)

    @cached_property
    def response(self) -> Response:
        """`weights`, their `shift`, their `fit_db` on held-out samples and a `note`, estimated when first read."""
        return self._estimate()

    @property
    def weights(self) -> Samples:
        """The best estimate of the response from the whole recording, from x as delayed by `response.shift`."""
        return self.response.weights

    def plot(self) -> "Figure":
        """Draw the signals, the learning curve and the response of the first output."""
        config, overview = self.filter.config, Overview(2)
        y, e = (signal.reshape(len(signal), -1)[:, 0] for signal in (self.y, self.e))
        overview.add(y + e, e)
        response = self.weights.reshape(len(self.weights), config.inputs, -1)[..., 0]
        return draw_result(None, overview, response, config.rate, self.filter.response() if config.monitor else None)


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
    f = plan.new_filter()
    parts: list[Filtered] = []
    filter_source(f, source, parts.append, plan.shift)
    kept_d, y, e = (np.concatenate(signal).reshape(np.shape(d)) for signal in zip(*parts, strict=True))
    # The estimate is made later, from copies, since the caller may change the arrays or the filter by then.
    kept = ArraySource(None if x is None else source.x.copy(), kept_d, rate)
    estimate = partial(estimate_response, kept, f.config, given, last_response(f, plan.shift), f.report())
    return Run(y=y, e=e, filter=f, shift=plan.shift, notes=plan.notes(shift), _estimate=estimate)
