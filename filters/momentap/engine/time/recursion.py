"""The engine of the common recursion: direct for short filters, block-exact for long ones."""

from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.memory import Directory, Layout, in_tap_order
from momentap.engine.time.base import TimeEngine
from momentap.engine.time.direct import Shape, direct_loop
from momentap.engine.time.driver import LAGS, OUTPUTS, SPECTRA
from momentap.engine.time.far import SINGLES, Far, far_routine
from momentap.engine.time.pending import catch_up
from momentap.engine.time.plan import UPDATE_COLUMNS
from momentap.jit.fft64 import BLOCK, GROUP_BYTES, tables
from momentap.jit.vectors import WIDTH, aligned
from momentap.rules.base import Rule, SampleRule
from momentap.sizes import Sizes
from momentap.state import State, copy_into

# The longest filters that are faster without far taps, by dtype and by whether the rule has momentum; and the
# vectors of the direct sweep that cost as much as a group.
_DIRECT = {("float64", False): 288, ("float64", True): 336, ("float32", False): 384, ("float32", True): 512}
_WORTH_A_GROUP = 12


def split(rule: Rule, sizes: Sizes) -> tuple[int, int]:
    """The taps for the direct loop, and the groups that hold the rest."""
    assert isinstance(rule, SampleRule)
    if sizes.is_complex or sizes.inputs > 1 or sizes.taps <= _DIRECT[sizes.dtype.name, rule.needs().momentum]:
        return sizes.taps, 0
    lanes = GROUP_BYTES // sizes.dtype.itemsize
    groups = -(-(sizes.taps - BLOCK - _WORTH_A_GROUP * lanes) // (lanes * BLOCK))
    return max(BLOCK, -(-(sizes.taps - groups * lanes * BLOCK) // (2 * lanes)) * 2 * lanes), groups


class RecursionEngine(TimeEngine):
    """Runs a `SampleRule`. If there are groups of far taps, they are handled as `far.py` describes."""

    rule: SampleRule

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        self._near, self._groups = near, groups = split(rule, sizes)
        self._sliding, dtype = sizes.inputs == 1 and not sizes.is_complex, sizes.dtype
        super().__init__(buffer, rule, sizes)
        momentum, lanes = self.rule.needs().momentum, GROUP_BYTES // dtype.itemsize
        self.plan.enter(momentum=momentum, sliding=self._sliding, overlap=aligned(buffer.end, np.float64))
        self.kept["pending"] = self.arrays["pending"]
        if momentum:
            self.kept["momentum"] = in_tap_order(self.arrays["m"][-near * sizes.inputs :], sizes.inputs)
        if not groups:
            return
        # The lags describe x, so starting over does not clear them.
        self._far = {name: self.arrays[name] for name in self.learnt()} | {"lags": aligned(BLOCK, dtype)}
        self.kept |= {f"far.{name}": array for name, array in self._far.items()}
        self._routine = far_routine(dtype, momentum)
        far = Directory(
            Far,
            **self._far,
            groups=groups,
            rows_in_use=self._pack(np.ones(sizes.taps)).sum(axis=1),
            tables=tables(dtype),
            spectra=aligned((groups + 1, BLOCK, 2, lanes), dtype),
            single=aligned((SINGLES, 2 * BLOCK), dtype),
            work=aligned((3, BLOCK, lanes), dtype),
        )
        self.plan.enter(block=BLOCK, far=self._routine, own=far)

    @staticmethod
    def history(rule: Rule, sizes: Sizes) -> int:
        """The spectra cover whole groups, and a block may be under way."""
        near, groups = split(rule, sizes)
        return near + (groups * GROUP_BYTES // sizes.dtype.itemsize + 1) * BLOCK

    def sweep(self) -> tuple[int, int]:
        """A narrow vector is summed sooner. Two at a time make the two chains of sums that a longer sweep needs."""
        size, native = self._near * self.sizes.inputs, WIDTH // self.sizes.dtype.itemsize
        return self._near, 2 * native if size > 4 * native else min(native, max(4, 1 << (size - 1).bit_length()))

    def learnt(self) -> dict[str, Layout]:
        dtype, sets = self.sizes.dtype, 1 + self.rule.needs().momentum
        layouts = {
            "weights": Layout((sets, self._groups, BLOCK, GROUP_BYTES // dtype.itemsize), dtype),
            "updates": Layout((BLOCK, UPDATE_COLUMNS), dtype),
            "outputs": Layout((2, BLOCK), dtype),
        }
        return layouts if self._groups else {}

    def loop(self) -> Any:
        padded = self.arrays["w"].size
        fixed = padded if self._sliding and padded <= max(_DIRECT.values()) else 0
        shape = Shape(self.sweep()[1], fixed, BLOCK if self._groups else 0, self._sliding, self.rule.needs())
        return direct_loop(type(self.rule).update, self.record, self.sizes.dtype, shape)

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        if self._groups:
            self._far["weights"][:] = self._far["updates"][:] = 0
            self._far["weights"][0] = self._pack(weights[0])
            self._do(SPECTRA, LAGS, OUTPUTS)

    def loaded(self) -> None:
        if self._groups:
            self._do(SPECTRA)

    def stored(self) -> State:
        """As `pending.py` describes."""
        state = {name: array for name, array in self.state.items() if not name.startswith("far.")}
        state["updates"], state["sections"] = state.pop("pending")[None], self._sections()
        if self._groups:
            state["updates"] = np.concatenate([self._far["updates"][: state["sections"][1, 1] - 1], state["updates"]])
            for name, far in zip(("weights", "momentum"), self._far["weights"], strict=False):
                state[name] = np.append(state[name], far.transpose(2, 0, 1))[None, : self.sizes.taps]
            state |= {f"partial.{name}": self._far[name] for name in ("outputs", "lags")}
        return state

    def restore(self, stored: State) -> None:
        own = self.stored()
        exact = own.keys() == stored.keys() and np.array_equal(stored["sections"], own["sections"])
        given = {name: np.zeros_like(array) for name, array in own.items()}
        if not exact:
            stored = given | catch_up(stored, self.buffer.frames[: self.buffer.cursor], self.sizes)
        copy_into(given, stored)
        vectors = [name for name in ("weights", "momentum") if name in given]
        state = {name: given[name] for name in self.state.keys() & given.keys()} | {"pending": given["updates"][-1]}
        state |= {name: given[name][:, : self._near] for name in vectors}
        if self._groups:
            state["far.weights"] = np.array([self._pack(given[name][0]) for name in vectors])
            state["far.updates"] = np.pad(given["updates"][:-1], ((0, BLOCK + 1 - len(given["updates"])), (0, 0)))
            state |= {f"far.{name}": given[f"partial.{name}"] for name in ("outputs", "lags")}
        super().restore(state)
        if self._groups and not exact:
            self._do(LAGS, OUTPUTS)

    def _sections(self) -> np.ndarray:
        return np.array([[0, 1], [self._near, self.buffer.position % BLOCK + 1]][: 1 + bool(self._groups)], np.int64)

    def _do(self, *jobs: int) -> None:
        for job in jobs:
            self._routine.ctypes(self.plan.address, self.buffer.cursor, job, 0)

    def _pack(self, weights: np.ndarray) -> np.ndarray:
        """Lay out the far taps of a response as (groups, BLOCK, lanes)."""
        far = np.zeros(self._far["weights"][0].size, self.sizes.dtype)
        far[: len(weights) - self._near] = weights[self._near :]
        return np.ascontiguousarray(far.reshape(-1, self._groups, BLOCK).transpose(1, 2, 0))
