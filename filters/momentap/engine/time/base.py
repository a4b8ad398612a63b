"""What the engines of all rules that form y sample by sample share."""

from typing import Any, NamedTuple

import numpy as np

from momentap.engine import control
from momentap.engine.base import Engine
from momentap.engine.buffer import SampleBuffer
from momentap.engine.memory import Directory, Layout, carve, in_tap_order
from momentap.engine.time.driver import MEASURE, WEIGHTS, driver
from momentap.engine.time.plan import Plan, Sums
from momentap.jit.compile import stand_in
from momentap.jit.vectors import WIDTH, aligned
from momentap.rules.base import Rule, TimeRule, Update
from momentap.rules.control import StepControl
from momentap.sizes import Sizes
from momentap.state import State, copy_into


class _Update(NamedTuple):
    step: float
    gain: complex
    momentum: float
    decay: float


def _update(step: float, gain: complex, momentum: float = 0.0, decay: float = 1.0) -> _Update:
    """`Update` in compiled code. Every one has the same types, so that a rule may return from several places."""
    return _Update(np.float64(step), np.complex128(gain), np.float64(momentum), np.float64(decay))


stand_in(Update, _update)


class TimeEngine(Engine):
    """Holds the memory of a `TimeRule`, and runs its loop under the driver and step control.

    A subclass gives `loop`, a routine (plan, start, stop, adapt) that writes `raw_y` and the step. It returns
    1 if its last update, which shows in no output yet, has overflowed. The weights `w`
    are `padded` numbers, oldest tap first like the buffer's frames, with zeros in front up to a whole number of
    vectors. The regressor at index t is therefore the `padded` numbers
    of `frames` that end at (t + 1) * inputs.
    """

    rule: TimeRule

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        super().__init__(buffer, rule, sizes)
        dtype, (near, lanes), variables = sizes.dtype, self.sweep(), self.rule.variables
        size = near * sizes.inputs
        padded = -(-size // lanes) * lanes
        vectors = {"m": Layout(padded, dtype), "w": Layout(padded, dtype)}
        learnt, self.arrays = carve(vectors | self.learnt())
        self.record = np.dtype([(name, np.float64) for name in (*variables, *self.rule.constants())])
        self._numbers, self._raw_y = np.zeros(1, self.record), aligned(len(buffer.d), dtype)
        controls, control_state = control.new_control(sizes, sizes.size)
        self.control, sums = StepControl.view(controls), Sums.zeros()
        self._sums = Sums.view(sums)
        #: A subclass adds to it.
        self.kept: State = {
            "step_control": control_state,
            "sums": sums,
            "weights": in_tap_order(self.arrays["w"][padded - size :], sizes.inputs),
        }
        if variables:
            self.kept["variables"] = np.ndarray(1, [(name, np.float64) for name in variables], self._numbers)

        self.driver = driver(dtype)
        self.plan = Directory(
            Plan,
            **{name: getattr(buffer, name) for name in ("inputs", "history", "stride", "origin", "weight_snapshots")},
            **{name: getattr(buffer, name) for name in ("frames", "d", "y", "e", "step")},
            **{name: self.arrays[name] for name in vectors},
            taps=sizes.taps,
            monitored=sizes.monitored,
            raw_y=self._raw_y,
            energy=aligned(buffer.end, np.float64),
            control=controls,
            sums=sums,
            numbers=self._numbers,
            near=near,
            padded=padded,
            learnt=learnt,
            learnt_bytes=learnt.size,
        )
        self.configure()
        self._start_control(trusted=False)

    def sweep(self) -> tuple[int, int]:
        """The taps that the loop holds, and the numbers in each of its vectors."""
        return self.sizes.taps, WIDTH // self.sizes.dtype.itemsize

    def learnt(self) -> dict[str, Layout]:
        """Further `arrays`. Step control starts a filter over by zeroing them, so all zeros must be a valid start."""
        return {}

    def loop(self) -> Any:
        """The compiled routine for the present parameters."""
        raise NotImplementedError

    @property
    def state(self) -> State:  # type: ignore[override]
        stop = self.buffer.cursor
        return self.kept | {"raw_y": self._raw_y[stop - (stop - self.buffer.history) % control.HOP : stop]}

    def restore(self, stored: State) -> None:
        """No value is refused. An automatic filter may overflow, and starts over when the hop ends."""
        copy_into(self.state, stored)
        self.loaded()

    def weights(self) -> np.ndarray:
        weights = np.empty((self.sizes.inputs, self.sizes.taps), self.sizes.dtype)
        self.drive(weights.ctypes.data, self.buffer.cursor, WEIGHTS)
        return weights if np.isfinite(weights).all() else np.zeros_like(weights)

    def assign(self, weights: np.ndarray) -> None:
        self.arrays["m"][:] = 0
        near = self.kept["weights"]
        near[:] = weights[:, : near.shape[1]]
        self.drive(self.buffer.cursor, 0, MEASURE)
        self._start_control(trusted=bool(weights.any()))

    def shift(self, samples: int) -> None:
        # A filter that had learnt the response goes on as it was. One that had not gets a fresh start.
        kept = self.kept["step_control"].copy() if self.control.proven else None
        super().shift(samples)
        if kept is not None and self.control.proven:
            self.kept["step_control"][:] = kept

    def retune(self, rule: Rule) -> None:
        weights = self.weights() if rule.automatic != self.rule.automatic else None
        super().retune(rule)
        self.configure()
        if weights is not None:
            self.assign(weights)

    def steer(self, step: float) -> None:
        self.control.step = step * (1 - self.rule.dynamics().momentum)

    def configure(self) -> None:
        """Hand the rule's parameters to compiled code."""
        rule, goal = self.rule, self.rule.dynamics().goal
        for name, value in rule.constants().items():
            self._numbers[name] = value
        self.plan.enter(loop=self.loop(), measuring=rule.automatic or rule.needs().energy)
        self.control.on, self.control.steered = rule.automatic, goal is not None
        self.control.step = rule.normalised_step()
        if goal is not None:
            self.steer(2 * goal / (1 + goal))

    def _start_control(self, trusted: bool) -> None:
        self.control.input_level = self._sums.energy
        control.start(self.control, trusted)
