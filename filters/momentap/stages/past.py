"""A reference made of the signal's own past."""

from typing import TYPE_CHECKING

import numpy as np

from momentap.stages.base import Stage

if TYPE_CHECKING:
    from momentap.config import Config


class PastStage(Stage):
    """x is d, delayed. Before the start, d is taken to have had its first value, so that an offset makes no step."""

    def __init__(self, config: "Config", delay: int) -> None:
        self.state = {"d": np.zeros((delay, config.outputs), config.dtype), "started": np.zeros(1, bool)}

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        past, started = self.state["d"], self.state["started"]
        if not started[0]:
            past[:], started[0] = d[0], True
        line = np.concatenate([past, d])
        past[:] = line[len(d) :]
        return line[: len(d)], d
