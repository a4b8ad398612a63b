"""The one route of a call: validation, stages, engines and monitors; all or nothing.

A call is undone by going back to a checkpoint and running the calls since then again, which gives the same bits.
So a short call pays only for a copy of its samples, and no part needs code of its own for undoing.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from momentap.config import Config
from momentap.engine import table
from momentap.engine.buffer import Cursor
from momentap.engine.memory import Directory
from momentap.errors import InputError, MomentapError
from momentap.pipeline import validation
from momentap.pipeline.channel import Channel
from momentap.pipeline.divergence import divergence_error
from momentap.pipeline.feed import UNUSABLE, Port, Ports, checker, feeder
from momentap.sizes import sample_limit
from momentap.stages.base import Stage
from momentap.stages.build import stages
from momentap.state import State, Stateful, completed

_NUMBERS = frozenset({float, int, np.float64, np.float32})
_ARRAYS = frozenset({np.ndarray, np.float64})
#: No dtype overflows on a number up to this.
_SAFE = sample_limit("float32")
#: The samples between two checkpoints. There are fewer if running them again would take more multiply-adds than this.
_MOST_JOURNAL, _LEAST_JOURNAL, _JOURNAL_WORK = 16_384, 1024, 1 << 30
#: A call takes about as much memory in the journal as this many samples.
_CALL_SAMPLES = 16
_OUT_OF_RANGE = "a sample is out of range"


class Pipeline:
    """The stages and the channels of a filter, which together hold all its state."""

    def __init__(self, config: Config) -> None:
        self.config, self._dtype = config, np.dtype(config.dtype)
        self.cursor = Cursor(config.sizes, table.history(config.rule, config.sizes))
        self.channels = [Channel(config, self.cursor) for _ in range(config.d_channels)]
        # To the stages, a bank is a filter with that many inputs and outputs.
        x_columns = config.inputs if config.shares_x else config.d_channels
        columns = config.model_copy(update={"inputs": x_columns, "outputs": config.d_channels, "channels": None})
        self.stages = stages(columns, self.channels[0].engine.latency)
        self._stages = list(self.stages.values())
        self._restoring = [stage for stage in reversed(self._stages) if type(stage).after is not Stage.after]
        self._parts: dict[str, Stateful] = dict(self.stages)
        for output, channel in enumerate(self.channels):
            self._parts |= {f"{output}.{name}": part for name, part in channel.parts.items()}
        #: The index at which a monitor has to catch up, or the buffers to roll over.
        self._limit = self.cursor.end

        ports = np.array([channel.port() for channel in self.channels], Port.dtype)
        self._ports = Directory(
            Ports, count=len(ports), first=ports, inputs=config.inputs, x_columns=x_columns, whole=not self.stages
        )
        self._feed, self._address = feeder(self._dtype), self._ports.address
        self._unusable = checker(self._dtype) if self.stages else None
        # Arrays of these kinds and row shapes need no more than a cast, and so do single numbers of these types.
        self._kinds = ("fiuc" if config.is_complex else "fiu") if config.x_channels else ""
        self._x_row, self._d_row = ((count,) if count > 1 else () for count in (x_columns, config.d_channels))
        self._numbers = _NUMBERS if config.x_channels == config.d_channels == 1 else frozenset()
        self._single = np.zeros(1, self._dtype), np.zeros(1, self._dtype), np.zeros(2, self._dtype)

        #: Whether the last call raised DivergenceError. Snapshots do not hold it, since that call changed nothing.
        self.diverged = False
        self._checkpoint: tuple[int, list[list[np.ndarray]]] = 0, []
        self._journal: list[tuple[Any, Any, bool]] = []
        self._journal_room = -1

    def process(self, x: Any, d: Any, adapt: bool) -> tuple[Any, Any]:
        """`Filter.process`."""
        if type(d) in self._numbers and type(x) in _NUMBERS and abs(x) <= _SAFE >= abs(d):
            rows, columns, out = self._single
            rows[0], columns[0], count, entry = x, d, 1, (x, d, adapt)
        else:
            shape = d.shape if type(d) in _ARRAYS else None
            if not (
                shape is not None
                and type(x) is np.ndarray
                and x.shape == shape[:1] + self._x_row
                and shape[1:] == self._d_row
                and x.dtype.kind in self._kinds
                and d.dtype.kind in self._kinds
            ):
                x, d, shape = validation.arrange(self.config, x, d)
            count = d.size // len(self.channels)
            dtype, copy = self._dtype, count < _MOST_JOURNAL or None
            rows, columns = np.array(x, dtype, copy=copy, order="C"), np.array(d, dtype, copy=copy, order="C")
            out = np.empty((2, *shape), dtype)  # malloc gives two blocks back to the system, but reuses one.
            entry = rows, columns, adapt
        if self._journal_room < count:
            self._take_checkpoint()
        calls = len(self._journal)
        try:
            self._journal_room -= count + _CALL_SAMPLES
            if self._journal_room >= 0:
                self._journal.append(entry)
            self._run(rows, columns, out, count, adapt)
            self.diverged = False
            return out[0], out[1]
        except BaseException as error:
            self._undo(self._journal[:calls])
            if isinstance(error, MomentapError):  # Name a bad sample as it was given, wherever in the call it is.
                validation.check_values(self.config, np.asarray(x), np.asarray(d))
                self.diverged = True
            raise

    def changing(self) -> list[Channel]:
        """The channels, for a change that the journal cannot replay."""
        self._journal_room = -1
        return self.channels

    def retune(self, config: Config) -> None:
        for channel in self.changing():
            channel.retune(config)
        self.config = config

    def copy_from(self, other: "Pipeline") -> None:
        self._load(other.cursor.position, other._arrays())
        self.diverged = other.diverged

    def stored(self) -> State:
        self._observe()
        return {f"{owner}.{name}": a for owner, part in self._parts.items() for name, a in part.stored().items()}

    def restore(self, position: int, stored: State, migrated: bool) -> None:
        owned: dict[str, State] = {owner: {} for owner in self._parts}
        for key, array in stored.items():
            *owner, name = key.split(".", 1 + key[:1].isdigit())
            if (own := owned.get(".".join(owner))) is None:
                raise InputError(f"the snapshot does not match its configuration: {key!r:.64} is unknown")
            own[name] = array
        self._seek(position)
        for part, own in zip(self._parts.values(), owned.values(), strict=True):
            part.restore(completed(own, part.stored()) if migrated else own)

    def _run(self, x: np.ndarray, d: np.ndarray, out: np.ndarray, count: int, adapt: bool) -> None:
        """Process samples in pieces that fit the buffers and every stage's frame."""
        cursor, stages, done = self.cursor, self._stages, 0
        if self._unusable and count:
            if self._unusable(id(x), x.size) or self._unusable(id(d), d.size):
                raise InputError(_OUT_OF_RANGE)
            x, d, out = x.reshape(count, -1), d.reshape(count, -1), out.reshape(2, count, -1)
        while done < count:
            start, rows, columns = cursor.index, x, d
            size = count - done if start + count - done < self._limit else self._limit - start
            if stages:
                rooms = [stage.room() for stage in stages]
                if (size := min(size, *rooms)) < count:
                    rows, columns = x[done : done + size], d[done : done + size]
                for stage in stages:
                    rows, columns = stage.before(rows, columns)
                    rows, columns = np.ascontiguousarray(rows, x.dtype), np.ascontiguousarray(columns, x.dtype)
            stop = start + size
            if fault := self._feed(self._address, id(rows), id(columns), id(out), count, done, start, stop, adapt):
                if fault == UNUSABLE:
                    raise InputError(_OUT_OF_RANGE)
                recent = self.channels[fault - 1].buffer.frames[start - cursor.start : stop]
                raise divergence_error(self.config, cursor.position - done, recent)
            cursor.index = stop
            if stop == self._limit:
                self._pass_limit()
            if stages:
                for stage in self._restoring:
                    stage.after(out[0, done : done + size], out[1, done : done + size])
                if size in rooms:
                    for stage, room in zip(stages, rooms, strict=True):
                        if room == size:
                            stage.end_frame(self.channels, adapt)
            done += size

    def _pass_limit(self) -> None:
        cursor = self.cursor
        if cursor.index < cursor.end:
            return self._observe()
        self._limit = min([channel.end_lap() for channel in self.channels])
        return cursor.seek(cursor.position)

    def _observe(self) -> None:
        for channel in self.channels:
            channel.observe()
        self._limit = self.cursor.end

    def _arrays(self) -> list[list[np.ndarray]]:
        self._observe()
        return [list(part.state.values()) for part in self._parts.values()]

    def _seek(self, position: int) -> None:
        self.cursor.seek(position)
        for channel in self.channels:
            channel.skip_to_cursor()

    def _load(self, position: int, arrays: list[list[np.ndarray]]) -> None:
        self._seek(position)
        for part, live, saved in zip(self._parts.values(), self._arrays(), arrays, strict=True):
            for target, source in zip(live, saved, strict=True):
                target[...] = source
            part.loaded()

    def _take_checkpoint(self) -> None:
        checkpoint = self.cursor.position, [[array.copy() for array in part] for part in self._arrays()]
        room = min(max(_JOURNAL_WORK // self.config.work, _LEAST_JOURNAL), _MOST_JOURNAL)
        self._checkpoint, self._journal, self._journal_room = checkpoint, [], room

    def _undo(self, calls: list[tuple[Any, Any, bool]]) -> None:
        self._journal_room = -1
        while True:
            with suppress(KeyboardInterrupt):  # A second Ctrl-C must not leave the filter half restored.
                self._load(*self._checkpoint)
                for x, d, adapt in calls:
                    rows, columns = np.array(x, self._dtype), np.array(d, self._dtype)
                    out = np.empty(2 * columns.size, self._dtype)
                    self._run(rows, columns, out, columns.size // len(self.channels), adapt)
                return
