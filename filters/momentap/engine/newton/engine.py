"""The memory of the Newton engine, and its loop.

The weights rest within a block, so its outputs are a convolution and its gradient a correlation. Both run near the
processor's peak, and y has no latency. Blocks are tied to the absolute sample count.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.memory import Directory, Layout, in_tap_order
from momentap.engine.newton import colour, trend
from momentap.engine.newton.colour import REAL
from momentap.engine.newton.layout import Newton, Progress
from momentap.engine.newton.step import update_routine
from momentap.engine.newton.sums import SPAN, clear, lanes_for, mix, slide, slide_one, spaced
from momentap.engine.time.base import TimeEngine
from momentap.engine.time.plan import Plan
from momentap.jit.compile import routine
from momentap.jit.vectors import Pointer, ahead, align_stack, aligned, call, fma, load, pointer, total
from momentap.rules.base import Rule
from momentap.scalars import squared
from momentap.sizes import Sizes

#: Bounds on the samples in a block. Between them it grows with the root of the weights, so that the work on the
#: model stays below that of the filtering.
_SHORTEST_BLOCK, _LONGEST_BLOCK = 32, 512
#: A new filter updates this often, until it has learnt from the second number of samples.
_FIRST_BLOCK, _FIRST_SAMPLES = 8, 64
_MOST_ORDER, _SHORTEST_WINDOW = 32, 64
#: An epoch has a sample for each weight, and at least the first number. That outlasts the coherence of speech.
#: The shortest filters follow faster movement: their epochs have the second for each weight, and at least the third.
_EPOCH, _SHORT_EPOCH_A_WEIGHT, _SHORTEST_EPOCH = 256, 16, 64
#: Fewer outputs than this are summed one by one.
_FEW = 6


def _dimensions(sizes: Sizes) -> dict[str, int]:
    size = sizes.size
    block = min(max(1 << math.ceil(math.log2(8 * size) / 2), _SHORTEST_BLOCK), _LONGEST_BLOCK)
    return {
        "size": size,
        "room": _spans(size),
        "block": block,
        "window": max(_spans(sizes.taps + block - 1), _SHORTEST_WINDOW),
        "order": min(block // 2, _MOST_ORDER, sizes.taps - 1),
        "epoch": max(size, min(max(_SHORT_EPOCH_A_WEIGHT * size, _SHORTEST_EPOCH), _EPOCH)),
    }


def _spans(count: int) -> int:
    return -(-count // SPAN) * SPAN


class NewtonEngine(TimeEngine):
    """`own` is the plan's record, of the class `own_record`."""

    own_record = Newton

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        self._dimensions = dimensions = _dimensions(sizes)
        super().__init__(buffer, rule, sizes)
        dtype, inputs, room, order = sizes.dtype, sizes.inputs, dimensions["room"], dimensions["order"]
        self._learnt = learnt = {name: self.arrays[name] for name in NewtonEngine.learnt(self)}
        # Filters run off both ends of these vectors, and find zeros there.
        margin, taper = _spans(order * inputs + 1), aligned(dimensions["window"], dtype)
        taper[:] = colour.taper(len(taper))
        self.own = Directory(
            self.own_record,
            **dimensions,
            **learnt,
            weights=self.arrays["w"],
            update=update_routine(dtype),
            taper=taper,
            tapered=aligned(len(taper) * inputs + margin, dtype),
            power=aligned(inputs, REAL),
            scale=aligned(inputs, REAL),
            predictor=np.zeros_like(learnt["colour"]),
            factors=aligned(2 * order + 2, dtype),
            scaled=aligned(margin + room, dtype)[margin:],
            whitened=aligned(room + margin, dtype),
            edge=aligned(2 * margin, dtype),
            step=aligned(room, dtype),
        )
        self.plan.enter(own=self.own, measuring=True)
        self.kept |= learnt | {name: self._in_tap_order(learnt[name]) for name in ("gradient", "velocity")}
        self.kept["trend_vectors"] = np.moveaxis(
            learnt["trend_vectors"][..., : sizes.size].reshape(2, -1, sizes.taps, inputs)[:, :, ::-1], 2, 3
        )

    @staticmethod
    def history(rule: Rule, sizes: Sizes) -> int:
        return _dimensions(sizes)["window"] + SPAN

    def sweep(self) -> tuple[int, int]:
        return self.sizes.taps, lanes_for(self.sizes.dtype) if self.sizes.inputs == 1 else SPAN

    def learnt(self) -> dict[str, Layout]:
        dtype, inputs, room = self.sizes.dtype, self.sizes.inputs, self._dimensions["room"]
        return {
            "progress": Layout(1, Progress.dtype),
            "errors": Layout(self._dimensions["block"], dtype),
            "gradient": Layout(room, dtype),
            "velocity": Layout(room, dtype),
            "information": Layout(inputs, REAL),
            "level": Layout(inputs, REAL),
            "colour": Layout(self._dimensions["order"] + 1, np.promote_types(dtype, REAL)),
            "trends": Layout(2, trend.Trend.dtype),
            "trend_vectors": Layout((2, trend.VECTORS, room), dtype),
        }

    def loop(self) -> Any:
        return newton_loop(self.sizes.dtype)

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        for array in self._learnt.values():
            array[...] = 0

    def shift(self, samples: int) -> None:
        # What is known of the response moves with it.
        known = {name: self._learnt[name].copy() for name in ("progress", "information", "level", "colour")}
        super().shift(samples)
        for name, array in known.items() if self.control.proven else ():
            self._learnt[name][...] = array

    def _in_tap_order(self, vector: np.ndarray) -> np.ndarray:
        return in_tap_order(vector[: self.sizes.size], self.sizes.inputs)


def convolve(plan: Plan, w: Pointer, start: int, stop: int, dtype: np.dtype, lanes: int) -> None:
    """Write `raw_y` from weights that are laid out like `Plan.w`. It is overwritten for a span past `stop`."""
    inputs, padded, y = plan.inputs, plan.padded, pointer(plan.raw_y, dtype)
    u = ahead(pointer(plan.frames, dtype), inputs - padded)
    while start < stop:
        if inputs > 1:
            sums = load(w, 0, SPAN) * load(u, start * inputs, SPAN)
            for i in range(SPAN, padded, SPAN):
                sums = fma(load(w, i, SPAN), load(u, start * inputs + i, SPAN), sums)
            y[start] = total(sums)
        elif stop - start < _FEW:
            slide_one(w, padded, ahead(u, start), ahead(y, start), dtype.type, lanes)
        else:
            slide(w, padded, ahead(u, start), ahead(y, start), dtype.type, lanes)
            start += 4 * lanes - 1
        start += 1


@cache
def newton_loop(dtype: np.dtype) -> Any:
    lanes = lanes_for(dtype)

    def newton(address: int, start: int, stop: int, adapt: int) -> int:
        align_stack()
        plan = pointer(address, Plan)
        own = pointer(plan.own, Newton)
        progress, steps = pointer(own.progress, Progress), pointer(plan.step, REAL)
        while start < stop:
            length = own.block if progress.age >= _FIRST_SAMPLES else _FIRST_BLOCK
            done = (start - plan.history) & (own.block - 1)
            end = min(stop, start + length - (done & (length - 1)))
            convolve(plan, pointer(own.weights, dtype), start, end, dtype, lanes)
            step = progress.step if adapt else 0.0
            for t in range(start, end):
                steps[t] = step
            if adapt:
                _note_errors(plan, progress, ahead(pointer(own.errors, dtype), done - start), start, end, dtype)
            done += end - start
            if done & (length - 1) == 0 and progress.count:
                _correlate(plan, own, end - done, done, dtype, lanes)
                if adapt:  # Otherwise the gradient waits for the end of a block that is not held.
                    call(own.update, plan, end, 0, 0)
            start = end
        return 0

    return routine(newton)


def _note_errors(plan: Plan, progress: Progress, errors: Pointer, start: int, stop: int, dtype: np.dtype) -> None:
    d, y, energies = pointer(plan.d, dtype), pointer(plan.raw_y, dtype), pointer(plan.energy, REAL)
    energy, error, desired = progress.energy, progress.error, progress.desired
    for t in range(start, stop):
        errors[t] = e = (d[t] - y[t]).conjugate()
        energy, error, desired = energy + energies[t], error + squared(e), desired + squared(d[t])
    progress.energy, progress.error, progress.desired = energy, error, desired
    progress.count += stop - start


def _correlate(plan: Plan, own: Newton, first: int, count: int, dtype: np.dtype, lanes: int) -> None:
    """Move the errors of `count` samples, from index `first` on, into the gradient."""
    errors, sums = pointer(own.errors, dtype), pointer(own.step, dtype)
    u = ahead(pointer(plan.frames, dtype), (first + 1 - plan.taps) * plan.inputs)
    if plan.inputs > 1:
        spaced(errors, count, plan.inputs, u, sums, own.size)
    else:
        for i in range(0, own.size, 4 * lanes):
            slide(errors, count, ahead(u, i), ahead(sums, i), dtype.type, lanes)
    clear(sums, own.size, own.room)
    mix(pointer(own.gradient, dtype), 1, sums, 1, own.room)
    clear(errors, 0, count)
