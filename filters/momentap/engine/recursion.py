"""The engine of the common recursion: direct for short filters, block-exact for long ones."""

from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.engine import fft
from momentap.engine.block import block_routine
from momentap.engine.direct import direct_loop
from momentap.engine.driver import FOLD, REBUILD, REFRESH
from momentap.engine.fft import ROW
from momentap.engine.sample import SampleEngine, Shapes
from momentap.engine.vectors import aligned
from momentap.rules.base import SampleRule

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.tape import Tape


def block_length(config: "Config") -> int:
    """The fastest block length, or 0 for the direct loop alone. Snapshots depend on it, and it not on the host."""
    if config.is_complex or config.taps <= (384 if config.dtype == "float64" else 448):
        return 0
    return 32 if config.taps <= 1056 else 64 if config.taps <= 12_000 else 128


def _groups(taps: int, block: int) -> int:
    return -(-(taps - block) // (ROW * block))


def reach(config: "Config") -> int:
    """Past samples of x that the engine reads: the spectra cover the far taps, padded to whole groups."""
    block = block_length(config)
    return (ROW * _groups(config.taps, block) + 2) * block if block else config.taps


class RecursionEngine(SampleEngine):
    """Runs a `SampleRule`. With a block length, the far taps are handled as `block.py` describes."""

    def __init__(self, tape: "Tape", config: "Config") -> None:
        assert isinstance(config.rule, SampleRule)
        self.block = block = block_length(config)
        if not block:
            super().__init__(tape, config)
            return
        dtype, groups, inputs = tape.dtype, _groups(config.taps, block), config.inputs
        own: Shapes = {
            "far": ((1 + config.rule.has_momentum, inputs, groups, block, ROW), dtype),
            "gains": ((block, 4), dtype),
            "outputs": (2 * block, dtype),
        }
        sliding: Shapes = {"lags": (block, dtype), "carried": (5, np.float64)}
        super().__init__(tape, config, own | sliding, near=block)
        del self.state["outputs"]
        self.state["carried"] = self.arrays["carried"][:2]
        self._turn = block_routine(dtype, config.rule.has_momentum)
        keep = aligned((groups, block, ROW), dtype)
        keep[:] = self._pack(np.full((1, config.taps), 0.5 / block))[0]
        self.describe(block=block, groups=groups, turn=self._turn.address, keep=keep)
        self.describe(**{name: self.arrays[name] for name in own | sliding})
        # Starting over clears what was learnt, but the sliding products describe x and stay.
        self.describe(learnt_bytes=self.arrays["lags"].ctypes.data - self.arrays["pending"].ctypes.data)
        self.describe(
            gram=aligned((block + 1, block), dtype)[1:],
            spectra=aligned((inputs, groups, 2 * block, ROW), dtype),
            work=aligned(2 * (2 * block + 1) * ROW + (2 * inputs + 1) * 3 * block, dtype),
            table=fft.twiddles(2 * block, dtype),
        )

    def loop(self) -> Any:
        rule, leaky = self.rule, self.rule.dynamics().leak != 0
        flags = rule.has_momentum, rule.reads_drift, leaky, self.config.inputs == 1
        return direct_loop(rule.update, self.record, self.tape.dtype, *flags)

    def weights(self) -> np.ndarray:
        if not self.block:
            return super().weights()
        far = self.state["far"].copy()
        self._job(FOLD)
        weights = super().weights()
        self.state["far"][:] = far
        return weights

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        if self.block:
            self.state["far"][:] = self.state["gains"][:] = 0
            self.state["far"][0] = self._pack(weights)
            self._job(REFRESH)

    def loaded(self) -> None:
        if self.block:
            self._job(REBUILD)

    def _job(self, job: int) -> None:
        self._turn.ctypes(self.address, self.tape.cursor, job, 0)

    def _pack(self, weights: np.ndarray) -> np.ndarray:
        """Lay out the far taps of (inputs, taps) weights as (inputs, groups, block, segments)."""
        groups = self.state["far"].shape[2]
        far = np.zeros((len(weights), ROW * groups * self.block), self.tape.dtype)
        far[:, : weights.shape[1] - self.block] = weights[:, self.block :]
        return far.reshape(-1, ROW, groups, self.block).transpose(0, 2, 3, 1)
