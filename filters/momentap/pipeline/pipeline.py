"""The way of samples through a filter: check, condition, adapt, observe; all or nothing."""

from typing import Any

import numpy as np

from momentap.config import Config
from momentap.pipeline import validation
from momentap.pipeline.channel import Channel
from momentap.pipeline.divergence import divergence_error
from momentap.stages.base import Stage
from momentap.stages.build import stages
from momentap.state import State, Stateful, completed, copy_into

_ARRAY = np.ndarray
_NUMBERS = frozenset({float, int, np.float64, np.float32})
_USUAL = validation.sample_limit("float32")


class Pipeline:
    """The stages and the channels of a filter, which together hold all its state."""

    def __init__(self, config: Config) -> None:
        self.config, self.channels = config, [Channel(config) for _ in range(config.outputs)]
        self.buffer, self.engine = self.channels[0].buffer, self.channels[0].engine
        self.stages = stages(config, self.engine.latency)
        self._stages = list(self.stages.values())
        self._restoring = [stage for stage in reversed(self._stages) if type(stage).after is not Stage.after]
        self._fragile = not config.rule.automatic
        # What the short way takes: these kinds of number, and rows of x of this shape.
        simple = config.outputs == 1 and config.x_channels
        self._kinds = ("fiuc" if config.is_complex else "fiu") if simple else ""
        self._row = (config.inputs,) if config.inputs > 1 else ()
        self._scalars = _NUMBERS if simple and not self.stages else frozenset()

    def process(self, x: Any, d: Any, adapt: bool) -> tuple[Any, Any]:
        """`Filter.process`. A usual call that fits on the buffer goes straight there, and is checked in place."""
        buffer = self.buffer
        start = buffer.cursor
        if type(d) is _ARRAY:
            usual = type(x) is _ARRAY and d.ndim == 1 and x.shape == d.shape + self._row
            if usual and x.dtype.kind in self._kinds and d.dtype.kind in self._kinds:
                stop = start + len(d)
                if stop < buffer.limit and buffer.write(x, d, stop):
                    if self._stages:
                        return self._run_staged(start, stop, adapt)
                    self._run(start, stop, adapt)
                    return buffer.y[start:stop].copy(), buffer.e[start:stop].copy()
        elif type(d) in self._scalars and start + 1 < buffer.limit and self._write_sample(x, d, start):
            self._run(start, start + 1, adapt)
            return buffer.y[start], buffer.e[start]
        x, d, shape = validation.arrange(self.config, x, d)
        # A long call saves the state anyway, so without stages the buffer's own check comes soon enough.
        if self._stages or len(d) <= buffer.capacity:
            validation.check_values(self.config, x, d)
        y, e = self._stream(x, d, adapt)
        return y.reshape(shape)[()], e.reshape(shape)[()]

    def retune(self, config: Config) -> None:
        for channel in self.channels:
            channel.retune(config)
        self.config, self._fragile = config, not config.rule.automatic

    def state(self) -> State:
        """The live arrays of every part."""
        return {f"{owner}.{name}": array for owner, part in self._parts().items() for name, array in part.state.items()}

    def load(self, position: int, state: State) -> None:
        for channel in self.channels:
            channel.seek(position)
        copy_into(self.state(), state)
        for part in self._parts().values():
            part.loaded()

    def stored(self) -> State:
        return {f"{owner}.{name}": a for owner, part in self._parts().items() for name, a in part.stored().items()}

    def restore(self, position: int, stored: State, migrated: bool) -> None:
        for channel in self.channels:
            channel.seek(position)
        for owner, part in self._parts().items():
            own = {key.removeprefix(f"{owner}."): a for key, a in stored.items() if key.startswith(f"{owner}.")}
            part.restore(completed(own, part.stored()) if migrated else own)

    def _parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = dict(self.stages)
        for output, channel in enumerate(self.channels):
            channel.observe()
            parts |= {f"{output}.buffer": channel.buffer, f"{output}.engine": channel.engine}
            if channel.monitor is not None:
                parts[f"{output}.monitor"] = channel.monitor
        return parts

    def _write_sample(self, x: Any, d: float, index: int) -> bool:
        """Put one sample on the buffer, if it is a usual one."""
        if self._row:
            usual = type(x) is _ARRAY and x.shape == self._row and x.dtype.kind in self._kinds
            return usual and abs(d) <= _USUAL and self.buffer.write(x[None], d, index + 1)
        if type(x) in _NUMBERS and abs(x) <= _USUAL >= abs(d):
            self.buffer.first_input[index], self.buffer.d[index] = x, d
            return True
        return False

    def _run(self, start: int, stop: int, adapt: bool) -> None:
        """Run samples that are on the buffer of a filter with one output."""
        engine, buffer = self.engine, self.buffer
        if self._fragile:
            engine.save()
        if not engine.run(start, stop, adapt):
            engine.undo()
            raise divergence_error(self.config, buffer.position, buffer.frames[start - buffer.lead : stop])
        buffer.cursor = stop

    def _run_staged(self, start: int, stop: int, adapt: bool) -> tuple[np.ndarray, np.ndarray]:
        """`_run` with stages, for checked samples. Most calls cannot fail and leave the stages nothing to settle."""
        buffer, stages = self.buffer, self._stages
        x, d = buffer.frames[start:stop], buffer.d[start:stop, None]
        for stage in stages:
            if self._fragile or stop - start >= stage.room():
                y, e = self._stream(x, d, adapt)
                return y[:, 0], e[:, 0]
        for stage in stages:
            x, d = stage.before(x, d)
        buffer.frames[start:stop], buffer.d[start:stop, None] = x, d
        self._run(start, stop, adapt)
        y, e = buffer.y[start:stop].copy(), buffer.e[start:stop].copy()
        for stage in self._restoring:
            stage.after(y[:, None], e[:, None])
        return y, e

    def _stream(self, x: np.ndarray, d: np.ndarray, adapt: bool) -> tuple[np.ndarray, np.ndarray]:
        """Process (n, x_channels) and (n, outputs) arrays piece by piece."""
        buffer, count, done = self.buffer, len(d), 0
        y, e = np.empty((2, *d.shape), buffer.dtype)  # malloc gives two blocks back to the system, but reuses one.
        # A short call, being checked, cannot fail on a guarded filter. A long one may also be interrupted.
        saved = None
        if self._fragile or count > buffer.capacity:
            saved = buffer.position, {name: array.copy() for name, array in self.state().items()}
        try:
            while done < count:
                rooms = [stage.room() for stage in self._stages]
                size = min(count - done, min(channel.buffer.limit for channel in self.channels) - buffer.cursor, *rooms)
                piece = slice(done, done + size)
                if not self._piece(x[piece], d[piece], y[piece], e[piece], adapt):
                    validation.check_values(self.config, x, d)
                    recent = buffer.frames[buffer.cursor - buffer.lead : buffer.cursor + size]
                    raise divergence_error(self.config, buffer.position - done, recent)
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
        """Process samples that fit on the buffer and within every stage's room. Return whether that worked."""
        start, dtype = self.buffer.cursor, self.buffer.dtype
        stop = start + len(d)
        for stage in self._stages:
            x, d = stage.before(_laid_out(x, dtype), _laid_out(d, dtype))
        for output, channel in enumerate(self.channels):
            buffer = channel.buffer
            usable = buffer.write(x, d[:, output], stop) or bool(self._stages)
            if not (usable and channel.engine.run(start, stop, adapt)):
                return False
            y[:, output], e[:, output] = buffer.y[start:stop], buffer.e[start:stop]
        for channel in self.channels:
            channel.advance(stop)
        for stage in self._restoring:
            stage.after(y, e)
        return True


def _laid_out(signal: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The one layout that the stages' kernels are compiled for."""
    return signal if signal.flags.carray and signal.dtype == dtype else np.array(signal, dtype, order="C")
