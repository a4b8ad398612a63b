"""What frequency-domain rules share: gathering blocks, and overlap-save convolution in partitions.

The response is cut into parts of one block each, input after input (Soo and Pang, 1990). The weights are kept as
taps, and their spectra are made from the taps after every update, so the filter is always an exact FIR filter.
Blocks and spectra are laid out as `spectrum.py` describes. Output lags by one block.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.base import HOLD, Engine
from momentap.engine.buffer import SampleBuffer
from momentap.engine.frequency import spectrum
from momentap.engine.frequency.spectrum import forward, inverse
from momentap.engine.memory import Directory
from momentap.errors import InputError
from momentap.jit.compile import routine
from momentap.jit.vectors import NO_DENORMALS, ahead, aligned, call, fma, load, pointer, store, swap_float_mode
from momentap.rules.base import Rule
from momentap.rules.blocks import BlockRule
from momentap.sizes import Sizes
from momentap.state import State

_GROUPS = (
    "taps inputs partitions parts history stride monitored",  # parts = inputs · partitions
    "origin frames buffer_d buffer_y buffer_e buffer_step weight_snapshots",  # the buffer
    "w weight_spectra input_spectra newest",  # a block or spectrum for each part; `history` turns like a ring
    "emphasised",  # a second history, of x[n] - emphasis·x[n - 1], if the rule asks for one
    "d y step held",  # the block so far, the output for the one before, its step, and whether any sample was held
    "e zeros scratch sum",  # working memory: a block each, but two of scratch and a spectrum for the sum
    "update own",  # the rule's routine, and its record
)
PLAN = np.dtype([(name, np.int64) for name in (*spectrum.FIELDS, *" ".join(_GROUPS).split())] + [("emphasis", float)])
#: Numbers that a loop over bins takes at a time.
WIDE = 16

_REBUILD = 2
_INDEX, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)


def partitions(taps: int, block: int) -> int:
    return -(-taps // block)


class PartitionedEngine(Engine):
    """Filters block by block, and lets a subclass's routine update the weights after each.

    That routine gets (plan, own, held, 0), where `own` is the address of the record that `connect` made. It finds
    the block's d, y and e in the plan, calls `learn` for each part, may set `plan.step[0]` and rewrite y, and
    returns 0, or 1 if it has diverged. It must not learn from a block in which any sample was held.
    """

    rule: BlockRule

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes, emphasis: float = 0.0) -> None:
        super().__init__(buffer, rule, sizes)
        block = self.rule.block_length(sizes)
        self.latency = self.block = block
        self.real = real = buffer.d.real.dtype
        self.bins = bins = block * buffer.dtype.itemsize // real.itemsize
        self.partitions = partitions(sizes.taps, block)
        self.parts = parts = sizes.inputs * self.partitions
        self.state = {
            "w": aligned((parts, bins), real),
            "d": aligned(bins, real),
            "y": aligned(bins, real),
            "step": np.zeros(1),
            "held": np.zeros(1, _INDEX),
        }
        blocks = {"e": 1, "zeros": 1, "scratch": 2, "sum": 2, "input_spectra": 2 * parts}
        blocks |= {"weight_spectra": 2 * parts, "emphasised": 2 * parts * bool(emphasis)}
        self._facts: dict[str, Any] = {
            **self.state,
            **spectrum.tables(block, real),
            **{name: aligned(count * bins, real) for name, count in blocks.items()},
            **{name: getattr(self, name) for name in ("block", "bins", "partitions", "parts")},
            **{
                name: getattr(buffer, name)
                for name in ("inputs", "history", "stride", "origin", "frames", "weight_snapshots")
            },
            **{f"buffer_{name}": getattr(buffer, name) for name in ("d", "y", "e", "step")},
            "taps": sizes.taps,
            "monitored": sizes.monitored,
            "emphasis": emphasis,
        }
        self.weight_spectra = self._facts["weight_spectra"].reshape(parts, -1)
        self.plan, self.driver = Directory(PLAN, **self._facts), _driver(real)

    @staticmethod
    def history(rule: Rule, sizes: Sizes) -> int:
        assert isinstance(rule, BlockRule)
        block = rule.block_length(sizes)
        return (partitions(sizes.taps, block) + 2) * block

    def connect(self, update: Any, record: Any, **facts: Any) -> None:
        """Use this routine, and give it a record of numbers and of the addresses of arrays."""
        self.plan.enter(update=update, own=Directory(record, **facts))

    def weights(self) -> np.ndarray:
        return self.as_taps(self.state["w"])

    def assign(self, weights: np.ndarray) -> None:
        self.state["w"][:] = self.as_blocks(weights)
        self.loaded()

    def restore(self, stored: State) -> None:
        super().restore(stored)
        if self.state["held"].item() not in (0, 1):
            raise InputError("the snapshot's block is invalid")

    def loaded(self) -> None:
        self.drive(self.buffer.cursor, 0, _REBUILD)

    def as_taps(self, blocks: np.ndarray) -> np.ndarray:
        """A block for each part, as a new (inputs, taps) array."""
        pairs = blocks.reshape(self.parts, -1, self.block).transpose(0, 2, 1).copy()
        return pairs.view(self.buffer.dtype).reshape(self.sizes.inputs, -1)[:, : self.sizes.taps]

    def as_blocks(self, taps: np.ndarray) -> np.ndarray:
        """The inverse of `as_taps`."""
        padded = np.zeros((self.sizes.inputs, self.partitions * self.block), self.buffer.dtype)
        padded[:, : self.sizes.taps] = taps
        parts: np.ndarray = padded.view(self.real).reshape(self.parts, self.block, -1)
        return parts.transpose(0, 2, 1).reshape(self.parts, -1)


def input_spectrum(plan: Any, real: Any, part: int) -> Any:
    """The spectrum of the two blocks of x that this part of the response acts on."""
    return ahead(pointer(plan.input_spectra, real), _place(plan, part))


def emphasised_spectrum(plan: Any, real: Any, part: int) -> Any:
    """`input_spectrum`, with emphasis."""
    return ahead(pointer(plan.emphasised, real), _place(plan, part))


def emphasise(plan: Any, real: Any, block: Any, out: Any) -> None:
    """Apply the emphasis to one block, whose first sample has no predecessor and becomes zero."""
    emphasis = real.type(plan.emphasis)
    for n in range(plan.bins - 1):
        out[n + 1] = block[n + 1] - emphasis * block[n]
    out[0] = out[plan.bins - plan.block] = 0


def _place(plan: Any, part: int) -> int:
    age = part % plan.partitions
    return (part - age + (plan.newest + age) % plan.partitions) * 2 * plan.bins  # type: ignore[no-any-return]


def convolve(plan: Any, real: Any, weight_spectra: Any, y: Any) -> None:
    """Write the block of output of the filter whose parts have these spectra."""
    bins, total = plan.bins, pointer(plan.sum, real)
    for k in range(2 * bins):
        total[k] = 0
    for part in range(plan.parts):
        x, w = input_spectrum(plan, real, part), ahead(weight_spectra, part * 2 * bins)
        for k in range(0, bins, WIDE):
            a, b, c, d = load(x, k, WIDE), load(x, bins + k, WIDE), load(w, k, WIDE), load(w, bins + k, WIDE)
            store(total, k, fma(a, c, load(total, k, WIDE)) - b * d)
            store(total, bins + k, fma(a, d, fma(b, c, load(total, bins + k, WIDE))))
    inverse(plan, total, pointer(plan.scratch, real), y)


def error_spectrum(plan: Any, real: Any, e: Any, out: Any) -> None:
    """Transform a block of errors, so that conj(X)·E is the spectrum of Σ e conj(u) for each part."""
    forward(plan, pointer(plan.zeros, real), e, out)


def learn(plan: Any, real: Any, part: int, change: Any, keep: float) -> None:
    """Scale a part's taps by `keep`, and add those of the spectrum `change` that lie within the part."""
    bins, keep = plan.bins, real.type(keep)
    w, taps = ahead(pointer(plan.w, real), part * bins), pointer(plan.scratch, real)
    inverse(plan, change, taps, ahead(taps, bins))
    for n in range(0, bins, WIDE):
        store(w, n, fma(load(w, n, WIDE), keep, load(taps, n, WIDE)))
    for half in range(0, bins, plan.block):
        for n in range(plan.taps - part % plan.partitions * plan.block, plan.block):
            w[half + n] = 0
    transform_weights(plan, real, part)


def transform_weights(plan: Any, real: Any, part: int) -> None:
    """Bring a part's spectrum up to date with its taps."""
    w, spectra = pointer(plan.w, real), pointer(plan.weight_spectra, real)
    forward(plan, ahead(w, part * plan.bins), pointer(plan.zeros, real), ahead(spectra, part * 2 * plan.bins))


def clear_weights(plan: Any, real: Any) -> None:
    for n in range(plan.parts * plan.bins):
        pointer(plan.w, real)[n] = 0
    for k in range(2 * plan.parts * plan.bins):
        pointer(plan.weight_spectra, real)[k] = 0


def _take_input(plan: Any, real: Any, stop: int) -> None:
    """Add to the history the two blocks of x that end at this index of the buffer."""
    block, bins, blocks = plan.block, plan.bins, pointer(plan.scratch, real)
    width = bins // block
    gap = plan.inputs * width
    plan.newest = (plan.newest + plan.partitions - 1) % plan.partitions
    for column in range(plan.inputs):
        for piece in range(2 * width):
            first = (stop - (2 - piece // width) * block) * gap + column * width + piece % width
            _copy(ahead(pointer(plan.frames, real), first), gap, ahead(blocks, piece * block), 1, block)
        forward(plan, blocks, ahead(blocks, bins), input_spectrum(plan, real, column * plan.partitions))
        if plan.emphasis:
            older, newer = pointer(plan.sum, real), ahead(pointer(plan.sum, real), bins)
            emphasise(plan, real, blocks, older)
            emphasise(plan, real, ahead(blocks, bins), newer)
            for n in range(0, bins, block):
                newer[n] = blocks[bins + n] - plan.emphasis * blocks[n + block - 1]
            forward(plan, older, newer, emphasised_spectrum(plan, real, column * plan.partitions))


def _copy(source: Any, source_gap: int, target: Any, target_gap: int, count: int) -> None:
    if source_gap == target_gap == 1:
        for n in range(count):
            target[n] = source[n]
    else:
        for n in range(count):
            target[n * target_gap] = source[n * source_gap]


def _exchange(plan: Any, real: Any, start: int, fill: int, count: int) -> None:
    """Take samples of d from the buffer, and give it those of y and e from one block earlier."""
    width = plan.bins // plan.block
    for half in range(width):
        at, own = start * width + half, half * plan.block + fill
        d, y = ahead(pointer(plan.d, real), own), ahead(pointer(plan.y, real), own)
        buffer_d, buffer_y = ahead(pointer(plan.buffer_d, real), at), ahead(pointer(plan.buffer_y, real), at)
        buffer_e = ahead(pointer(plan.buffer_e, real), at)
        for n in range(count):
            buffer_y[n * width], buffer_e[n * width] = y[n], d[n] - y[n]
        _copy(buffer_d, width, d, 1, count)
    steps, step = pointer(plan.buffer_step, _DOUBLE), pointer(plan.step, _DOUBLE)[0]
    for n in range(start, start + count):
        steps[n] = step


def _mark(plan: Any, real: Any, mark: int) -> None:
    block, width = plan.block, plan.bins // plan.block
    for part in range(plan.parts):
        first = part % plan.partitions * block
        target = ((mark * plan.inputs + part // plan.partitions) * plan.taps + first) * width
        for half in range(width):
            w = ahead(pointer(plan.w, real), part * plan.bins + half * block)
            _copy(
                w, 1, ahead(pointer(plan.weight_snapshots, real), target + half), width, min(block, plan.taps - first)
            )


@cache
def _driver(real: np.dtype) -> Any:
    limit = float(np.finfo(real).max) ** 0.45

    def drive_blocks(address: int, start: int, stop: int, job: int) -> int:
        plan, mode, faults = pointer(address, PLAN), swap_float_mode(NO_DENORMALS), 0
        block, held = plan.block, pointer(plan.held, _INDEX)
        d, y, e = pointer(plan.d, real), pointer(plan.y, real), pointer(plan.e, real)
        fill = (pointer(plan.origin, _INDEX)[0] + start - plan.history) % block
        if job == _REBUILD:
            for age in range(plan.partitions - 1, -1, -1):
                _take_input(plan, real, start - fill - age * block)
            for part in range(plan.parts):
                transform_weights(plan, real, part)
        while start < stop and not faults:
            count = min(stop - start, block - fill, plan.stride - (start - plan.history) % plan.stride)
            _exchange(plan, real, start, fill, count)
            start, fill = start + count, (fill + count) % block
            held[0] |= job == HOLD
            if fill == 0:
                _take_input(plan, real, start)
                convolve(plan, real, pointer(plan.weight_spectra, real), y)
                for n in range(plan.bins):
                    e[n] = d[n] - y[n]
                pointer(plan.step, _DOUBLE)[0] = 0
                faults = call(plan.update, address, plan.own, held[0], 0)
                for n in range(0 if held[0] else plan.bins):
                    faults |= not abs(y[n]) < limit
                held[0] = 0
            if plan.monitored and (start - plan.history) % plan.stride == 0:
                _mark(plan, real, (start - plan.history) // plan.stride - 1)
        swap_float_mode(mode)
        return faults

    return routine(drive_blocks)
