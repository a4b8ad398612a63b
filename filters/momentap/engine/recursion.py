"""The engine of the common recursion: direct for short filters, block-exact for long ones."""

from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.engine.block import SINGLES, block_routine
from momentap.engine.direct import Shape, direct_loop
from momentap.engine.driver import LAGS, OUTPUTS, SPECTRA
from momentap.engine.sample import SampleEngine, Shapes
from momentap.jit.fft64 import BLOCK, GROUP_BYTES, tables
from momentap.jit.vectors import WIDTH, aligned
from momentap.rules.base import SampleRule

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.buffer import SampleBuffer

# The longest filters that are faster without far taps, by dtype and by whether the rule has momentum; and the
# vectors of the direct sweep that cost as much as a group. Snapshots depend on these, so they are the same on any host.
_DIRECT = {("float64", False): 288, ("float64", True): 336, ("float32", False): 384, ("float32", True): 512}
_WORTH_A_GROUP = 12


def split(config: "Config") -> tuple[int, int]:
    """The taps for the direct loop, and the groups that hold the rest."""
    assert isinstance(config.rule, SampleRule)
    if config.is_complex or config.inputs > 1 or config.taps <= _DIRECT[config.dtype, config.rule.has_momentum]:
        return config.taps, 0
    lanes = GROUP_BYTES // np.dtype(config.dtype).itemsize
    groups = -(-(config.taps - BLOCK - _WORTH_A_GROUP * lanes) // (lanes * BLOCK))
    return max(BLOCK, -(-(config.taps - groups * lanes * BLOCK) // (2 * lanes)) * 2 * lanes), groups


def _lanes(size: int, dtype: np.dtype) -> int:
    """A narrow vector is summed sooner. Two at a time make the two chains of sums that a longer sweep needs."""
    native = WIDTH // dtype.itemsize
    return 2 * native if size > 4 * native else min(native, max(4, 1 << (size - 1).bit_length()))


def reach(config: "Config") -> int:
    """Past samples of x that the engine reads: the spectra cover whole groups, and a block may be under way."""
    near, groups = split(config)
    return near + (groups * GROUP_BYTES // np.dtype(config.dtype).itemsize + 1) * BLOCK


class RecursionEngine(SampleEngine):
    """Runs a `SampleRule`. If there are groups of far taps, they are handled as `block.py` describes."""

    def __init__(self, buffer: "SampleBuffer", config: "Config") -> None:
        assert isinstance(config.rule, SampleRule)
        self._near, self._groups = near, groups = split(config)
        self._sliding, dtype = config.inputs == 1 and not config.is_complex, buffer.dtype
        self._lanes = _lanes(near * config.inputs, dtype)
        sets, lanes = 1 + config.rule.has_momentum, GROUP_BYTES // dtype.itemsize
        own: Shapes = {
            "far": ((sets, groups, BLOCK, lanes), dtype),
            "gains": ((BLOCK, 4), dtype),
            "outputs": ((2, BLOCK), dtype),
            "lags": (BLOCK, dtype),
        }
        super().__init__(buffer, config, own if groups else None, near, self._lanes)
        if self._sliding:
            self.describe(sliding=True, overlap=aligned(buffer.end, np.float64))
        if not groups:
            return
        self._turn = block_routine(dtype, config.rule.has_momentum)
        self.describe(block=BLOCK, groups=groups, turn=self._turn.address, **{name: self.arrays[name] for name in own})
        # Starting over clears what was learnt, but the lags describe x and stay.
        self.describe(learnt_bytes=self.arrays["lags"].ctypes.data - self.arrays["pending"].ctypes.data)
        self.describe(
            rows_in_use=self._pack(np.ones(config.taps)).sum(axis=1),
            tables=tables(dtype),
            spectra=aligned((groups + 1, BLOCK, 2, lanes), dtype),
            single=aligned((SINGLES, 2 * BLOCK), dtype),
            work=aligned((3, BLOCK, lanes), dtype),
        )

    def loop(self) -> Any:
        rule, padded = self.rule, self.arrays["w"].size
        fixed = padded if self._sliding and padded <= max(_DIRECT.values()) else 0
        work = rule.has_momentum, rule.reads_drift, rule.dynamics().leak != 0
        shape = Shape(self._lanes, fixed, BLOCK if self._groups else 0, self._sliding, *work)
        return direct_loop(rule.update, self.record, self.buffer.dtype, shape)

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        if self._groups:
            self.state["far"][:] = self.state["gains"][:] = 0
            self.state["far"][0] = self._pack(weights[0])
            self._do(SPECTRA, LAGS, OUTPUTS)

    def loaded(self) -> None:
        super().loaded()
        if self._groups:
            self._do(SPECTRA)

    def _do(self, *jobs: int) -> None:
        for job in jobs:
            self._turn.ctypes(self.address, self.buffer.cursor, job, 0)

    def _pack(self, weights: np.ndarray) -> np.ndarray:
        """Lay out the far taps of a response as (groups, BLOCK, lanes)."""
        far = np.zeros(self.state["far"][0].size, self.buffer.dtype)
        far[: len(weights) - self._near] = weights[self._near :]
        return np.ascontiguousarray(far.reshape(-1, self._groups, BLOCK).transpose(1, 2, 0))
