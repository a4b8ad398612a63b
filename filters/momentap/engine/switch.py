"""The engine of the default rule, which is NLMS while it has a number and tunes itself while it has none."""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.base import Engine
from momentap.engine.buffer import SampleBuffer
from momentap.engine.memory import Directory
from momentap.engine.newton.engine import NewtonEngine
from momentap.engine.time.recursion import RecursionEngine
from momentap.jit.compile import routine
from momentap.jit.vectors import call, pointer
from momentap.rules.auto import Auto
from momentap.rules.base import Rule
from momentap.sizes import Sizes
from momentap.state import Record, State


class _Target(Record):
    driver: int
    plan: int


@cache
def _forwarder() -> Any:
    def forward(address: int, start: int, stop: int, job: int) -> int:
        target = pointer(address, _Target)
        return call(target.driver, target.plan, start, stop, job)  # type: ignore[no-any-return]

    return routine(forward)


def _kind(rule: Rule) -> type[Engine]:
    assert isinstance(rule, Auto)
    return RecursionEngine if rule.is_nlms else NewtonEngine


class SwitchEngine(Engine):
    """Hands everything on to `active`, which retuning may replace. Its own driver and plan keep their addresses."""

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        super().__init__(buffer, rule, sizes)
        self.driver, self.plan = _forwarder(), Directory(_Target)
        self._activate(_kind(rule)(buffer, rule, sizes))

    @staticmethod
    def history(rule: Rule, sizes: Sizes) -> int:
        return max(kind.history(rule, sizes) for kind in (RecursionEngine, NewtonEngine))

    @property
    def state(self) -> State:  # type: ignore[override]
        return self.active.state

    def loaded(self) -> None:
        self.active.loaded()

    def stored(self) -> State:
        return self.active.stored()

    def restore(self, stored: State) -> None:
        self.active.restore(stored)

    def weights(self) -> np.ndarray:
        return self.active.weights()

    def assign(self, weights: np.ndarray) -> None:
        self.active.assign(weights)

    def shift(self, samples: int) -> None:
        self.active.shift(samples)

    def steer(self, step: float) -> None:
        self.active.steer(step)

    def retune(self, rule: Rule) -> None:
        if isinstance(self.active, _kind(rule)):
            self.active.retune(rule)
        else:
            successor = _kind(rule)(self.buffer, rule, self.sizes)
            successor.assign(self.weights())
            self._activate(successor)
        super().retune(rule)

    def _activate(self, engine: Engine) -> None:
        self.active = engine
        self.plan.enter(driver=engine.driver, plan=engine.plan)
