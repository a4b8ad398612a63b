"""A reference made of the signal's own past, as in the adaptive line enhancer."""

import numpy as np

from momentap.config import Config
from momentap.references import Past
from momentap.stages.base import Stage, overload, require
from momentap.state import State


class PastReference(Stage):
    """x is d, delayed. Before the start, d is taken to have had its first value, so that an offset makes no step."""

    def __init__(self, config: Config, past: Past) -> None:
        self.state = {"d": np.zeros((past.delay, config.outputs), config.dtype), "started": np.zeros(1, bool)}

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        past, started = self.state["d"], self.state["started"]
        if not started[0]:
            past[:], started[0] = d[0], True
        line = np.concatenate([past, d])
        past[:] = line[len(d) :]
        return line[: len(d)], d

    def restore(self, stored: State) -> None:
        super().restore(stored)
        require("delayed signal", overload(stored["d"].dtype.name, stored["d"]) <= 2)
