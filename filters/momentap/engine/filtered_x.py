"""Filtered-x: y reaches the error through a secondary path s, so the engine learns from x filtered by its model.

With a step, a rule of the common recursion hears its own y through s sample by sample: the textbook algorithm
(Morgan, 1980). Any other filter is an ordinary one from s∗x to d, whose weights also form y from the plain x, a hop
at a time. That is modified filtered-x (Bjarnason, 1992), whose step the delay in s does not limit.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.base import GIVEN, Engine
from momentap.engine.control import HOP
from momentap.engine.memory import Directory
from momentap.engine.newton.sums import lanes_for, slide
from momentap.engine.time.direct import Direct
from momentap.engine.time.driver import WEIGHTS, runaway_power
from momentap.engine.time.recursion import textbook
from momentap.jit.compile import routine
from momentap.jit.sums import convolve
from momentap.jit.vectors import ahead, align_stack, aligned, call, pointer
from momentap.state import Record, State, Stateful


class _Plan(Record):
    taps: int
    path_taps: int
    history: int
    path: int
    #: The path with its last tap first, after the zeros that make it whole vectors; and that length.
    padded_path: int
    padded: int
    #: The plain x, y, and e = d - s∗y; then the engine's x, d and e.
    x: int
    y: int
    e: int
    filtered: int
    d: int
    own_e: int
    #: The engine's driver and plan, and its `Direct` record if it runs the textbook algorithm.
    driver: int
    plan: int
    direct: int
    #: Otherwise, its weights as they were when the hop began.
    weights: int


class SecondaryPath(Stateful):
    """Stands between the pipeline and an engine. It has a `driver` and a `plan` as that does, and x, y and e."""

    def __init__(self, engine: Engine, path: Sequence[float]) -> None:
        self._engine, buffer, dtype = engine, engine.buffer, engine.sizes.dtype
        self.x, self.y, self.e = aligned((3, len(buffer.d)), dtype)
        self._reversed, self._weights = aligned(len(path), dtype), np.zeros(engine.sizes.taps, dtype)
        padded = aligned(len(path) + -len(path) % lanes_for(dtype), dtype)
        self._reversed[:] = padded[-len(path) :] = path[::-1]
        self.driver = _driver(dtype)
        self.plan = Directory(
            _Plan,
            taps=engine.sizes.taps,
            path_taps=len(path),
            history=buffer.history,
            path=np.array(path, dtype),
            padded_path=padded,
            padded=len(padded),
            x=self.x,
            y=self.y,
            e=self.e,
            filtered=buffer.frames,
            d=buffer.d,
            own_e=buffer.e,
            driver=engine.driver,
            plan=engine.plan,
            weights=self._weights,
        )
        self.changed()

    @property
    def state(self) -> State:  # type: ignore[override]
        stop, path_taps = self._engine.buffer.cursor, len(self._reversed)
        x, y = self.x[stop - max(len(self._weights), path_taps) : stop], self.y[stop - path_taps : stop]
        return {"x": x, "y": y, "weights": self._weights}

    def changed(self) -> None:
        """Follow a change to the engine's rule or weights."""
        engine = textbook(self._engine)
        direct = None if engine is None else engine.direct
        if direct is not None:
            direct.enter(path_taps=len(self._reversed), path=self._reversed, played=self.y)
        self.plan.enter(direct=direct or 0)
        self._weights[:] = self._engine.weights()[0]

    def roll(self) -> None:
        buffer = self._engine.buffer
        for signal in (self.x, self.y):
            signal[: buffer.history] = signal[buffer.capacity : buffer.end]


@cache
def _driver(dtype: np.dtype) -> Any:
    lanes, loudest = lanes_for(dtype), runaway_power(dtype) ** 0.5

    def filtered_x(address: int, start: int, stop: int, job: int) -> int:
        align_stack()
        plan = pointer(address, _Plan)
        path, x, y, e = (
            pointer(plan.path, dtype),
            pointer(plan.x, dtype),
            pointer(plan.y, dtype),
            pointer(plan.e, dtype),
        )
        padded_path, filtered = pointer(plan.padded_path, dtype), pointer(plan.filtered, dtype)
        for t in range(start, stop, 4 * lanes):
            slide(padded_path, plan.padded, ahead(x, t + 1 - plan.padded), ahead(filtered, t), dtype.type, lanes)
        if plan.direct:
            pointer(plan.direct, Direct).x = 0 if job == GIVEN else plan.x
            for t in range(start, stop):
                y[t] = 0
            fault: int = call(plan.driver, plan.plan, start, stop, job)
            pointer(plan.direct, Direct).x = 0
            for t in range(start, stop):
                e[t] = pointer(plan.own_e, dtype)[t]
            return fault
        while start < stop:
            end = min(stop, start + HOP - ((start - plan.history) & (HOP - 1)))
            convolve(pointer(plan.weights, dtype), plan.taps, ahead(x, start), ahead(y, start), end - start)
            for t in range(start, end):  # The engine's gate does not see this y.
                y[t] = y[t] if abs(y[t]) < loudest else 0
            convolve(path, plan.path_taps, ahead(y, start), ahead(e, start), end - start)
            for t in range(start, end):
                e[t] = pointer(plan.d, dtype)[t] - e[t]
            if call(plan.driver, plan.plan, start, end, job):
                return 1
            if (end - plan.history) & (HOP - 1) == 0:
                call(plan.driver, plan.plan, plan.weights, end, WEIGHTS)
            start = end
        return 0

    return routine(filtered_x)
