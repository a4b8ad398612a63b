"""Least squares while the system stands still, and the Newton engine while it moves.

Both learn all the time. After each solve, what the newest samples added to the record's least error is set against
the error that the tracker made on them. For a system that stands still the first is the noise alone, so the tracker
cannot beat it. When it does, the record starts over, and the tracker's weights are used until the new one has lasted.

A tracker also wins by chasing a sweep, with weights that are wrong at all other frequencies. So its lead counts only
as far as it exceeds a share of the error that its weights would make on the record, and only if the record already
held input like the newest. Where it did not, the solution predicts badly, and y is the tracker's for the moment.
"""

from functools import cache
from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.frequency import spectrum
from momentap.engine.least_squares import normal
from momentap.engine.least_squares.normal import REAL, Equations, Status
from momentap.engine.memory import Directory, Layout, carve, in_tap_order
from momentap.engine.newton.engine import NewtonEngine, convolve, newton_loop
from momentap.engine.newton.layout import Newton
from momentap.engine.newton.sums import SPAN, clear, inner, lanes_for, mix
from momentap.engine.time.plan import Plan
from momentap.errors import InputError
from momentap.jit.compile import routine
from momentap.jit.vectors import Pointer, ahead, align_stack, aligned, call, narrowed, pointer
from momentap.rules.base import Rule
from momentap.rules.control import StepControl
from momentap.rules.least_squares import block_for
from momentap.scalars import squared
from momentap.sizes import Sizes
from momentap.state import Record, State

#: The equations are solved when the record has grown by this share, or by this many samples.
_GROWTH, _LONGEST_WAIT = 1 / 8, 1024
#: The record grows by this share of a block, and at least by a span.
_HOPS = 4
#: The tracker's lead is reduced by this share of its error on the record, and by this share of its own error.
_DISTANCE, _MARGIN = 1 / 4, 0.03
#: Input is new if the old solution's error on it is this many times what it adds to the least error.
_NEW = 2.0
#: Samples tell nothing when both x and d have less than this share of their power in the record.
_QUIET = 1e-3
#: y is the tracker's while the solution's error is this many times its own, both averaged over so many samples.
_WORSE, _RECENT = 1.25, 128
#: The lead, in samples' worth of error, at which the system has moved. It counts once the record has the second
#: number of samples for each weight, or the third unless it is this share of the power of d: in a young record, a
#: tracker can chase distortion or a long tail without straying far from the solution.
_MOVED, _LEAST_A_WEIGHT, _MATURE_A_WEIGHT, _GROSS = 200.0, 4, 48, 0.2
#: After a move, a record must last so many samples for each weight, and so many more, before its solution is used.
_PROBATION_A_WEIGHT, _PROBATION = 16, 8192
#: A solution must explain this many times what chance would: the noise, once for each weight and so many times more.
_SIGNIFICANT, _CHANCE = 2.0, 16


class Contest(Record):
    #: Samples in the hop that is coming in.
    fill: int
    #: 1 if the system has been seen to move.
    moved: float
    #: Since the last solve: samples, Σ|x|², Σ|d|², and Σ|e|² for the tracker and for the solution.
    count: float
    energy: float
    desired: float
    error: float
    solved_error: float
    #: The recent |e|² of each.
    recent: float
    solved_recent: float
    #: The CUSUM of the tracker's lead.
    lead: float


class _Own(Newton):
    """More addresses. `solved` is the solution laid out like `Plan.w`, and `record` is what starting over clears."""

    track: int
    equations: int
    contest: int
    solved: int
    record: int
    record_numbers: int


class LeastSquaresEngine(NewtonEngine):
    """`w` is a copy of the solution while step control has it as `verified`, and otherwise of the tracker's weights."""

    own_record = _Own

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        super().__init__(buffer, rule, sizes)
        block, inputs, parts = block_for(sizes), sizes.inputs, 1 + sizes.is_complex
        self._hop = max(block // _HOPS, SPAN)
        one, each = Layout((parts, block), REAL), Layout((inputs, parts, block), REAL)
        self._memory, record = carve(
            {
                "status": Layout(1, Status.dtype),
                "first_d": one,
                "solved": Layout(self.arrays["w"].shape, sizes.dtype),
                "lags": Layout((inputs, inputs, parts, block), REAL),
            }
            | dict.fromkeys(("first_x", "earlier_x", "last_x", "cross", "solution"), each)
        )
        self._contest = Contest.zeros()
        solved = record.pop("solved")
        incoming = {"x": aligned(each.shape, REAL), "d": aligned(one.shape, REAL)}
        blocks = {
            "toeplitz": 2 * inputs**2,
            "ends": 4 * inputs,
            "preconditioner": inputs,
            "spectra": 2 * normal.SPECTRA,
            "input_spectra": 2 * inputs,
            "blocks": normal.BLOCKS,
            "vectors": normal.VECTORS * inputs,
            "silence": 1,
        }
        equations = Directory(
            Equations,
            block=block,
            hop=self._hop,
            bins=parts * block,
            taps=sizes.taps,
            inputs=inputs,
            ridge=aligned(inputs, REAL),
            **spectrum.tables(block, REAL),
            **normal.routines(),
            **record,
            **incoming,
            **{name: aligned((count, parts, block), REAL) for name, count in blocks.items()},
        )
        self.own.enter(
            weights=self.arrays["tracked"],
            track=newton_loop(sizes.dtype),
            equations=equations,
            contest=self._contest,
            solved=solved,
            record=self._memory,
            record_numbers=self._memory.size // REAL.itemsize,
        )
        self.kept |= {f"record.{name}": array for name, array in record.items()}
        self.kept |= {f"hop.{name}": array[..., -self._hop :] for name, array in incoming.items()}
        self.kept |= {f"record.{name}": record[name][..., : sizes.taps] for name in ("lags", "cross", "solution")}
        self.kept |= {
            "contest": self._contest,
            "tracked": self._weights_in(self.arrays["tracked"]),
            "solved": self._weights_in(solved),
        }

    def learnt(self) -> dict[str, Layout]:
        taps, lanes = self.sweep()
        return super().learnt() | {"tracked": Layout(-(-taps * self.sizes.inputs // lanes) * lanes, self.sizes.dtype)}

    def loop(self) -> Any:
        return _loop(self.sizes.dtype)

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self.kept["tracked"][:] = weights
        self._memory[:] = self._contest[:] = 0

    def shift(self, samples: int) -> None:
        super().shift(samples)
        self.control.verified = 0.0

    def restore(self, stored: State) -> None:
        super().restore(stored)
        if not 0 <= self._contest["fill"][0] < self._hop:
            raise InputError("the snapshot's record is invalid")

    def _weights_in(self, padded: np.ndarray) -> np.ndarray:
        return in_tap_order(padded[-self.sizes.size :], self.sizes.inputs)


@cache
def _loop(dtype: np.dtype) -> Any:
    lanes, parts = lanes_for(dtype), 1 + (dtype.kind == "c")

    def least_squares(address: int, start: int, stop: int, adapt: int) -> int:
        align_stack()
        plan = pointer(address, Plan)
        own, control = pointer(plan.own, _Own), pointer(plan.control, StepControl)
        equations, contest = pointer(own.equations, Equations), pointer(own.contest, Contest)
        w, d, y = pointer(plan.w, dtype), pointer(plan.d, dtype), pointer(plan.raw_y, dtype)
        while start < stop:
            end = min(stop, start + equations.hop - contest.fill)
            call(own.track, address, start, end, adapt)
            if adapt or control.verified:
                _choose_outputs(plan, own, start, end, adapt, dtype, lanes)
            _collect(plan, equations, contest, d if adapt else y, start, end, dtype, parts)
            if contest.fill == equations.hop:
                _end_hop(plan, own, adapt, dtype, parts)
            chosen = pointer(own.solved if control.verified else own.weights, dtype)
            for i in range(plan.padded):
                w[i] = chosen[i]
            start = end
        return 0

    return routine(least_squares)


def _choose_outputs(plan: Plan, own: _Own, start: int, stop: int, adapt: int, dtype: np.dtype, lanes: int) -> None:
    """`raw_y` has the tracker's outputs. Score them and the solution's, and leave the ones to use."""
    contest, verified = pointer(own.contest, Contest), pointer(plan.control, StepControl).verified
    d, y, steps = pointer(plan.d, dtype), pointer(plan.raw_y, dtype), pointer(plan.step, REAL)
    tracked, energy = pointer(plan.e, dtype), pointer(pointer(own.equations, Equations).status, Status).energy
    for t in range(start, stop):
        tracked[t] = y[t]
    convolve(plan, pointer(own.solved, dtype), start, stop, dtype, lanes)
    for t in range(start, stop if adapt else start):
        error, solved_error = squared(d[t] - tracked[t]), squared(d[t] - y[t])
        if verified and contest.solved_recent <= _WORSE * contest.recent and error < np.inf:
            steps[t] = plan.inputs / energy
        else:
            y[t] = tracked[t]
        contest.error, contest.solved_error = contest.error + error, contest.solved_error + solved_error
        contest.recent += (error - contest.recent) * (1 / _RECENT)
        contest.solved_recent += (solved_error - contest.solved_recent) * (1 / _RECENT)


def _collect(
    plan: Plan, equations: Equations, contest: Contest, d: Pointer, start: int, stop: int, dtype: np.dtype, parts: int
) -> None:
    """The record can have no gaps, so a sample that is held enters it with y for its d."""
    frames, inputs, block = pointer(plan.frames, dtype), plan.inputs, equations.block
    for column in range(inputs + 1):
        source, gap = (ahead(frames, column), inputs) if column < inputs else (d, 1)
        target = normal.block(equations, equations.x, column) if column < inputs else pointer(equations.d, REAL)
        for t in range(start, stop):
            at = block - equations.hop + contest.fill + t - start
            target[at] = source[t * gap].real
            if parts == 2:
                target[block + at] = source[t * gap].imag
    contest.fill += stop - start


def _end_hop(plan: Plan, own: _Own, adapt: int, dtype: np.dtype, parts: int) -> None:
    equations, contest = pointer(own.equations, Equations), pointer(own.contest, Contest)
    status, control = pointer(equations.status, Status), pointer(plan.control, StepControl)
    energy, desired, residual, dropped = status.energy, status.desired, status.residual, status.dropped
    call(equations.add, equations, 0, 0, 0)
    contest.fill, contest.count = 0, contest.count + equations.hop
    contest.energy += status.energy - energy
    contest.desired += status.desired - desired
    rows = normal.rows(equations)
    if not status.energy > 0:  # The record starts with x.
        _start_over(own)
    if not (
        adapt
        and contest.count >= min(_GROWTH * rows, _LONGEST_WAIT)
        and status.samples >= equations.block
        and rows > own.size
        and status.desired > 0
    ):
        return
    call(equations.solve, equations, 0, 0, 0)

    added = status.residual - residual
    loudness = max(contest.energy / status.energy, contest.desired / status.desired) * rows / contest.count
    telling = loudness > _QUIET and dropped == status.dropped
    if telling and rows >= _LEAST_A_WEIGHT * own.size and contest.solved_error <= _NEW * added:
        lead = added - (1 + _MARGIN) * contest.error
        if rows < _MATURE_A_WEIGHT * own.size:
            lead -= _GROSS * status.desired * contest.energy / status.energy
        if lead > 0:
            lead -= _DISTANCE * _distance(plan, own, dtype, parts) * contest.energy / status.energy
        # Below the second term, the record's error is lost in rounding.
        scale = max(added, contest.error) / contest.count + normal.ROUNDING * status.desired
        contest.lead = max(contest.lead + lead / scale, 0.0)
    contest.count = contest.energy = contest.desired = contest.error = contest.solved_error = 0.0
    if not (contest.lead < _MOVED and status.residual + contest.recent + contest.solved_recent < np.inf):
        _start_over(own)
        contest.moved, control.verified = 1.0, 0.0
        return
    lasted = not contest.moved or rows >= _PROBATION_A_WEIGHT * own.size + _PROBATION
    control.verified = lasted and status.desired - status.residual > _SIGNIFICANT * status.noise * (own.size + _CHANCE)
    w, newest = pointer(own.solved, dtype), plan.padded - plan.inputs
    for column in range(plan.inputs):
        taps = normal.block(equations, equations.solution, column)
        for tap in range(plan.taps):
            weight = complex(taps[tap], taps[equations.block + tap] if parts == 2 else 0.0)
            w[newest + column - tap * plan.inputs] = narrowed(weight, dtype)


def _start_over(own: _Own) -> None:
    contest = pointer(own.contest, Contest)
    clear(pointer(own.record, REAL), 0, own.record_numbers)
    contest.count = contest.energy = contest.desired = contest.error = contest.solved_error = contest.lead = 0.0
    contest.recent = contest.solved_recent = 0.0


def _distance(plan: Plan, own: _Own, dtype: np.dtype, parts: int) -> float:
    """How much more error the tracker's weights would make on the record than the solution."""
    equations, tracked = pointer(own.equations, Equations), pointer(own.weights, dtype)
    size, newest = plan.inputs * equations.bins, plan.padded - plan.inputs
    difference, product = pointer(equations.vectors, REAL), normal.block(equations, equations.vectors, plan.inputs)
    mix(difference, 0.0, pointer(equations.solution, REAL), 1.0, size)
    for column in range(plan.inputs):
        taps = ahead(difference, column * equations.bins)
        for tap in range(plan.taps):
            weight = tracked[newest + column - tap * plan.inputs]
            taps[tap] -= weight.real
            if parts == 2:
                taps[equations.block + tap] -= weight.imag
    call(equations.multiply, equations, difference, product, 0)
    return float(inner(difference, product, size))
