"""The dimensions of one output of a filter: all that rules and engines know of its configuration."""

from dataclasses import dataclass

import numpy as np

#: Bounds on the stride, in samples. The least is a step-control hop, and the most keeps reports current.
_LEAST_STRIDE, _MOST_STRIDE = 32, 2048
#: Samples in a sample buffer, which then fits the second-level cache. Filters with more inputs hold one stride.
_CAPACITY, _MOST_INPUTS = 8192, 64


@dataclass(frozen=True)
class Sizes:
    taps: int
    inputs: int
    dtype: np.dtype
    #: Whether the engine takes weight snapshots for a monitor.
    monitored: bool
    #: Whether the output reaches the error through a secondary path.
    filtered_x: bool = False

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.taps * self.inputs

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def stride(self) -> int:
        """Samples between two weight snapshots: about one for each weight, so that their cost a sample is fixed."""
        return min(max(_LEAST_STRIDE, 1 << (self.size - 1).bit_length()), _MOST_STRIDE)

    @property
    def capacity(self) -> int:
        """Samples that the sample buffer takes before it rolls over."""
        return _CAPACITY if self.inputs <= _MOST_INPUTS else self.stride

    @property
    def silence(self) -> float:
        """The ‖u‖² below which x counts as silent. Dividing by it cannot overflow."""
        return 1e-30 if self.dtype.char in "fF" else 1e-120


def sample_limit(dtype: np.dtype | str) -> float:
    """The largest sample accepted. It leaves room to square and sum samples without overflow."""
    return 1e12 if np.dtype(dtype).char in "fF" else 1e50
