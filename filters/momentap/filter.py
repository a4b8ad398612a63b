"""The adaptive filter."""

from typing import Any, Self

import numpy as np

from momentap import signals, snapshot
from momentap.channel import Channel
from momentap.conditioning.base import stages
from momentap.config import Config
from momentap.divergence import divergence_error
from momentap.errors import InputError
from momentap.monitor import Details, Report
from momentap.rules.base import Rule
from momentap.state import State, Stateful

_ARRAY = np.ndarray
_NUMBERS = frozenset({float, int, np.float64, np.float32})


class Filter:
    """An adaptive FIR filter: it learns the weights that turn x into d, and keeps its state between calls.

    The arguments are the fields of `Config`. With no rule, it is an NLMS filter that suits any signal level.
    A call that raises leaves the filter as it was. One filter serves one thread at a time; different filters
    run in parallel.

    >>> x = np.random.default_rng(0).standard_normal(2000)
    >>> f = Filter(taps=3)
    >>> y, e = f.process(x, np.convolve(x, [0.5, -0.2, 0.1])[:2000])
    >>> f.weights.round(6)
    array([ 0.5, -0.2,  0.1])
    """

    def __init__(
        self,
        taps: int | None = None,
        rule: Rule | str | None = None,
        *,
        true_weights: Any = None,
        **settings: Any,
    ) -> None:
        given = {name: value for name, value in (("taps", taps), ("rule", rule)) if value is not None}
        self._build(Config.parse(given | settings))
        if true_weights is not None:
            self.true_weights = true_weights

    @classmethod
    def from_config(cls, config: Config) -> Self:
        made = cls.__new__(cls)
        made._build(config)
        return made

    @classmethod
    def preset(cls, name: str, **options: Any) -> Self:
        """A filter set up for a job, such as `Filter.preset("echo", rate=16000)`."""
        return cls(preset=name, **options)

    @classmethod
    def restore(cls, data: bytes) -> Self:
        """The filter that `snapshot` stored. It continues exactly as the original would."""
        header, state = snapshot.unpack(data)
        made = cls.from_config(header.config)
        made._load(header.position, state)
        return made

    @property
    def config(self) -> Config:
        """The settings, with any retuning."""
        return self._config

    @property
    def position(self) -> int:
        """The number of samples taken so far."""
        return self._tape.position

    @property
    def latency(self) -> int:
        """The samples by which y and e lag: 0 for every sample-by-sample rule."""
        return self._engine.latency + sum(stage.latency for stage in self._stages.values())

    @property
    def weights(self) -> np.ndarray:
        """A copy of the impulse response: (taps,), with an axis for several inputs and then for several outputs.

        Assign to it to start from a known response.
        """
        return self._join([channel.engine.weights() for channel in self._channels])

    @weights.setter
    def weights(self, weights: Any) -> None:
        for channel, own in zip(self._channels, self._split("weights", weights), strict=True):
            channel.assign(own)

    @property
    def true_weights(self) -> np.ndarray | None:
        """The system's real response, if you know it. The monitor then measures exactly instead of blindly."""
        known = [channel.monitor.true_weights for channel in self._channels if channel.monitor is not None]
        return self._join([own for own in known if own is not None]) if known and known[0] is not None else None

    @true_weights.setter
    def true_weights(self, weights: Any) -> None:
        each = [None] * len(self._channels) if weights is None else self._split("true_weights", weights)
        for channel, own in zip(self._channels, each, strict=True):
            if channel.monitor is None:
                raise InputError("true_weights are for the monitor, which is off")
            channel.observe()
            channel.monitor.true_weights = own

    def process(self, x: Any, d: Any = None, *, adapt: bool = True) -> tuple[Any, Any]:
        """Filter samples, and return y and e = d - y, each taken before its sample's update and shaped like d.

        x is (n,), or (n, inputs); d is (n,), or (n, outputs). Lists and single samples do too. A filter that makes
        its own reference takes d alone. `adapt=False` holds the weights while the delay line moves on.
        """
        # Short calls on a plain filter go straight to the tape. Whatever is unusual takes the general way.
        tape, start = self._tape, self._tape.cursor
        if type(x) is _ARRAY and type(d) is _ARRAY:
            if self._plain and x.ndim == 1 == d.ndim and x.dtype in self._dtypes and d.dtype in self._dtypes:
                stop = start + len(x)
                if len(x) == len(d) and stop < tape.end and tape.write(x, d, stop):
                    self._run(start, stop, adapt)
                    return tape.y[start:stop].copy(), tape.e[start:stop].copy()
        elif type(x) in _NUMBERS and type(d) in _NUMBERS and self._plain and start + 1 < tape.end:
            if abs(float(x)) <= self._limit >= abs(float(d)):
                tape.first_input[start], tape.d[start] = x, d
                self._run(start, start + 1, adapt)
                return tape.y[start], tape.e[start]
        x, d, shape = signals.arrange(self._config, x, d)
        y, e = self._stream(x, d, adapt)
        return y.reshape(shape)[()], e.reshape(shape)[()]

    def report(self, output: int = 0) -> Report:
        """Whether the filter is working: measured and predicted misadjustment, a verdict and advice."""
        figures = {name: value for stage in self._stages.values() for name, value in stage.figures().items()}
        report = self._channel(output).report()
        return report.model_copy(update=figures) if figures else report

    def details(self, output: int = 0, matrices: bool = False) -> Details:
        """The monitor's history and per-tap variances, and on request the covariance matrices of a small filter."""
        channel = self._channel(output)
        if channel.monitor is None:
            raise InputError("details come from the monitor, which is off")
        channel.observe()
        tape = channel.tape
        return channel.monitor.details(
            tape.position, channel.engine.weights(), tape.stride_start, tape.cursor, matrices
        )

    def retune(self, **changes: Any) -> None:
        """Change parameters of the rule, keeping what was learnt. `step=None` hands the step back to the filter."""
        self._config = self._config.retuned(changes)
        self._fragile = not self._config.rule.guarded
        for channel in self._channels:
            channel.retune(self._config)

    def reset(self) -> None:
        """Start over, as a new filter with the present settings and true weights."""
        known = self.true_weights
        self._build(self._config)
        if known is not None:
            self.true_weights = known

    def snapshot(self) -> bytes:
        """The whole state, versioned and checksummed, for `restore`."""
        return snapshot.pack(self._config, self.position, self._state())

    def copy(self) -> Self:
        """An independent filter in the same state."""
        made = self.from_config(self._config)
        made._load(self.position, self._state())
        return made

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        # Engines hold raw addresses, so pickle and the copy module must go through a snapshot.
        return type(self).restore, (self.snapshot(),)

    def __repr__(self) -> str:
        return f"Filter{repr(self._config).removeprefix('Config')}"

    def _build(self, config: Config) -> None:
        self._channels = [Channel(config) for _ in range(config.outputs)]
        self._config, self._tape, self._engine = config, self._channels[0].tape, self._channels[0].engine
        self._stages = stages(config, self._engine.latency)
        self._plain = not self._stages and config.inputs == config.outputs == 1
        self._fragile, self._limit = not config.rule.guarded, signals.sample_limit(config.dtype)
        self._dtypes = frozenset(map(np.dtype, "fdhilFD" if config.is_complex else "fdhil"))

    def _run(self, start: int, stop: int, adapt: bool) -> None:
        """Run the samples that a plain filter has on its tape."""
        if self._fragile:
            self._engine.save()
        if not self._engine.run(start, stop, adapt):
            self._engine.undo()
            raise divergence_error(self._config, self.position, self._tape.frames[start - self._tape.lead : stop])
        self._tape.cursor = stop

    def _stream(self, x: np.ndarray, d: np.ndarray, adapt: bool) -> tuple[np.ndarray, np.ndarray]:
        """Process (n, x_channels) and (n, outputs) arrays piece by piece, all or nothing."""
        tape, count, position = self._tape, len(d), self.position
        y, e = np.empty(d.shape, tape.dtype), np.empty(d.shape, tape.dtype)
        # A short call that is checked first cannot fail on a guarded filter. A long one may also be interrupted.
        long = count > tape.capacity
        if self._stages or not long:
            signals.check_values(self._config, x, d)
        saved = {name: array.copy() for name, array in self._state().items()} if long or self._fragile else None
        try:
            done = 0
            while done < count:
                rooms = [stage.room() for stage in self._stages.values()]
                size = min(count - done, tape.end - tape.cursor, *rooms)
                piece = slice(done, done + size)
                if not self._piece(x[piece], d[piece], y[piece], e[piece], adapt):
                    recent = tape.frames[tape.cursor - tape.lead : tape.cursor + size]
                    signals.check_values(self._config, x, d)
                    raise divergence_error(self._config, position, recent)
                for stage, room in zip(self._stages.values(), rooms, strict=True):
                    if room == size:
                        stage.settle(self._channels, adapt)
                done += size
        except BaseException:
            if saved is not None:
                self._load(position, saved)
            raise
        return y, e

    def _piece(self, x: np.ndarray, d: np.ndarray, y: np.ndarray, e: np.ndarray, adapt: bool) -> bool:
        """Process samples that fit on the tape and within every stage's room. Return whether that worked."""
        start, dtype = self._tape.cursor, self._tape.dtype
        stop = start + len(d)
        for stage in self._stages.values():
            x, d = stage.before(np.require(x, dtype, "CWA"), np.require(d, dtype, "CWA"))
        for output, channel in enumerate(self._channels):
            tape = channel.tape
            usable = tape.write(x, d[:, output], stop) or bool(self._stages)
            if not (usable and channel.engine.run(start, stop, adapt)):
                return False
            y[:, output], e[:, output] = tape.y[start:stop], tape.e[start:stop]
        for channel in self._channels:
            channel.advance(stop)
        for stage in reversed(self._stages.values()):
            stage.after(y, e)
        return True

    def _parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = dict(self._stages)
        for output, channel in enumerate(self._channels):
            channel.observe()
            parts |= {f"{output}.tape": channel.tape, f"{output}.engine": channel.engine}
            if channel.monitor is not None:
                parts[f"{output}.monitor"] = channel.monitor
        return parts

    def _state(self) -> State:
        return {f"{owner}.{name}": array for owner, part in self._parts().items() for name, array in part.state.items()}

    def _load(self, position: int, state: State) -> None:
        for channel in self._channels:
            channel.seek(position)
        snapshot.copy_into(self._state(), state)
        for part in self._parts().values():
            part.loaded()

    def _channel(self, output: int) -> Channel:
        if output not in range(len(self._channels)):
            raise InputError(f"there is no output {output!r}: they count from 0 to {len(self._channels) - 1}")
        return self._channels[output]

    def _weight_shape(self) -> tuple[int, ...]:
        return self._config.taps, *(n for n in (self._config.inputs, self._config.outputs) if n > 1)

    def _join(self, each: list[np.ndarray]) -> np.ndarray:
        """Each output's (inputs, taps) weights, in the shape that users see."""
        return np.ascontiguousarray(np.array(each).T).reshape(self._weight_shape())

    def _split(self, name: str, weights: Any) -> list[np.ndarray]:
        config, shape = self._config, self._weight_shape()
        given = signals.numbers(config, name, weights)
        if given.shape != shape:
            raise InputError(f"{name} has shape {given.shape}, but the filter's weights have {shape}")
        signals.check_finite(config, name, given.reshape(config.taps, -1))
        return [np.array(own, config.dtype, order="C") for own in given.reshape(config.taps, config.inputs, -1).T]
