"""The channel of a filter that has a secondary path."""

import numpy as np

from momentap.config import Config
from momentap.engine.buffer import Cursor
from momentap.engine.filtered_x import SecondaryPath
from momentap.pipeline.channel import Channel


class FilteredXChannel(Channel):
    """Its sample buffer, and so its engine and monitor, have the filtered x."""

    def __init__(self, config: Config, cursor: Cursor) -> None:
        super().__init__(config, cursor)
        self.parts["secondary_path"] = self.path = SecondaryPath(self.engine, config.secondary_path or ())

    def end_lap(self) -> int:
        self.path.roll()
        return super().end_lap()

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.path.changed()

    def retune(self, config: Config) -> None:
        super().retune(config)
        self.path.changed()
