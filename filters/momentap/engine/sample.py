"""The engine of every rule that works sample by sample."""

from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.engine import guard
from momentap.engine.base import Engine
from momentap.engine.driver import MEASURE, WEIGHTS, driver
from momentap.engine.plan import PLAN, carve
from momentap.errors import InputError
from momentap.jit.vectors import WIDTH, aligned
from momentap.rules.base import SampleRule

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.buffer import SampleBuffer

Shapes = dict[str, tuple[Any, Any]]


class SampleEngine(Engine):
    """Holds the memory of a sample-by-sample rule, and runs its loop under the driver and the guard.

    A subclass gives `loop`, a routine (plan, start, stop, adapt) that writes y to the buffer's `inner` and the step
    to its `step`. The weights `w` are `padded` numbers, oldest tap first like the buffer's frames, with zeros in
    front up to a whole number of vectors; `mask` is the first vector's ones and zeros. The regressor at index t
    is therefore the `padded` numbers of `frames` that end at (t + 1) * inputs.

    `own` names the shapes and dtypes of further state, which starts at `plan.own` with each array on a 64-byte
    boundary. The guard starts a filter over by zeroing it, so all zeros must be a valid start.
    """

    def __init__(
        self,
        buffer: "SampleBuffer",
        config: "Config",
        own: Shapes | None = None,
        near: int | None = None,
        lanes: int = 0,
    ) -> None:
        super().__init__(buffer, config)
        assert isinstance(config.rule, SampleRule)
        self.rule = config.rule
        dtype, near, own = buffer.dtype, near or config.taps, own or {}
        lanes, size = lanes or WIDTH // dtype.itemsize, near * config.inputs
        padded = -(-size // lanes) * lanes
        self.record = np.dtype([(name, np.float64) for name in (*self.rule.variables, *self.rule.constants())])
        self._memory, arrays = carve(
            {
                "guard": (guard.GUARD.itemsize // 8, np.float64),
                "numbers": (self.record.itemsize // 8, np.float64),
                "pending": (4, dtype),
                "m": (padded, dtype),
                "w": (padded, dtype),
                **own,
            }
        )
        self._live, self._kept = self._memory.data, self._memory.copy().data
        self.arrays, self.guard = arrays, arrays["guard"].view(guard.GUARD, np.recarray)[0]
        self.state = {name: arrays[name] for name in ("pending", *own)} | {
            "guard": arrays["guard"][: len(guard.VARIABLES)],
            "variables": arrays["numbers"][: len(self.rule.variables)],
            "w": arrays["w"][padded - size :],
        }
        if self.rule.has_momentum:
            self.state["m"] = arrays["m"][padded - size :]

        self.plan = np.zeros(1, PLAN)
        self.address = self.plan.ctypes.data
        self._held: dict[str, np.ndarray] = {}
        self.describe(taps=config.taps, inputs=config.inputs, lead=buffer.lead, stride=buffer.stride, near=near)
        self.describe(padded=padded, marking=config.monitor, momentum=self.rule.has_momentum, learnt=arrays["pending"])
        self.describe(learnt_bytes=self._memory.ctypes.data + self._memory.size - arrays["pending"].ctypes.data)
        self.describe(mask=(np.arange(lanes) >= padded - size).astype(dtype), energy=aligned(buffer.end, np.float64))
        self.describe(**{name: arrays[name] for name in ("guard", "numbers", "pending", "m", "w")})
        self.describe(
            **{
                name: getattr(buffer, name)
                for name in ["origin", "frames", "d", "y", "e", "inner", "step", "weight_snapshots"]
            }
        )
        self.describe(own=next((arrays[name] for name in own), 0))
        self._drive = driver(dtype)
        self.guard.size, self.guard.tiny = config.size, 1e-30 if dtype.char in "fF" else 1e-120
        self._configure()
        self._start_guard(trusted=False)

    def loop(self) -> Any:
        """The compiled routine for the present parameters. Cache it, since it must outlive the engine's use."""
        raise NotImplementedError

    def describe(self, **facts: int | np.ndarray) -> None:
        """Enter numbers and arrays in the plan."""
        for name, fact in facts.items():
            if isinstance(fact, np.ndarray):
                self._held[name], fact = fact, fact.ctypes.data
            self.plan[name] = fact

    def run(self, start: int, stop: int, adapt: bool) -> bool:
        return self._drive(self.address, start, stop, 1 if adapt else 0) == 1

    def weights(self) -> np.ndarray:
        weights = np.empty((self.config.inputs, self.config.taps), self.buffer.dtype)
        self._drive(self.address, weights.ctypes.data, self.buffer.cursor, WEIGHTS)
        return weights

    def assign(self, weights: np.ndarray) -> None:
        self.arrays["pending"][:] = self.arrays["m"][:] = 0
        self.state["w"][:] = weights.T[: self.plan["near"][0]][::-1].ravel()
        self._drive(self.address, self.buffer.cursor, 0, MEASURE)
        self._start_guard(trusted=bool(weights.any()))

    def shift(self, samples: int) -> None:
        # A filter that had learnt the response goes on as it was. One that had not gets a fresh start.
        kept = self.state["guard"].copy() if self.guard.proven else None
        super().shift(samples)
        if kept is not None and self.guard.proven:
            self.state["guard"][:] = kept
            self._drive(self.address, self.buffer.cursor, 0, MEASURE)

    def loaded(self) -> None:
        guarding = dict(zip(guard.VARIABLES, self.state["guard"], strict=True))
        if guarding.pop("limit") < 0 or np.abs([*guarding.values(), *self.state["pending"]]).max() > 1e290:
            raise InputError("the snapshot's safeguards are invalid")

    def retune(self, config: "Config") -> None:
        assert isinstance(config.rule, SampleRule)
        weights = self.weights() if config.rule.automatic != self.rule.automatic else None
        self.config, self.rule = config, config.rule
        self._configure()
        if weights is not None:
            self.assign(weights)

    def steer(self, step: float) -> None:
        self.guard.step = step * (1 - self.rule.dynamics().momentum)

    def save(self) -> None:
        self._kept[:] = self._live

    def undo(self) -> None:
        self._live[:] = self._kept
        self.loaded()

    def _configure(self) -> None:
        rule, goal = self.rule, self.rule.dynamics().goal
        self.arrays["numbers"][len(rule.variables) :] = list(rule.constants().values())
        self.describe(loop=self.loop().address, measuring=rule.automatic or rule.reads_energy)
        self.guard.on, self.guard.steered, self.guard.step = (
            rule.automatic,
            goal is not None,
            rule.normalised_step(),
        )
        if goal is not None:
            self.steer(2 * goal / (1 + goal))

    def _start_guard(self, trusted: bool) -> None:
        self.guard.level = self.guard.energy
        guard.forget(self.guard)
        self.guard.gate, self.guard.proven = 1.0, trusted
