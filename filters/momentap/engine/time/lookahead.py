"""The loop that runs a rule of the common recursion inside each block. `blocks.py` has the method."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from momentap.engine.control import clipped
from momentap.engine.time.blocks import COLUMN, DECAY, GAIN, MOMENTUM, MOVING, block_length, blocks_of
from momentap.engine.time.driver import runaway_power
from momentap.engine.time.near import CLOSE, OPEN
from momentap.engine.time.plan import Plan, Sums
from momentap.jit.compile import routine
from momentap.jit.vectors import (
    ahead,
    align_stack,
    call,
    copy_record,
    drop,
    fields,
    fma,
    lane,
    load,
    multiply_add,
    narrowed,
    pointer,
    private,
)
from momentap.rules.base import Needs, Sample, Update
from momentap.rules.control import StepControl

_REAL = np.dtype(np.float64)
#: The outputs of this many samples are corrected as single numbers, so that each waits for one multiply-add only.
_NEXT = 4


class Variant(NamedTuple):
    """What a loop is compiled for, so that it leaves out work that the filter does not need."""

    needs: Needs
    automatic: bool
    #: The places in the rule's record of the constants that are False.
    switched_off: tuple[int, ...]
    #: Whether the buffer's d is the error itself.
    given: bool


@cache
def lookahead_loop(update: Callable[..., Update], record: np.dtype, dtype: np.dtype, variant: Variant) -> Any:
    """Compile the loop for a rule's `update`, whose parameters are in a `record`."""
    length, runaway, real = block_length(dtype), runaway_power(dtype), np.finfo(dtype).dtype.type
    needs, automatic, given = variant.needs, variant.automatic, variant.given
    switched_off = sum(1 << place for place in variant.switched_off)
    numbers = len(record.names or ())
    has_momentum, has_decay, general = needs.momentum, needs.decay, needs.momentum or needs.decay

    def lookahead(address: int, start: int, stop: int, adapt: int) -> int:
        align_stack()
        plan = pointer(address, Plan)
        blocks, p, control = (
            blocks_of(plan),
            private(pointer(plan.numbers, record)),
            private(pointer(plan.control, StepControl)),
        )
        control.on = automatic
        for place in range(numbers):
            if switched_off >> place & 1:
                fields(p)[place] = 0.0
        d, raw_y, steps = pointer(plan.d, dtype), pointer(plan.raw_y, dtype), pointer(plan.step, _REAL)
        outputs, lags = pointer(blocks.outputs, dtype), ahead(pointer(blocks.lags, dtype), length)
        gain, first = dtype.type(0), start - ((start - plan.history) & (length - 1))
        call(blocks.near_routine, address, first, OPEN, 0)

        while first < stop:
            noted, end = (
                ahead(pointer(blocks.updates, dtype), (first - plan.history) & COLUMN),
                min(stop - first, length),
            )
            ys, vs = load(outputs, 0, length), load(outputs, length, length)  # u·w and u·m, from the next group on
            for group in range(0, end, _NEXT):
                y0, y1, y2, y3, ys = lane(ys, 0), lane(ys, 1), lane(ys, 2), lane(ys, 3), drop(ys, _NEXT)
                v0, v1, v2, v3, vs = lane(vs, 0), lane(vs, 1), lane(vs, 2), lane(vs, 3), drop(vs, _NEXT)
                error = d[first + group] - y0
                for k in range(group, group + _NEXT):
                    t, row = first + k, ahead(lags, k * length)
                    if k >= end:
                        break
                    if t < start:  # An earlier call chose this update.
                        gain, moving = noted[GAIN + k], noted[(MOVING if general else GAIN) + k] != 0
                        momentum, decay = noted[MOMENTUM + k].real, noted[DECAY + k].real
                    else:
                        chosen = Update(0.0, 0.0)
                        if adapt:
                            learnt = clipped(error, control) if automatic else d[t] if given else error
                            energy, seen = np.float64(row[0].real), y0 - y0 if given else y0
                            chosen = update(p, Sample(learnt, energy, row[1 - length], v0, seen), control)
                        moving, momentum, decay = (
                            chosen.step != 0,
                            real(chosen.momentum if has_momentum else 0.0),
                            real(chosen.decay if has_decay else 1.0),
                        )
                        gain = narrowed(chosen.gain, dtype)
                        raw_y[t], steps[t], noted[GAIN + k] = y0, chosen.step, gain if moving else 0
                        if general:
                            noted[MOMENTUM + k], noted[DECAY + k], noted[MOVING + k] = momentum, decay, moving

                    later = load(row, group + _NEXT - k, length)
                    if not moving:
                        error = d[t + 1] - y1
                    else:
                        if has_decay:
                            y1, y2, y3, ys = decay * y1, decay * y2, decay * y3, ys * decay
                        if has_momentum:
                            error = multiply_add(gain, -row[1], multiply_add(-momentum, v1, d[t + 1] - y1))
                            v1, v2 = (
                                multiply_add(gain, row[1], momentum * v1),
                                multiply_add(gain, row[2], momentum * v2),
                            )
                            v3, vs = multiply_add(gain, row[3], momentum * v3), fma(gain, later, vs * momentum)
                            y1, y2, y3, ys = y1 + v1, y2 + v2, y3 + v3, ys + vs
                        else:
                            error = multiply_add(gain, -row[1], d[t + 1] - y1)
                            y1, y2, y3 = (
                                multiply_add(gain, row[1], y1),
                                multiply_add(gain, row[2], y2),
                                multiply_add(gain, row[3], y3),
                            )
                            ys = fma(gain, later, ys)
                    y0, y1, y2, v0, v1, v2 = y1, y2, y3, v1, v2, v3

            first += length
            if first >= stop:
                pointer(plan.sums, Sums).energy = lags[(end - 1) * length].real
            if first <= stop:
                call(blocks.near_routine, address, first, CLOSE | OPEN if first < stop else CLOSE, 0)
        copy_record(p, pointer(plan.numbers, record))
        return int(not abs(gain) < runaway)

    return routine(lookahead)
