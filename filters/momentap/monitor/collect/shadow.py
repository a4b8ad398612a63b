"""Shadows: copies of the filter's engine that run beside it on the same x, for a few laps at a time.

An episode starts and ends where the sample buffer rolls over, and advances by whole strides, so nothing depends on
when the monitor catches up. Pauses between episodes grow with the age of the filter's settings, and their cost fades.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from momentap.engine.base import ADAPT, HOLD, Engine
from momentap.engine.buffer import Cursor, SampleBuffer
from momentap.engine.control import HOP
from momentap.errors import InputError
from momentap.rules.base import Rule
from momentap.state import Record, State, copy_into, parted, require_finite

#: Laps in an episode: this many time constants, within bounds that hold a few words of speech and keep advice prompt.
_TIME_CONSTANTS, LEAST_LAPS, _MOST_LAPS = 4, 4, 16
Run = tuple[int, int, int]


def runs(step: np.ndarray, start: int, stop: int) -> list[Run]:
    """The start, stop and job of each run of hops. A shadow holds in every hop in which the filter did at all."""
    if step[start:stop].min() > 0:
        return [(start, stop, ADAPT)]
    adapts = step[start:stop].reshape(-1, HOP).min(axis=1) > 0
    edges = [0, *(np.flatnonzero(adapts[1:] != adapts[:-1]) + 1).tolist(), len(adapts)]
    return [(start + a * HOP, start + b * HOP, ADAPT if adapts[a] else HOLD) for a, b in pairwise(edges)]


class Shadow:
    """An engine with a sample buffer of its own, but for x, which it shares with the filter."""

    def __init__(self, engine: Engine, position: int, rule: Rule) -> None:
        own = engine.buffer
        self._cursor = Cursor(engine.sizes, own.history)
        self._cursor.seek(position)
        self.buffer = SampleBuffer(engine.sizes, self._cursor)
        self.buffer.frames = own.frames
        self.engine = type(engine)(self.buffer, rule, engine.sizes)

    @classmethod
    def copy_of(cls, engine: Engine, rule: Rule) -> "Shadow":
        """A copy of an engine that is at the end of a lap, to go on under this rule."""
        made = cls(engine, engine.buffer.position - 1, engine.rule)
        made._cursor.index += 1
        copy_into(made.engine.state, engine.state)
        made.engine.loaded()
        if rule != engine.rule:
            made.engine.retune(rule)
        return made

    def run(self, stop: int, jobs: list[Run]) -> bool:
        """Filter whole strides of the buffer's d, and return False on divergence."""
        self._cursor.index = stop
        return not any(self.engine.drive(*run) for run in jobs)

    def roll(self) -> None:
        self._cursor.seek(self._cursor.position)


class Schedule(Record):
    """Times are in laps."""

    due: float  # the lap at whose end the need for an episode is next looked into
    length: float  # of the present episode; 0 between episodes
    done: float


class Experiment:
    """What the twin and the trial share. A subclass keeps its findings in `record`, and its weights in `vectors`."""

    def __init__(self, engine: Engine, record: np.ndarray) -> None:
        self._engine, self.record = engine, record
        self.schedule = Schedule.view(record)
        self.shadows: dict[str, Shadow] = {}
        self.vectors: State = {}

    def rules(self) -> Mapping[str, Rule]:
        """The rule of each shadow of the present episode."""
        raise NotImplementedError

    def new_vectors(self) -> State:
        raise NotImplementedError

    @property
    def rule(self) -> Rule:
        """The filter's own."""
        return self._engine.rule

    @property
    def is_scoring(self) -> bool:
        """Whether the shadows have had time to leave the filter's own weights behind: an eighth of the episode."""
        return self.schedule.done >= self.schedule.length / 8

    def restart(self, due: float) -> None:
        """Forget the findings."""
        self.record.view(np.float64)[:] = 0
        self.finish(due)

    def begin(self, time_constant: float) -> None:
        laps = _TIME_CONSTANTS * time_constant / self._engine.buffer.capacity
        self.schedule.length, self.schedule.done = round(min(max(laps, LEAST_LAPS), _MOST_LAPS)), 0
        self.shadows = {name: Shadow.copy_of(self._engine, rule) for name, rule in self.rules().items()}
        self.vectors = self.new_vectors()

    def finish(self, due: float) -> None:
        self.schedule.due, self.schedule.length, self.schedule.done = due, 0, 0
        self.shadows, self.vectors = {}, {}

    def episode(self) -> State:
        """The arrays of the episode under way, as a snapshot holds them."""
        engines = {name: shadow.engine.stored() for name, shadow in self.shadows.items()}
        return self.vectors | {f"{name}.{key}": each for name, own in engines.items() for key, each in own.items()}

    def resume(self, stored: State) -> None:
        """Take on what `episode` gave, once `record` and the filter's sample buffer are restored."""
        buffer, running = self._engine.buffer, self.schedule.length > 0
        self.vectors = self.new_vectors() if running else {}
        rules = self.rules() if running else {}
        position = buffer.position - buffer.position % buffer.stride
        self.shadows = {name: Shadow(self._engine, position, rule) for name, rule in rules.items()}
        if not 0 <= self.schedule.done <= self.schedule.length <= _MOST_LAPS:
            raise InputError("the snapshot's monitor is inconsistent")
        for name, shadow in self.shadows.items():
            stored, own = parted(stored, name)
            shadow.engine.restore(own)
        require_finite(stored)
        copy_into(self.vectors, stored)
