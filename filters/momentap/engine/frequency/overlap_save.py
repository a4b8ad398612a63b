"""What frequency-domain rules share: gathering blocks, and overlap-save convolution in partitions.

Each input's response is cut into partitions of one block, and a part is one partition of one input (Soo and Pang,
1990). The weights are kept as taps, and transformed after every update, so the filter is always an exact FIR filter.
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
from momentap.jit.vectors import (
    NO_DENORMALS,
    Pointer,
    ahead,
    aligned,
    call,
    copy_numbers,
    fma,
    load,
    pointer,
    store,
    swap_float_mode,
)
from momentap.rules.base import Rule
from momentap.rules.blocks import BlockRule
from momentap.sizes import Sizes
from momentap.state import State, copy_into

#: Numbers that a loop over bins takes at a time: a 512-bit vector of float32.
WIDE = 16
_REBUILD = 2  # the driver's own job: compute the spectra from the taps and the buffer's x
_INDEX, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)


class Plan(spectrum.Transform):
    taps: int
    inputs: int
    partitions: int  # of each input's response
    parts: int  # inputs · partitions
    monitored: int
    emphasis: float  # the coefficient of the pre-emphasis x[n] - emphasis·x[n - 1], or 0
    newest: int  # where the newest spectrum is in each input's ring
    history: int  # the sample buffer's sizes and addresses
    stride: int
    origin: int
    frames: int
    weight_snapshots: int
    buffer_d: int
    buffer_y: int
    buffer_e: int
    buffer_step: int
    w: int  # the rest are addresses too. A block or a spectrum for each part:
    weight_spectra: int
    input_spectra: int
    emphasised: int
    d: int  # the block so far, and the rest of the one before
    y: int  # the last whole block's output, error and step
    e: int
    step: int
    held: int  # whether any sample of the block so far was held
    silence: int  # a block of zeros
    scratch: int  # two blocks
    sum: int  # a spectrum
    update: int  # the rule's routine, and its record
    workspace: int


class OverlapSaveEngine(Engine):
    """Filters block by block, and lets a subclass's routine, the plan's `update`, change the weights after each.

    That routine gets (plan, workspace, held, 0). It finds the block's d, y and e in the plan, calls `learn` for each
    part unless the block was held, may set the step and rewrite y, and returns 0, or 1 if it has diverged.
    """

    rule: BlockRule
    #: The arrays of `state` whose last axis is the bins. They are stored by rising frequency.
    per_bin: tuple[str, ...] = ()

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes, emphasis: float = 0.0) -> None:
        super().__init__(buffer, rule, sizes)
        self.latency = self.block = block = self.rule.block_length(sizes)
        self.real, self.partitions = np.finfo(sizes.dtype).dtype, -(-sizes.taps // block)
        self.frequencies, self.conjugated = spectrum.frequencies(block, sizes.is_complex)
        self.bins, self.parts = len(self.frequencies), sizes.inputs * self.partitions
        self._rising = np.argsort(self.frequencies)
        self.state = self.blocks(w=self.parts, d=1, y=1) | {"step": np.zeros(1), "held": np.zeros(1, _INDEX)}
        spectra = 2 * self.parts
        self._work = self.blocks(weight_spectra=spectra, input_spectra=spectra, emphasised=spectra * bool(emphasis))
        self._work |= self.blocks(e=1, silence=1, scratch=2, sum=2) | spectrum.tables(block, self.real)
        self.plan, self.driver = Directory(Plan, **self.state, **self._work), _driver(self.real)
        self.plan.enter(block=block, bins=self.bins, partitions=self.partitions, parts=self.parts, emphasis=emphasis)
        self.plan.enter(taps=sizes.taps, inputs=sizes.inputs, monitored=sizes.monitored, stride=sizes.stride)
        self.plan.enter(history=buffer.history, origin=buffer.origin, weight_snapshots=buffer.weight_snapshots)
        self.plan.enter(frames=buffer.frames, buffer_d=buffer.d, buffer_y=buffer.y, buffer_e=buffer.e)
        self.plan.enter(buffer_step=buffer.step)

    @staticmethod
    def history(rule: Rule, sizes: Sizes) -> int:
        assert isinstance(rule, BlockRule)
        block = rule.block_length(sizes)
        return (-(-sizes.taps // block) + 2) * block

    def blocks(self, **counts: int) -> State:
        """New arrays of so many blocks. A spectrum takes two."""
        return {name: aligned(count * self.bins, self.real) for name, count in counts.items()}

    def weights(self) -> np.ndarray:
        return self._samples("w").reshape(self.sizes.inputs, -1)[:, : self.sizes.taps]

    def assign(self, weights: np.ndarray) -> None:
        self._set_weights(weights)
        self.loaded()

    def loaded(self) -> None:
        self.drive(self.buffer.cursor, 0, _REBUILD)

    def stored(self) -> State:
        """`d` is the newest block of samples, and `y` the output still to be given for the oldest of them."""
        fill = self.buffer.position % self.block
        stored = self.state | {name: self.state[name].take(self._rising, axis=-1) for name in self.per_bin}
        stored |= {"d": np.roll(self._samples("d"), -fill), "y": self._samples("y")[fill:]}
        del stored["w"]
        return stored | {"weights": OverlapSaveEngine.weights(self)}

    def restore(self, stored: State) -> None:
        copy_into(checked := self.stored(), stored)  # This fills in the arrays that are stored as they are.
        if checked["held"].item() not in (0, 1):
            raise InputError("the snapshot's block is invalid")
        for name in self.per_bin:
            self.state[name][..., self._rising] = checked[name]
        fill = self.buffer.position % self.block
        self._set_samples("d", np.roll(checked["d"], fill))
        self._set_samples("y", np.pad(checked["y"], (fill, 0)))
        self._set_weights(checked["weights"])
        self.loaded()

    def _samples(self, name: str) -> np.ndarray:
        """Blocks of the state as a new vector of the filter's dtype."""
        pairs = self.state[name].reshape(-1, self.bins // self.block, self.block).transpose(0, 2, 1).copy()
        return pairs.view(self.sizes.dtype).ravel()

    def _set_samples(self, name: str, samples: np.ndarray) -> None:
        pairs = np.ascontiguousarray(samples, self.sizes.dtype).view(self.real)
        self.state[name][:] = pairs.reshape(-1, self.block, self.bins // self.block).transpose(0, 2, 1).ravel()

    def _set_weights(self, weights: np.ndarray) -> None:
        self._set_samples("w", np.pad(weights, ((0, 0), (0, -self.sizes.taps % self.block))))


def input_spectrum(plan: Plan, real: np.dtype, part: int) -> Any:
    """The spectrum of the two blocks of x that this part of the response acts on."""
    return ahead(pointer(plan.input_spectra, real), _place(plan, part))


def emphasised_spectrum(plan: Plan, real: np.dtype, part: int) -> Any:
    """`input_spectrum`, with pre-emphasis."""
    return ahead(pointer(plan.emphasised, real), _place(plan, part))


def emphasise(plan: Plan, real: np.dtype, block: Pointer, out: Pointer) -> None:
    """Apply the pre-emphasis to one block, whose first sample has no predecessor and becomes zero."""
    emphasis = real.type(plan.emphasis)
    for n in range(plan.bins - 1):
        out[n + 1] = block[n + 1] - emphasis * block[n]
    out[0] = out[plan.bins - plan.block] = 0


def _place(plan: Plan, part: int) -> int:
    age = part % plan.partitions
    return (part - age + (plan.newest + age) % plan.partitions) * 2 * plan.bins


def convolve(plan: Plan, real: np.dtype, weight_spectra: Pointer, y: Pointer) -> None:
    """Write the block of output of the filter whose parts have these spectra."""
    bins, total = plan.bins, pointer(plan.sum, real)
    zero(total, 2 * bins)
    for part in range(plan.parts):
        x, w = input_spectrum(plan, real, part), ahead(weight_spectra, part * 2 * bins)
        for k in range(0, bins, WIDE):
            a, b, c, d = load(x, k, WIDE), load(x, bins + k, WIDE), load(w, k, WIDE), load(w, bins + k, WIDE)
            store(total, k, fma(a, c, load(total, k, WIDE)) - b * d)
            store(total, bins + k, fma(a, d, fma(b, c, load(total, bins + k, WIDE))))
    inverse(plan, total, pointer(plan.scratch, real), y)


def error_spectrum(plan: Plan, real: np.dtype, e: Pointer, out: Pointer) -> None:
    """Transform a block of errors, so that conj(X)·E is the spectrum of Σ e conj(u) for each part."""
    forward(plan, pointer(plan.silence, real), e, out)


def learn(plan: Plan, real: np.dtype, part: int, change: Pointer, keep: float) -> None:
    """Scale a part's taps by `keep`, and add the spectrum `change` under the gradient constraint."""
    bins, keep = plan.bins, real.type(keep)
    w, taps = ahead(pointer(plan.w, real), part * bins), pointer(plan.scratch, real)
    inverse(plan, change, taps, ahead(taps, bins))
    for n in range(0, bins, WIDE):
        store(w, n, fma(load(w, n, WIDE), keep, load(taps, n, WIDE)))
    for half in range(0, bins, plan.block):
        for n in range(plan.taps - part % plan.partitions * plan.block, plan.block):
            w[half + n] = 0
    transform_weights(plan, real, part)


def transform_weights(plan: Plan, real: np.dtype, part: int) -> None:
    """Bring a part's spectrum up to date with its taps."""
    w, spectra = pointer(plan.w, real), pointer(plan.weight_spectra, real)
    forward(plan, ahead(w, part * plan.bins), pointer(plan.silence, real), ahead(spectra, part * 2 * plan.bins))


def zero(numbers: Pointer, count: int) -> None:
    for n in range(count):
        numbers[n] = 0


def clear_weights(plan: Plan, real: np.dtype) -> None:
    zero(pointer(plan.w, real), plan.parts * plan.bins)
    zero(pointer(plan.weight_spectra, real), 2 * plan.parts * plan.bins)


def _take_input(plan: Plan, real: np.dtype, stop: int) -> None:
    """Add to each input's ring the spectrum of the two blocks of x that end at this index of the buffer."""
    block, bins, blocks = plan.block, plan.bins, pointer(plan.scratch, real)
    width = bins // block
    gap = plan.inputs * width
    plan.newest = (plan.newest + plan.partitions - 1) % plan.partitions
    for column in range(plan.inputs):
        for piece in range(2 * width):
            first = (stop - (2 - piece // width) * block) * gap + column * width + piece % width
            copy_numbers(ahead(pointer(plan.frames, real), first), gap, ahead(blocks, piece * block), 1, block)
        forward(plan, blocks, ahead(blocks, bins), input_spectrum(plan, real, column * plan.partitions))
        if plan.emphasis:
            older, newer = pointer(plan.sum, real), ahead(pointer(plan.sum, real), bins)
            emphasise(plan, real, blocks, older)
            emphasise(plan, real, ahead(blocks, bins), newer)
            for n in range(0, bins, block):
                newer[n] = blocks[bins + n] - plan.emphasis * blocks[n + block - 1]
            forward(plan, older, newer, emphasised_spectrum(plan, real, column * plan.partitions))


def _trailing_zeros(plan: Plan, real: np.dtype, stop: int) -> int:
    """For how many samples before this index of the buffer x was zero, as far back as the block's output reaches."""
    width, frames, count = plan.inputs * plan.bins // plan.block, pointer(plan.frames, real), 0
    while count < (plan.taps + plan.block) * width and frames[stop * width - 1 - count] == 0:
        count += 1
    return count // width


def _exchange(plan: Plan, real: np.dtype, start: int, fill: int, count: int) -> None:
    """Take samples of d from the buffer, and give it those of y and e from one block earlier."""
    width = plan.bins // plan.block
    for half in range(width):
        at, own = start * width + half, half * plan.block + fill
        d, y = ahead(pointer(plan.d, real), own), ahead(pointer(plan.y, real), own)
        buffer_d, buffer_y = ahead(pointer(plan.buffer_d, real), at), ahead(pointer(plan.buffer_y, real), at)
        buffer_e = ahead(pointer(plan.buffer_e, real), at)
        for n in range(count):
            buffer_y[n * width], buffer_e[n * width] = y[n], d[n] - y[n]
        copy_numbers(buffer_d, width, d, 1, count)
    steps, step = pointer(plan.buffer_step, _DOUBLE), pointer(plan.step, _DOUBLE)[0]
    for n in range(start, start + count):
        steps[n] = step


def _snapshot_weights(plan: Plan, real: np.dtype, row: int) -> None:
    block, width, snapshots = plan.block, plan.bins // plan.block, pointer(plan.weight_snapshots, real)
    for part in range(plan.parts):
        first = part % plan.partitions * block
        at = ((row * plan.inputs + part // plan.partitions) * plan.taps + first) * width
        for half in range(width):
            w = ahead(pointer(plan.w, real), part * plan.bins + half * block)
            copy_numbers(w, 1, ahead(snapshots, at + half), width, min(block, plan.taps - first))


@cache
def _driver(real: np.dtype) -> Any:
    limit = float(np.finfo(real).max) ** 0.45  # of y, so that its square is finite

    def drive_blocks(address: int, start: int, stop: int, job: int) -> int:
        plan, mode, faults = pointer(address, Plan), swap_float_mode(NO_DENORMALS), 0
        block, held = plan.block, pointer(plan.held, _INDEX)
        d, y, e = pointer(plan.d, real), pointer(plan.y, real), pointer(plan.e, real)
        fill = (pointer(plan.origin, _INDEX)[0] + start - plan.history) % block
        if job == _REBUILD:
            # Sums over the ring round alike only if it has turned as in an unbroken run.
            plan.newest = -((pointer(plan.origin, _INDEX)[0] + start - plan.history) // block) % plan.partitions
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
                exact = block + plan.taps - 1 - _trailing_zeros(plan, real, start)
                for n in range(plan.bins):
                    y[n] = y[n] if n & block - 1 < exact else 0  # Silence in gives silence out, not rounding noise.
                    e[n] = d[n] - y[n]
                pointer(plan.step, _DOUBLE)[0] = 0
                faults = call(plan.update, address, plan.workspace, held[0], 0)
                for n in range(0 if held[0] else plan.bins):
                    faults |= not abs(y[n]) < limit
                held[0] = 0
            if plan.monitored and (start - plan.history) % plan.stride == 0:
                _snapshot_weights(plan, real, (start - plan.history) // plan.stride - 1)
        swap_float_mode(mode)
        return faults

    return routine(drive_blocks)
