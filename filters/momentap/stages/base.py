"""The interface of a stage, and what a stage may do to the filter."""

import sys
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from momentap.engine.base import Engine
from momentap.errors import InputError
from momentap.rules.base import Rule
from momentap.sizes import sample_limit
from momentap.state import Stateful, largest


class Channel(Protocol):
    """The adaptive filter of one output, as a stage sees it. Weights are (inputs, taps)."""

    @property
    def position(self) -> int: ...
    @property
    def rule(self) -> Rule: ...
    @property
    def engine(self) -> Engine: ...
    def weights(self) -> np.ndarray: ...
    def assign(self, weights: np.ndarray) -> None: ...
    def shift(self, samples: int, history: Callable[[int], np.ndarray] | None) -> None:
        """Move the response towards tap 0. `history(count)` replaces the newest (count, inputs) samples of x."""


class Stage(Stateful):
    """Wraps the filter: `before` runs in the stages' order and `after` in reverse. Chunking must not matter."""

    #: Samples that this stage adds to the lag of y and e.
    latency = 0

    def room(self) -> int:
        """The samples left in the stage's frame, at least one. No piece is longer."""
        return sys.maxsize

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Condition a piece: C-contiguous (n, inputs) and (n, outputs) arrays of the filter's dtype, to read only."""
        return x, d

    def after(self, y: np.ndarray, e: np.ndarray) -> None:
        """Change the piece's y and e in place, so that y + e is the d that `before` was given, but for latency."""

    def end_frame(self, channels: Sequence[Channel], adapt: bool) -> None:
        """End a frame, once a piece has used up the room. Only here may a stage change the channels."""

    def figures(self) -> dict[str, float]:
        """Fields of the Report that this stage knows."""
        return {}


def overload(dtype: str, *arrays: np.ndarray) -> float:
    """The largest magnitude in stored arrays, as a multiple of the largest sample that a caller may give."""
    return largest(*arrays) / sample_limit(dtype)


def require(what: str, *conditions: object) -> None:
    """Refuse a stored state. Running must keep every condition true, so that a later snapshot restores too."""
    if not all(conditions):
        raise InputError(f"the snapshot's {what} is invalid")
