"""The way of samples through a filter: check, condition, adapt, observe; all or nothing."""

from typing import Any

import numpy as np

from momentap import signals, snapshot
from momentap.channel import Channel
from momentap.conditioning.base import Stage, stages
from momentap.config import Config
from momentap.divergence import divergence_error
from momentap.state import State, Stateful

_ARRAY = np.ndarray
_NUMBERS = frozenset({float, int, np.float64, np.float32})
_USUAL = signals.sample_limit("float32")


class Flow:
    """The stages and the channels of a filter, which together hold all its state."""

    def __init__(self, config: Config) -> None:
        self.config, self.channels = config, [Channel(config) for _ in range(config.outputs)]
        self.tape, self.engine = self.channels[0].tape, self.channels[0].engine
        self.stages = stages(config, self.engine.latency)
        self._stages = list(self.stages.values())
        self._restoring = [stage for stage in reversed(self._stages) if type(stage).after is not Stage.after]
        self._fragile = not config.rule.guarded
        # What the short way takes: these kinds of number, and rows of x of this shape.
        simple = config.outputs == 1 and config.x_channels
        self._kinds = ("fiuc" if config.is_complex else "fiu") if simple else ""
        self._row = (config.inputs,) if config.inputs > 1 else ()
        self._scalars = _NUMBERS if simple and not self.stages else frozenset()

    def process(self, x: Any, d: Any, adapt: bool) -> tuple[Any, Any]:
        """`Filter.process`. A usual call that fits on the tape goes straight there, and is checked in place."""
        tape = self.tape
        start = tape.cursor
        if type(d) is _ARRAY:
            usual = type(x) is _ARRAY and d.ndim == 1 and x.shape == d.shape + self._row
            if usual and x.dtype.kind in self._kinds and d.dtype.kind in self._kinds:
                stop = start + len(d)
                if stop < tape.limit and tape.write(x, d, stop):
                    if self._stages:
                        return self._run_staged(start, stop, adapt)
                    self._run(start, stop, adapt)
                    return tape.y[start:stop].copy(), tape.e[start:stop].copy()
        elif type(d) in self._scalars and start + 1 < tape.limit and self._write_sample(x, d, start):
            self._run(start, start + 1, adapt)
            return tape.y[start], tape.e[start]
        x, d, shape = signals.arrange(self.config, x, d)
        # A long call saves the state anyway, so without stages the tape's own check comes soon enough.
        if self._stages or len(d) <= tape.capacity:
            signals.check_values(self.config, x, d)
        y, e = self._stream(x, d, adapt)
        return y.reshape(shape)[()], e.reshape(shape)[()]

    def retune(self, config: Config) -> None:
        for channel in self.channels:
            channel.retune(config)
        self.config, self._fragile = config, not config.rule.guarded

    def state(self) -> State:
        """The live arrays of every part."""
        return {f"{owner}.{name}": array for owner, part in self._parts().items() for name, array in part.state.items()}

    def load(self, position: int, state: State) -> None:
        for channel in self.channels:
            channel.seek(position)
        snapshot.copy_into(self.state(), state)
        for part in self._parts().values():
            part.loaded()

    def _parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = dict(self.stages)
        for output, channel in enumerate(self.channels):
            channel.observe()
            parts |= {f"{output}.tape": channel.tape, f"{output}.engine": channel.engine}
            if channel.monitor is not None:
                parts[f"{output}.monitor"] = channel.monitor
        return parts

    def _write_sample(self, x: Any, d: float, index: int) -> bool:
        """Put one sample on the tape, if it is a usual one."""
        if self._row:
            usual = type(x) is _ARRAY and x.shape == self._row and x.dtype.kind in self._kinds
            return usual and abs(d) <= _USUAL and self.tape.write(x[None], d, index + 1)
        if type(x) in _NUMBERS and abs(x) <= _USUAL >= abs(d):
            self.tape.first_input[index], self.tape.d[index] = x, d
            return True
        return False

    def _run(self, start: int, stop: int, adapt: bool) -> None:
        """Run samples that are on the tape of a filter with one output."""
        engine, tape = self.engine, self.tape
        if self._fragile:
            engine.save()
        if not engine.run(start, stop, adapt):
            engine.undo()
            raise divergence_error(self.config, tape.position, tape.frames[start - tape.lead : stop])
        tape.cursor = stop

    def _run_staged(self, start: int, stop: int, adapt: bool) -> tuple[np.ndarray, np.ndarray]:
        """`_run` with stages, for checked samples. Most calls cannot fail and leave the stages nothing to settle."""
        tape, stages = self.tape, self._stages
        x, d = tape.frames[start:stop], tape.d[start:stop, None]
        for stage in stages:
            if self._fragile or stop - start >= stage.room():
                y, e = self._stream(x, d, adapt)
                return y[:, 0], e[:, 0]
        for stage in stages:
            x, d = stage.before(x, d)
        tape.frames[start:stop], tape.d[start:stop, None] = x, d
        self._run(start, stop, adapt)
        y, e = tape.y[start:stop].copy(), tape.e[start:stop].copy()
        for stage in self._restoring:
            stage.after(y[:, None], e[:, None])
        return y, e

    def _stream(self, x: np.ndarray, d: np.ndarray, adapt: bool) -> tuple[np.ndarray, np.ndarray]:
        """Process (n, x_channels) and (n, outputs) arrays piece by piece."""
        tape, count, done = self.tape, len(d), 0
        y, e = np.empty((2, *d.shape), tape.dtype)  # malloc gives two blocks back to the system, but reuses one.
        # A short call, being checked, cannot fail on a guarded filter. A long one may also be interrupted.
        saved = None
        if self._fragile or count > tape.capacity:
            saved = tape.position, {name: array.copy() for name, array in self.state().items()}
        try:
            while done < count:
                rooms = [stage.room() for stage in self._stages]
                size = min(count - done, min(channel.tape.limit for channel in self.channels) - tape.cursor, *rooms)
                piece = slice(done, done + size)
                if not self._piece(x[piece], d[piece], y[piece], e[piece], adapt):
                    signals.check_values(self.config, x, d)
                    recent = tape.frames[tape.cursor - tape.lead : tape.cursor + size]
                    raise divergence_error(self.config, tape.position - done, recent)
                if size in rooms:
                    for stage, room in zip(self._stages, rooms, strict=True):
                        if room == size:
                            stage.settle(self.channels, adapt)
                done += size
        except BaseException:
            if saved is not None:
                self.load(*saved)
            raise
        return y, e

    def _piece(self, x: np.ndarray, d: np.ndarray, y: np.ndarray, e: np.ndarray, adapt: bool) -> bool:
        """Process samples that fit on the tape and within every stage's room. Return whether that worked."""
        start, dtype = self.tape.cursor, self.tape.dtype
        stop = start + len(d)
        for stage in self._stages:
            x, d = stage.before(_laid_out(x, dtype), _laid_out(d, dtype))
        for output, channel in enumerate(self.channels):
            tape = channel.tape
            usable = tape.write(x, d[:, output], stop) or bool(self._stages)
            if not (usable and channel.engine.run(start, stop, adapt)):
                return False
            y[:, output], e[:, output] = tape.y[start:stop], tape.e[start:stop]
        for channel in self.channels:
            channel.advance(stop)
        for stage in self._restoring:
            stage.after(y, e)
        return True


def _laid_out(signal: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The one layout that the stages' kernels are compiled for."""
    return signal if signal.flags.carray and signal.dtype == dtype else np.array(signal, dtype, order="C")
