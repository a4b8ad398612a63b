"""The engine of the common recursion. It chooses how the taps are shared out, and holds their memory."""

from typing import Any

import numpy as np

from momentap.engine.base import Engine, running
from momentap.engine.buffer import SampleBuffer
from momentap.engine.memory import Directory, Layout, in_tap_order
from momentap.engine.time import far, near
from momentap.engine.time.base import TimeEngine
from momentap.engine.time.blocks import Blocks, block_length
from momentap.engine.time.direct import Direct, direct_loop, sweep_lanes
from momentap.engine.time.lookahead import Variant, lookahead_loop
from momentap.engine.time.pending import catch_up
from momentap.jit.fft64 import BLOCK, GROUP_BYTES, tables
from momentap.jit.vectors import aligned
from momentap.rules.base import Rule, SampleRule
from momentap.sizes import Sizes
from momentap.state import State, copy_into

#: With several inputs, looking ahead pays from this many taps each.
_LEAST_TAPS = 24
#: A group of far taps costs as much as this share of its taps would as near ones. Having any costs as much as this
#: many near taps, or the second number with momentum.
_GROUP_COST, _FAR_COSTS = 0.42, (290, 200)


def split(rule: Rule, sizes: Sizes) -> tuple[int, int]:
    """The near taps, and the groups that hold the rest."""
    assert isinstance(rule, SampleRule)
    group, length = GROUP_BYTES // sizes.dtype.itemsize * BLOCK, block_length(sizes.dtype)
    groups = -int(-(sizes.taps - BLOCK - _GROUP_COST * group) // group)
    near_taps = max(BLOCK, -(-(sizes.taps - groups * group) // length) * length)
    cost = near_taps + groups * group * _GROUP_COST + _FAR_COSTS[rule.needs().momentum]
    if sizes.is_complex or sizes.inputs > 1 or sizes.filtered_x or groups < 1 or cost >= sizes.taps:
        return sizes.taps, 0
    return near_taps, groups


def looks_ahead(sizes: Sizes) -> bool:
    return not sizes.filtered_x and (sizes.inputs == 1 or sizes.taps >= _LEAST_TAPS)


def textbook(engine: Engine) -> "RecursionEngine | None":
    """The engine at work, if it runs the common recursion with a step. It can then learn from any error."""
    engine = running(engine)
    return engine if isinstance(engine, RecursionEngine) and not engine.rule.automatic else None


class RecursionEngine(TimeEngine):
    """Runs a `SampleRule`, as `blocks.py` and `far.py` describe. w and m then have a row for each input."""

    rule: SampleRule

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        self._near, self._groups = split(rule, sizes)
        self._length = block_length(sizes.dtype) if looks_ahead(sizes) else 0
        self._blocks, self._unrolled = Directory(Blocks), aligned((6, self._length), sizes.dtype)
        super().__init__(buffer, rule, sizes)
        vectors = {"weights": "w", "momentum": "m"} if self.rule.needs().momentum else {"weights": "w"}
        self._vectors = list(vectors)
        for name, array in vectors.items():
            rows, flat = self.arrays[array].reshape(sizes.inputs if self._length else 1, -1), self.arrays[array]
            self.kept[name] = (
                rows[:, : -self._near - 1 : -1] if self._length else in_tap_order(flat[-sizes.size :], sizes.inputs)
            )
        if self._length:
            self._prepare_blocks()
        else:
            padding, lanes = self.arrays["w"].size - sizes.size, self.sweep()[1]
            self.direct = Directory(Direct, mask=(np.arange(lanes) >= padding).astype(sizes.dtype))
            self.plan.enter(own=self.direct)
        if self._groups:
            self._prepare_far_taps()

    def _prepare_blocks(self) -> None:
        buffer, dtype, inputs, length = self.buffer, self.sizes.dtype, self.sizes.inputs, self._length
        self._near_routine, w_row = near.near_routine(dtype), self.arrays["w"].size // inputs
        self.kept |= {
            "updates": self.arrays["updates"],
            "partial.lags": aligned(length, dtype),
            "partial.peak": np.zeros(1),
        }
        self._blocks.enter(
            x=buffer.frames if inputs == 1 else aligned((inputs, len(buffer.frames)), dtype),
            x_row=len(buffer.frames),
            w_row=w_row,
            updates=self.arrays["updates"],
            outputs=aligned((2, length), dtype),
            lags=aligned((length + 3, length), dtype),  # Vector loads run past the last row.
            settled_lags=self.kept["partial.lags"],
            peak=self.kept["partial.peak"],
            multiples=aligned((2, length), dtype),
            unrolled=self._unrolled,
            unpacked=aligned(w_row, dtype),
            near_routine=self._near_routine,
        )
        self.plan.enter(own=self._blocks, near=self._near, unpack=self._near_routine)

    def _prepare_far_taps(self) -> None:
        dtype, lanes = self.sizes.dtype, GROUP_BYTES // self.sizes.dtype.itemsize
        self._far_routine = far.far_routine(dtype, self.rule.needs().momentum)
        # The lags describe x, so starting over does not clear them.
        kept = {"weights": self.arrays["far"], "outputs": self.arrays["outputs"], "lags": aligned(BLOCK, dtype)}
        self.kept |= {"far": kept["weights"], "partial.far_outputs": kept["outputs"], "partial.far_lags": kept["lags"]}
        record = Directory(
            far.Far,
            **kept,
            groups=self._groups,
            rows=aligned((self._length + 1, BLOCK), dtype),
            rows_in_use=self._pack(np.ones(self.sizes.taps)).sum(axis=1),
            tables=tables(dtype),
            spectra=aligned((self._groups + 1, BLOCK, 2, lanes), dtype),
            single=aligned((far.SINGLES, 2 * BLOCK), dtype),
            work=aligned((3, BLOCK, lanes), dtype),
        )
        self._blocks.enter(far=record, far_routine=self._far_routine)

    @staticmethod
    def history(rule: Rule, sizes: Sizes) -> int:
        """The spectra cover whole groups, and a block may be under way."""
        near_taps, groups = split(rule, sizes)
        return near_taps + (groups * GROUP_BYTES // sizes.dtype.itemsize + 1) * BLOCK

    def sweep(self) -> tuple[int, int]:
        if self._length:
            return -(-self._near // self._length) * self._length, self._length
        return self._near, sweep_lanes(self.sizes.size, self.sizes.dtype)

    def learnt(self) -> dict[str, Layout]:
        dtype, sets = self.sizes.dtype, 1 + self.rule.needs().momentum
        layouts = {"updates": Layout((4, BLOCK), dtype)}
        if self._groups:
            layouts["far"] = Layout((sets, self._groups, BLOCK, GROUP_BYTES // dtype.itemsize), dtype)
            layouts["outputs"] = Layout((2, BLOCK), dtype)
        return layouts

    def loop(self, given: bool = False) -> Any:
        update, needs, dtype = type(self.rule).update, self.rule.needs(), self.sizes.dtype
        if not self._length:
            return direct_loop(update, self.record, dtype, needs, self.sweep()[1])
        constants = enumerate(self.rule.constants().values(), len(self.rule.variables))
        variant = Variant(
            needs, self.rule.automatic, tuple(place for place, value in constants if value is False), given
        )
        return lookahead_loop(update, self.record, dtype, variant)

    def prepare_for_errors(self) -> None:
        """Compile the loop for the job GIVEN. Retuning drops it."""
        if not self.plan.fields.loop_for_errors:
            self.plan.enter(loop_for_errors=self.loop(given=True))

    def configure(self) -> None:
        super().configure()
        self.plan.enter(loop_for_errors=0 if self._length else self.loop())
        needs, self._unrolled[:] = self.rule.needs(), 0
        self._blocks.enter(momentum=needs.momentum, general=needs.momentum or needs.decay)
        if self._length:
            self.plan.enter(measuring=False)  # The first lag is ‖u‖².

    def retune(self, rule: Rule) -> None:
        self.arrays["updates"][:] = self._updates()  # The new loop may read rows that the old one did not fill.
        super().retune(rule)

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.arrays["updates"][:] = 0
        if self._groups:
            self.arrays["far"][:] = 0
            self.arrays["far"][0] = self._pack(weights[0])
        self.loaded()
        self._restart_sums()

    def loaded(self) -> None:
        if self._length and self.sizes.inputs > 1:
            self._near_routine.ctypes(self.plan.address, self.buffer.cursor, near.LOAD, 0)
        if self._groups:
            self._far_routine.ctypes(self.plan.address, self.buffer.cursor, far.SPECTRA, 0)

    def stored(self) -> State:
        """As `pending.py` describes."""
        state, position = self.state, self.buffer.position
        sections = [[0, position % (self._length or 1)], [self._near, position % BLOCK]][: 1 + bool(self._groups)]
        stop = position % BLOCK
        state |= {
            "sections": np.array(sections, np.int64),
            "updates": self._updates()[:, stop - sections[-1][1] : stop].T,
        }
        for name, packed in zip(self._vectors, state.pop("far", ()), strict=False):
            state[name] = np.append(state[name], packed.transpose(2, 0, 1))[None, : self.sizes.taps]
        return state

    def restore(self, stored: State) -> None:
        own = self.stored()
        exact = own.keys() == stored.keys() and np.array_equal(stored["sections"], own["sections"])
        exact = exact and all(array.shape == stored[name].shape for name, array in own.items())
        given = {name: np.zeros_like(array) for name, array in own.items()}
        copy_into(
            given, stored if exact else given | catch_up(stored, self.buffer.frames[: self.buffer.cursor], self.sizes)
        )
        stop, updates = self.buffer.position % BLOCK, np.zeros_like(self.arrays["updates"])
        updates[:, stop - len(given["updates"]) : stop] = given["updates"].T
        state = given | {"updates": updates} | {name: given[name][:, : self._near] for name in self._vectors}
        if self._groups:
            state["far"] = np.array([self._pack(given[name][0]) for name in self._vectors])
        super().restore({name: state[name] for name in self.state})
        if not exact:
            self._restart_sums()

    def _updates(self) -> np.ndarray:
        """The noted updates, with the rows filled in that the loop leaves out."""
        updates, needs = self.arrays["updates"].copy(), self.rule.needs()
        if not (needs.momentum or needs.decay):
            updates[1], updates[2], updates[3] = 0, 1, updates[0] != 0
        return updates

    def _restart_sums(self) -> None:
        address, cursor = self.plan.address, self.buffer.cursor
        if self._length:
            self._near_routine.ctypes(address, cursor, near.RESTART, 0)
        if self._groups:
            self._far_routine.ctypes(address, cursor, far.LAGS, cursor - self.buffer.position % self._length)
            self._far_routine.ctypes(address, cursor, far.OUTPUTS, 0)

    def _pack(self, weights: np.ndarray) -> np.ndarray:
        """Lay out the far taps of a response as (groups, BLOCK, lanes)."""
        packed = np.zeros(self.arrays["far"][0].size, self.sizes.dtype)
        packed[: len(weights) - self._near] = weights[self._near :]
        return np.ascontiguousarray(packed.reshape(-1, self._groups, BLOCK).transpose(1, 2, 0))
