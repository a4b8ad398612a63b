"""The interface of a conditioning stage, and the order of the stages."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from momentap.state import Stateful

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.pipeline.channel import Channel


class Stage(Stateful):
    """Changes the signals on their way to the engine. How they are cut into pieces must not matter."""

    #: Samples by which `before` delays d.
    latency = 0

    def room(self) -> int:
        """The most samples, at least one, that the next piece may have."""
        return sys.maxsize

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Condition a piece: C-contiguous (n, inputs) and (n, outputs) arrays of the filter's dtype, to read only."""
        raise NotImplementedError

    def after(self, y: np.ndarray, e: np.ndarray) -> None:
        """Put back into the piece's y or e, in place, what `before` took out of d."""

    def settle(self, channels: Sequence["Channel"], adapt: bool) -> None:
        """Act on a decision, once a piece has used up the room."""

    def figures(self) -> dict[str, float]:
        """Fields of the Report that this stage knows."""
        return {}


def stages(config: "Config", latency: int) -> dict[str, Stage]:
    """The stages that a configuration asks for, in order. `latency` is the engine's."""
    chosen: dict[str, Stage] = {}
    if config.reference is not None:
        chosen["reference"] = config.reference.stage(config)
    if config.center:
        from momentap.stages.offset import Offset

        chosen["offset"] = Offset(config, latency)
    if config.align:
        from momentap.stages.alignment.stage import Alignment

        chosen["alignment"] = Alignment(config)
    return chosen
