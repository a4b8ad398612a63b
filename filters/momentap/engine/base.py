"""The interface between a filter and the code that adapts it."""

from typing import TYPE_CHECKING

import numpy as np

from momentap.state import State, Stateful

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.buffer import SampleBuffer


class Engine(Stateful):
    """Runs a rule over the buffer, for one output. How the samples are cut into runs must not change a bit."""

    #: Samples by which y and e lag.
    latency = 0
    _saved: State

    def __init__(self, buffer: "SampleBuffer", config: "Config") -> None:
        self.buffer, self.config = buffer, config

    def run(self, start: int, stop: int, adapt: bool) -> bool:
        """Fill in the buffer's y, e and step, and its marks if the monitor is on. Return False on divergence.

        After divergence the caller undoes the run. A guarded rule must instead recover by itself and return True.
        """
        raise NotImplementedError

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

    def retune(self, config: "Config") -> None:
        """Take on the rule's new parameters."""
        self.config = config

    def steer(self, step: float) -> None:
        """Use this effective step times tr R from now on, to hold a requested misadjustment."""
        raise NotImplementedError

    def save(self) -> None:
        """Remember the state, for `undo`."""
        self._saved = {name: array.copy() for name, array in self.state.items()}

    def undo(self) -> None:
        for name, array in self._saved.items():
            self.state[name][...] = array
        self.loaded()
