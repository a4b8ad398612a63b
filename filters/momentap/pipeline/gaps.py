"""`missing="skip"`: NaN is a gap. Stages and engines see the last known value there, and learn nothing from it."""

from typing import NamedTuple, Self

import numpy as np

from momentap.config import Config
from momentap.engine.base import GAP, GIVEN, HOLD


class Gaps(NamedTuple):
    """What gaps leave behind. It is never changed in place, so undoing a call only needs the old one."""

    #: The last known value in each column.
    x: np.ndarray
    d: np.ndarray
    #: For each column of x, the samples for which a gap stays in the delay line.
    spoilt: np.ndarray
    #: Which of the samples of d whose output is still to come were gaps.
    late: np.ndarray

    @classmethod
    def new(cls, config: Config, latency: int) -> Self:
        x, d = np.zeros(config.x_channels, config.dtype), np.zeros(config.d_channels, config.dtype)
        return cls(x, d, np.zeros(len(x), np.int64), np.zeros((latency, len(d)), bool))

    def bridge(self, config: Config, x: np.ndarray, d: np.ndarray, jobs: np.ndarray) -> "Bridged":
        """Fill in signals of at least one sample. `jobs` is (n, columns of d)."""
        x, d = x.reshape(len(jobs), -1), d.reshape(jobs.shape)
        (x, x_age), (d, d_age) = held(x, self.x), held(d, self.d)
        reach = config.taps + len(config.secondary_path or [1]) - 1
        left = np.maximum(reach - x_age, self.spoilt - np.arange(len(x))[:, None])
        spoilt = left > 0 if config.channels and config.x_channels else (left > 0).any(axis=1, keepdims=True)
        unknown = (d_age == 0) | (jobs == GAP) | (spoilt & (jobs == GIVEN))  # With GIVEN, d holds an error.
        jobs = np.where(unknown, GAP, np.where(spoilt, HOLD, jobs)).astype(np.uint8, order="C")
        missing = np.concatenate([self.late, d_age == 0])
        after = Gaps(x[-1].copy(), d[-1].copy(), np.maximum(left[-1] - 1, 0), missing[len(d) :].copy())
        return Bridged(x, d, jobs, missing[: len(d)], after)


class Bridged(NamedTuple):
    x: np.ndarray
    d: np.ndarray
    jobs: np.ndarray
    #: Where e is NaN.
    missing: np.ndarray
    after: Gaps


def held(signal: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signal with each NaN replaced by the value before it, and each sample's distance from the last NaN."""
    gap, rows = np.isnan(signal), np.arange(len(signal))[:, None]
    known = np.maximum.accumulate(np.where(gap, 0, rows + 1))
    age = rows - np.maximum.accumulate(np.where(gap, rows, -(1 << 40)))
    return np.take_along_axis(np.concatenate([before[None], signal]), known, axis=0).copy("C"), age
