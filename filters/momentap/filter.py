"""The adaptive filter."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from momentap import snapshot
from momentap.config import Config
from momentap.errors import DivergenceError, InputError
from momentap.monitor import Details, Report, Response
from momentap.pipeline import validation
from momentap.pipeline.channel import Channel
from momentap.pipeline.loop import Loop
from momentap.pipeline.pipeline import Pipeline
from momentap.plots.equalizer import draw_equalizer
from momentap.plots.monitor import draw_filter
from momentap.rules.base import Rule
from momentap.state import parted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Filter:
    """An adaptive FIR filter: it learns the weights that turn x into d, and keeps its state between calls.

    The arguments are the fields of `Config`. With no rule, it chooses its own pace at any signal level.
    A call that raises leaves the filter as it was. One filter serves one thread at a time; different filters
    run in parallel.

    >>> x = np.random.default_rng(0).standard_normal(2000)
    >>> f = Filter(taps=3)
    >>> y, e = f.process(x, np.convolve(x, [0.5, -0.2, 0.1])[:2000])
    >>> f.weights.round(6)
    array([ 0.5, -0.2,  0.1])
    """

    #: What the last DivergenceError offered.
    _stable_step: float | None = None

    #: Made by the first call of `output`.
    _loop: Loop | None = None

    def __init__(
        self,
        taps: int | None = None,
        rule: Rule | str | None = None,
        *,
        true_weights: Any = None,
        **settings: Any,
    ) -> None:
        given = {name: value for name, value in (("taps", taps), ("rule", rule)) if value is not None}
        self._pipeline = Pipeline(Config.parse(given | settings))
        if true_weights is not None:
            self.true_weights = true_weights

    @classmethod
    def from_config(cls, config: Config) -> Self:
        made = cls.__new__(cls)
        made._pipeline = Pipeline(config)
        return made

    @classmethod
    def preset(cls, name: str, **options: Any) -> Self:
        """A filter set up for a job, such as `Filter.preset("echo", rate=16000)`."""
        return cls(preset=name, **options)

    @classmethod
    def restore(cls, data: bytes) -> Self:
        """The filter that `snapshot` stored. It continues exactly as the original would."""
        found = snapshot.unpack(data)
        made = cls.from_config(found.config)
        state, loop = parted(found.state, "loop")
        made._pipeline.restore(found.position, state, migrated=found.version < snapshot.VERSION)
        if loop:
            made._open_loop().restore(loop)
        return made

    @property
    def config(self) -> Config:
        """The settings, with any retuning."""
        return self._pipeline.config

    @property
    def position(self) -> int:
        """The number of samples taken so far."""
        return self._pipeline.cursor.position + self.pending

    @property
    def pending(self) -> int:
        """The samples that `output` has taken and that await their errors."""
        return 0 if self._loop is None else self._loop.pending

    @property
    def latency(self) -> int:
        """The samples by which y and e lag: 0 for every sample-by-sample rule."""
        return self._pipeline.latency

    @property
    def weights(self) -> np.ndarray:
        """A copy of the impulse response: (taps,), with an axis for several inputs and then for several outputs.

        Assign to it to start from a known response.
        """
        return self._join([channel.engine.weights() for channel in self._pipeline.channels])

    @weights.setter
    def weights(self, weights: Any) -> None:
        for channel, own in zip(self._pipeline.changing(), self._split("weights", weights), strict=True):
            channel.assign(own)

    @property
    def true_weights(self) -> np.ndarray | None:
        """The system's real response, if you know it. The monitor then measures exactly instead of blindly."""
        known = [channel.monitor.true_weights for channel in self._pipeline.channels if channel.monitor is not None]
        return self._join([own for own in known if own is not None]) if known and known[0] is not None else None

    @true_weights.setter
    def true_weights(self, weights: Any) -> None:
        each = [None] * len(self._pipeline.channels) if weights is None else self._split("true_weights", weights)
        for channel, own in zip(self._pipeline.changing(), each, strict=True):
            channel.current_monitor("true_weights are for").true_weights = own

    def process(self, x: Any, d: Any = None, *, adapt: Any = True) -> tuple[Any, Any]:
        """Filter samples, and return y and e = d - y, each taken before its sample's update and shaped like d.

        x is (n,), or (n, inputs); d is (n,), or (n, outputs). Lists and single samples do too. A filter that makes
        its own reference takes d alone. `adapt=False` holds the weights while the delay line moves on, and
        `adapt` may also have a bool for each sample.
        """
        try:
            return (self._loop or self._pipeline).process(x, d, adapt)
        except DivergenceError as error:
            self._stable_step = error.stable_step
            raise

    def output(self, x: Any) -> Any:
        """Return y for these samples, from the present weights. The delay line moves on, and nothing is learnt."""
        return (self._loop or self._open_loop()).output(x)

    def update(self, e: Any, *, adapt: Any = True) -> None:
        """Learn from errors that were measured outside: those of the oldest samples that await theirs."""
        (self._loop or self._open_loop()).update(e, adapt)

    def report(self, output: int = 0) -> Report:
        """Whether the filter is working: measured and predicted misadjustment, a verdict and advice."""
        figures = {name: value for stage in self._pipeline.stages.values() for name, value in stage.figures().items()}
        failure = DivergenceError("", self.position, self._stable_step) if self._pipeline.diverged else None
        report = self._channel(output).report(failure, figures.get("delay", 0))
        if self._loop is not None:
            report = self._loop.amend(report)
        return report.model_copy(update=figures) if figures else report

    def details(self, output: int = 0, matrices: bool = False) -> Details:
        """The monitor's history and per-tap variances, and on request the covariance matrices of a small filter."""
        return self._channel(output).current_monitor("details come from").details(matrices)

    def response(self, output: int = 0) -> Response:
        """The frequency response, with its error bars, its coherence, and the bands that x has not excited."""
        return self._channel(output).current_monitor("error bars come from").response()

    def plot(self, output: int = 0) -> "Figure":
        """Draw the learning curve, the misadjustment, and the response in time and in frequency; or a constellation."""
        weights = self._channel(output).weights().T
        if equalizer := self._pipeline.equalizer:
            return draw_equalizer(self.report(), equalizer.recent(), equalizer.symbols.points, weights)
        return draw_filter(self.report(output), self.details(output), weights, self.response(output), self.config.rate)

    def warm_up(self) -> None:
        """Compile the monitor now. Otherwise that happens once a report or a long stream first needs it."""
        if (monitor := self._channel(0).monitor) is not None:
            monitor.warm_up()

    def retune(self, **changes: Any) -> None:
        """Change parameters of the rule, keeping what was learnt. `step=None` hands the step back to the filter."""
        self._pipeline.retune(self.config.retuned(changes))

    def reset(self) -> None:
        """Start over, as a new filter with the present settings and true weights."""
        known = self.true_weights
        self._pipeline, self._loop = Pipeline(self.config), None
        if known is not None:
            self.true_weights = known

    def snapshot(self) -> bytes:
        """The whole state, versioned and checksummed, for `restore`."""
        state = self._pipeline.stored()
        if self._loop is not None and self._loop.end >= 0:
            state |= {f"loop.{name}": array for name, array in self._loop.stored().items()}
        return snapshot.pack(self.config, self._pipeline.cursor.position, state)

    def copy(self) -> Self:
        """An independent filter in the same state."""
        made = self.from_config(self.config)
        made._pipeline.copy_from(self._pipeline)
        if self._loop is not None:
            made._open_loop().restore(self._loop.stored())
        made._stable_step = self._stable_step
        return made

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        # Engines hold raw addresses, so pickle and the copy module must go through a snapshot.
        return type(self).restore, (self.snapshot(),)

    def __repr__(self) -> str:
        return f"Filter{repr(self.config).removeprefix('Config')}"

    def _open_loop(self) -> Loop:
        self._loop = Loop(self._pipeline)
        return self._loop

    def _channel(self, output: int) -> Channel:
        if output not in range(len(self._pipeline.channels)):
            raise InputError(f"there is no output {output!r}: they count from 0 to {len(self._pipeline.channels) - 1}")
        return self._pipeline.channels[output]

    def _weight_shape(self) -> tuple[int, ...]:
        config = self.config
        return config.taps, *(n for n in (config.inputs, config.outputs) if n > 1), *filter(None, [config.channels])

    def _join(self, each: list[np.ndarray]) -> np.ndarray:
        """Each output's (inputs, taps) weights, in the shape that users see."""
        return np.ascontiguousarray(np.array(each).T).reshape(self._weight_shape())

    def _split(self, name: str, weights: Any) -> list[np.ndarray]:
        config, shape = self.config, self._weight_shape()
        given = validation.numbers(config, name, weights)
        if given.shape != shape:
            raise InputError(f"{name} has shape {given.shape}, but the filter's weights have {shape}")
        validation.check_finite(config, name, given.reshape(config.taps, -1))
        return [np.array(own, config.dtype, order="C") for own in given.reshape(config.taps, config.inputs, -1).T]
