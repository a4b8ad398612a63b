"""The interface between the pipeline and the code that adapts."""

from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.memory import Directory
from momentap.rules.base import Rule
from momentap.sizes import Sizes
from momentap.state import Stateful

#: The jobs that every driver takes.
HOLD, ADAPT = range(2)
#: Jobs of a call that go beyond those. In a GAP, d is unknown and the engine holds. With GIVEN, d is an error that
#: was measured outside, for a rule of the common recursion with a step. Drivers number their own jobs from 2.
GAP, GIVEN = 8, 9


class Engine(Stateful):
    """Runs a rule over the sample buffer of one output. How the samples are cut into runs must not change a bit.

    `driver` is a compiled routine (plan, start, stop, job). It fills in the buffer's y, e and step, and the weight
    snapshots if there is a monitor. It returns 0, or 1 on divergence, after which the pipeline undoes the call.
    An automatic rule must instead recover by itself.
    """

    #: Samples by which y and e lag.
    latency = 0
    driver: Any
    plan: Directory[Any]

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        self.buffer, self.rule, self.sizes = buffer, rule, sizes

    @staticmethod
    def history(rule: Rule, sizes: Sizes) -> int:
        """How many past samples of x the engine reads."""
        return sizes.taps

    def weights(self) -> np.ndarray:
        """A new (inputs, taps) array, newest tap first."""
        raise NotImplementedError

    def assign(self, weights: np.ndarray) -> None:
        """Replace the weights, given as `weights` returns them. The buffer's history of x may have changed too."""
        raise NotImplementedError

    def shift(self, samples: int) -> None:
        """Move the response towards tap 0 (away, if negative), after the buffer's x was moved to match."""
        old = self.weights()
        new, kept = np.zeros_like(old), max(0, old.shape[1] - abs(samples))
        if samples >= 0:
            new[:, :kept] = old[:, samples : samples + kept]
        else:
            new[:, old.shape[1] - kept :] = old[:, :kept]
        self.assign(new)

    def retune(self, rule: Rule) -> None:
        """Take on the rule's new parameters."""
        self.rule = rule

    def steer(self, step: float) -> None:
        """Use this effective step times tr R from now on, to hold a requested misadjustment."""
        raise NotImplementedError

    def drive(self, start: int, stop: int, job: int) -> int:
        """Call the driver from Python."""
        return int(self.driver.ctypes(self.plan.address, start, stop, job))


def running(engine: Engine) -> Engine:
    """The engine itself, or the one that it hands its work on to."""
    return getattr(engine, "active", engine)
