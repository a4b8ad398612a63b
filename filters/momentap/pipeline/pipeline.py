"""The one route of a call: validation, stages, engines and monitors; all or nothing.

A call is undone by going back to a checkpoint and running the calls since then again, which gives the same bits.
So a short call pays only for a copy of its samples, and no part needs code of its own for undoing.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from momentap.config import Config
from momentap.engine import table
from momentap.engine.base import ADAPT
from momentap.engine.buffer import Cursor
from momentap.engine.filtered_x import SecondaryPath
from momentap.engine.memory import Directory
from momentap.errors import DivergenceError, InputError
from momentap.pipeline import validation
from momentap.pipeline.channel import Channel
from momentap.pipeline.divergence import divergence_error
from momentap.pipeline.equalizer import WINDOW, EqualizerChannel
from momentap.pipeline.feed import DIVERGED, UNUSABLE, Job, Jobs, Port, Route, feeder
from momentap.pipeline.filtered_x import FilteredXChannel
from momentap.pipeline.gaps import Gaps
from momentap.stages.base import Stage
from momentap.stages.build import stages
from momentap.state import State, Stateful, completed, copy_into, require_finite

_NUMBERS = frozenset({float, int, np.float64, np.float32})
_JOBS = frozenset({bool, Job})
_ARRAYS = frozenset({np.ndarray, np.float64})


class Pipeline:
    """The stages and the channels of a filter, which together hold all its state."""

    def __init__(self, config: Config) -> None:
        self.config, self._dtype = config, np.dtype(config.dtype)
        path = config.secondary_path or ()
        kind = EqualizerChannel if config.constellation else FilteredXChannel if path else Channel
        history = WINDOW + config.taps if config.constellation else len(path)
        self.cursor = Cursor(config.sizes, max(table.history(config.rule, config.sizes), history))
        self.channels: list[Channel] = [kind(config, self.cursor) for _ in range(config.d_channels)]
        self.equalizer = first if isinstance(first := self.channels[0], EqualizerChannel) else None
        # To the stages, a bank is a filter with that many inputs and outputs.
        x_columns = config.inputs if config.shares_x else config.d_channels
        columns = config.model_copy(update={"inputs": x_columns, "outputs": config.d_channels, "channels": None})
        self.stages = stages(columns, self.channels[0].engine.latency)
        self._stages = list(self.stages.values())
        self._restoring = [stage for stage in reversed(self._stages) if type(stage).after is not Stage.after]
        self._parts: dict[str, Stateful] = dict(self.stages)
        for output, channel in enumerate(self.channels):
            self._parts |= {f"{output}.{name}": part for name, part in channel.parts.items()}

        given = config.x_channels, config.d_channels
        size = config.journal_samples
        self._journal = *(np.empty((size, count), self._dtype) for count in given), np.empty((size, given[1]), np.uint8)
        self._journal_size = size
        self._checkpoint: tuple[int, list[list[np.ndarray]]] = 0, []
        run, self._feed, self._feed_one, self._admit = feeder(self._dtype)
        self._directory = Directory(
            Route,
            channels=config.d_channels,
            ports=np.array([_port(channel) for channel in self.channels], Port.dtype),
            inputs=config.inputs,
            x_columns=x_columns,
            staged=bool(self.stages),
            given_columns=config.x_channels,
            place=self.cursor.origin,
            limit=self.cursor.end,
            stopping=config.monitor or kind is not Channel,
            **dict(zip(("journal_x", "journal_d", "journal_adapt"), self._journal, strict=True)),
            journal_size=size,
            run=run,
        )
        self._route, self._address = self._directory.fields, self._directory.address
        self.changing()

        # Arrays of these kinds and row shapes need no more than a cast, and so do single numbers of these types.
        self._kinds = ("fiuc" if config.is_complex else "fiu") if config.x_channels and not self.equalizer else ""
        self._x_row, self._d_row = ((count,) if count > 1 else () for count in given)
        self.latency = self.channels[0].engine.latency + sum(stage.latency for stage in self._stages)
        self._gaps = Gaps.new(config, self.latency) if config.missing == "skip" else None
        self._numbers = _NUMBERS if given == (1, 1) and self._kinds and not (self.stages or self._gaps) else frozenset()
        self._single = np.zeros(4, self._dtype)
        #: Whether the last call raised DivergenceError. Snapshots do not hold it, since that call changed nothing.
        self.diverged = False

    def process(self, x: Any, d: Any, adapt: Any) -> tuple[Any, Any]:
        """`Filter.process`."""
        if single := type(d) in self._numbers and type(x) in _NUMBERS:
            count, out = 1, self._single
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
            count, dtype = d.size // len(self.channels), self._dtype
            out = np.empty((2, *shape), dtype)  # malloc gives two blocks back to the system, but reuses one.
            rows, columns = np.ascontiguousarray(x, dtype), np.ascontiguousarray(d, dtype)
        flags, gaps = adapt, self._gaps
        if type(adapt) not in _JOBS or gaps:
            adapt = self._jobs(adapt, count)
            if gaps and count:
                rows, columns, adapt, missing, after = gaps.bridge(self.config, rows, columns, adapt)
            flags = id(adapt)
        if (journalled := self._route.journal_fill) + count > self._journal_size:
            journalled = self._take_checkpoint()
        try:
            if not single:
                self._run(rows, columns, out, count, flags, adapt)
            elif event := self._feed_one(self._address, x, d, id(out), flags):
                self._handle(event)
            if gaps and count:
                self._gaps, out.reshape(2, count, -1)[1, missing] = after, np.nan
            self.diverged = False
            return out[0], out[1]
        except BaseException as error:
            self._gaps = gaps
            self._undo(journalled)
            if isinstance(error, Exception):  # Name a bad sample as it was given, wherever it is.
                validation.check(self.config, x, d)
                self.diverged = isinstance(error, DivergenceError)
            raise

    def run_compiled(self, kernel: Callable[..., int], plan: int, samples: np.ndarray) -> bool:
        """Let `kernel(plan, route, samples, count)` take a short call through `feed` by itself, in the journal's room.

        If it returns anything but DONE, this returns False, and nothing has changed.
        """
        journalled, done = self._route.journal_fill, False
        try:
            if done := not kernel(plan, self._address, id(samples), len(samples)):
                self.diverged = False
            return done
        except BaseException:
            done = False
            raise
        finally:
            if not done and self._route.journal_fill != journalled:
                self._undo(journalled)

    def _jobs(self, adapt: Any, count: int) -> np.ndarray:
        """A job for each sample of d."""
        if type(adapt) is Job:
            return np.full((count, len(self.channels)), adapt, np.uint8)
        return adapt.jobs if type(adapt) is Jobs else validation.mask(adapt, count, len(self.channels))

    def changing(self) -> list[Channel]:
        """The channels, for a change that the journal cannot replay."""
        self._route.journal_fill = self._journal_size + 1
        return self.channels

    def retune(self, config: Config) -> None:
        for channel in self.changing():
            channel.retune(config)
        self.config = config

    def copy_from(self, other: "Pipeline") -> None:
        self._load(other.cursor.position, other._arrays())
        self.diverged, self._gaps = other.diverged, other._gaps

    def stored(self) -> State:
        self._observe()
        parts = {owner: part.stored() for owner, part in self._parts.items()}
        parts |= {"gaps": self._gaps._asdict()} if self._gaps else {}
        return {f"{owner}.{name}": array for owner, own in parts.items() for name, array in own.items()}

    def restore(self, position: int, stored: State, migrated: bool) -> None:
        owned: dict[str, State] = {owner: {} for owner in (*self._parts, *["gaps"] * bool(self._gaps))}
        for key, array in stored.items():
            *owner, name = key.split(".", 1 + key[:1].isdigit())
            if (own := owned.get(".".join(owner))) is None:
                raise InputError(f"the snapshot does not match its configuration: {key!r:.64} is unknown")
            own[name] = array
        self._seek(position)
        if self._gaps:
            require_finite(owned["gaps"])
            copy_into(self._gaps._asdict(), owned.pop("gaps"))
        for part, own in zip(self._parts.values(), owned.values(), strict=True):
            part.restore(completed(own, part.stored()) if migrated else own)

    def _run(self, x: np.ndarray, d: np.ndarray, out: np.ndarray, count: int, flags: int, adapt: Any) -> None:
        """`flags` is `adapt` as `feed` takes it."""
        if self._stages and count:
            return self._run_stages(x.reshape(count, -1), d.reshape(count, -1), out.reshape(2, count, -1), flags, adapt)
        row, equalizer = 0, self.equalizer
        while row < count:
            stop = row + equalizer.prepare(d[row:, 0]) if equalizer else count
            while event := self._feed(self._address, id(x), id(d), id(out), count, row, stop, flags):
                row = self._handle(event)
            row = stop
        return None

    def _run_stages(self, x: np.ndarray, d: np.ndarray, out: np.ndarray, flags: int, adapt: Any) -> None:
        """Take the samples in pieces that end where a stage's frame does, or at the limit."""
        stages, count, done, dtype = self._stages, len(d), 0, self._dtype
        if event := self._admit(self._address, id(x), id(d), count, flags):
            self._handle(event)
        while done < count:
            rooms = [stage.room() for stage in stages]
            size = min(count - done, self._route.limit - self.cursor.index, *rooms)
            start, done = done, done + size
            rows, columns = (x, d) if size == count else (x[start:done], d[start:done])
            for stage in stages:
                rows, columns = stage.before(rows, columns)
                rows, columns = np.ascontiguousarray(rows, dtype), np.ascontiguousarray(columns, dtype)
            if event := self._feed(self._address, id(rows), id(columns), id(out), count, start, done, flags):
                self._handle(event)
            for stage in self._restoring:
                stage.after(out[0, start:done], out[1, start:done])
            if size in rooms:
                for stage, room in zip(stages, rooms, strict=True):
                    if room == size:
                        stage.end_frame(
                            self.channels, ADAPT in adapt[done - 1] if flags == id(adapt) else adapt == ADAPT
                        )

    def _handle(self, event: int) -> int:
        """Deal with what made `feed` stop, and return the row to go on from."""
        cursor, route = self.cursor, self._route
        if event == UNUSABLE:
            raise InputError("a sample is out of range")
        if event == DIVERGED:
            stop = cursor.index + route.stop - route.row
            recent = self.channels[route.channel].buffer.frames[cursor.index - cursor.start : stop]
            raise divergence_error(self.config, cursor.position - route.row, recent)
        if cursor.index < cursor.end:
            self._observe()
        else:
            route.limit = min([channel.end_lap() for channel in self.channels])
            cursor.seek(cursor.position)
        return route.row

    def _observe(self) -> None:
        for channel in self.channels:
            channel.observe()
        self._route.limit = self.cursor.end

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

    def _take_checkpoint(self) -> int:
        """Return the samples in the journal, which are none."""
        self.changing()
        self._checkpoint = self.cursor.position, [[array.copy() for array in part] for part in self._arrays()]
        self._route.journal_fill = 0
        return 0

    def _undo(self, journalled: int) -> None:
        x, d, adapt = (array[:journalled] for array in self._journal)
        while True:
            with suppress(KeyboardInterrupt):  # A second Ctrl-C must not leave the filter half restored.
                self.changing()
                self._load(*self._checkpoint)
                self._run(x, d, np.empty((2, *d.shape), self._dtype), journalled, id(adapt), adapt)
                return


def _port(channel: Channel) -> tuple[int, ...]:
    """The fields of a `Port`."""
    buffer, front = channel.buffer, channel.path if isinstance(channel, FilteredXChannel) else channel.engine
    x, y, e = (front.x, front.y, front.e) if isinstance(front, SecondaryPath) else (buffer.frames, buffer.y, buffer.e)
    return (
        *(each.ctypes.data for each in (x, buffer.d, y, e, buffer.y, buffer.e)),
        front.driver.address,
        front.plan.address,
    )
