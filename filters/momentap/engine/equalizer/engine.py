"""The engine of an equaliser: a rule of the common recursion, learning from decisions.

A decision takes as long as a sweep over a few dozen complex taps, and each needs the other's result. Here the sweep
runs one update behind, and u·conj(previous u) corrects its output exactly, so the processor works on both at once.
It holds real and imaginary parts in separate rows, which needs no shuffles. On so few complex taps that is quicker than
the loops of `engine/time/`, whose blocks and decisions would take turns.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from momentap.constellations import Constellation
from momentap.engine.base import Engine
from momentap.engine.buffer import SampleBuffer
from momentap.engine.control import new_control
from momentap.engine.equalizer.decisions import (
    PERIOD,
    Carrier,
    Decider,
    decide,
    end_period,
    keep,
    new_decider,
    phase_of,
)
from momentap.engine.memory import Directory, in_tap_order
from momentap.engine.time.driver import FALL, runaway_power
from momentap.jit.compile import routine
from momentap.jit.pairs import joined, pair, swapped, totals
from momentap.jit.vectors import (
    NO_DENORMALS,
    WIDTH,
    Pointer,
    ahead,
    align_stack,
    aligned,
    call,
    copy_record,
    fill,
    fma,
    lane,
    load,
    pointer,
    private,
    store,
    swap_float_mode,
    total,
)
from momentap.rules.base import Rule, Sample, SampleRule, Update
from momentap.rules.control import StepControl
from momentap.sizes import Sizes
from momentap.state import Record, State, copy_into, require_finite

#: The job that applies the pending updates, at the index given as `start`.
_SETTLE = 2
#: Symbols in a run, whose x fits the first-level cache. The sliding sums are summed afresh at the start of each.
_RUN = 256
_BYTE, _REAL = np.dtype(np.uint8), np.dtype(np.float64)


class _Pending(NamedTuple):
    """An `Update` that has yet to reach the weights. `moving` is 1, or 0 to hold them."""

    real: float
    imag: float
    momentum: float
    decay: float
    moving: float


_HELD = _Pending(0.0, 0.0, 1.0, 1.0, 0.0)
_FIELDS = len(_HELD)


class _Variant(NamedTuple):
    """What a loop is compiled for."""

    inputs: int
    #: Whether the rows have padding, and whether there are m and the decay.
    masked: bool
    general: bool
    on_grid: bool


class _Plan(Record):
    taps: int
    inputs: int
    history: int
    #: The numbers in a row of `vectors`, whose rows are the parts of w and then those of m. See `TimeEngine`.
    padded: int
    vectors: int
    #: A row of ones, with zeros for the padding.
    mask: int
    #: The arrays of the sample buffer, and a byte for each symbol's job.
    frames: int
    d: int
    y: int
    e: int
    jobs: int
    #: Working memory for the parts of one run's x, and for what each sample adds to the sums.
    x_real: int
    x_imag: int
    overlaps: int
    energies: int
    #: u·conj(previous u), ‖u‖² and its peak; and the last two updates, the older first.
    sums: int
    pending: int
    #: The rule's routine, its numbers, its `StepControl`, and the `Decider`.
    loop: int
    numbers: int
    control: int
    decider: int


class EqualizerEngine(Engine):
    """The buffer's d holds the known symbols. Its y is off the carrier, and its e is the symbol less y."""

    rule: SampleRule

    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes, symbols: Constellation) -> None:
        super().__init__(buffer, rule, sizes)
        real, variables, self._symbols = np.finfo(sizes.dtype).dtype, self.rule.variables, symbols
        lanes = WIDTH // real.itemsize
        padded = -(-sizes.size // lanes) * lanes
        vectors, decider = aligned((4, padded), real), new_decider(symbols)
        self._numbers = np.zeros(1, [(name, np.float64) for name in (*variables, *self.rule.constants())])
        self.jobs = aligned(len(buffer.d), _BYTE)
        self.state = {
            "vectors": vectors[:, padded - sizes.size :],
            "pending": np.array([_HELD, _HELD]),
            "sums": np.zeros(4),
            "carrier": np.ndarray(1, Carrier.dtype, decider),
        }
        if variables:
            self.state["variables"] = np.ndarray(1, [(name, np.float64) for name in variables], self._numbers)
        self.carrier = Carrier.view(self.state["carrier"])
        x_real, x_imag = aligned((2, padded + (_RUN + 2) * sizes.inputs), real)
        self.driver = _driver()
        self.plan = Directory(
            _Plan,
            **{name: getattr(buffer, name) for name in ("inputs", "history", "frames", "d", "y", "e")},
            **{name: self.state[name] for name in ("sums", "pending")},
            taps=sizes.taps,
            padded=padded,
            vectors=vectors,
            mask=(np.arange(padded) >= padded - sizes.size).astype(real),
            jobs=self.jobs,
            x_real=x_real,
            x_imag=x_imag,
            overlaps=aligned(len(x_real), np.complex128),
            energies=aligned(len(x_real), _REAL),
            numbers=self._numbers,
            control=new_control(sizes, sizes.size)[0],
            decider=decider,
        )
        self._configure()

    def weights(self) -> np.ndarray:
        vectors, pending = self.state["vectors"], self.state["pending"]
        saved = vectors.copy(), pending.copy()
        try:
            self._settle()
            return in_tap_order(vectors[0] + 1j * vectors[1], self.sizes.inputs).copy()
        finally:
            vectors[:], pending[:] = saved

    def assign(self, weights: np.ndarray) -> None:
        vectors, self.state["pending"][:] = self.state["vectors"], _HELD
        vectors[2:] = 0
        for row, part in zip(vectors, (weights.real, weights.imag), strict=False):
            in_tap_order(row, self.sizes.inputs)[:] = part

    def restore(self, stored: State) -> None:
        """A rule's variables may overflow without harm, as in the other engines."""
        require_finite({name: array for name, array in stored.items() if name != "variables"})
        copy_into(self.state, stored)

    def retune(self, rule: Rule) -> None:
        self._settle()
        super().retune(rule)
        self._configure()

    def _settle(self) -> None:
        self.drive(self.buffer.cursor, self.buffer.cursor, _SETTLE)

    def _configure(self) -> None:
        for name, value in self.rule.constants().items():
            self._numbers[name] = value
        needs, on_grid = self.rule.needs(), self._symbols.grid is not None
        general = needs.momentum or needs.decay or needs.momentum_output
        variant = _Variant(self.sizes.inputs, self.plan.fields.padded > self.sizes.size, general, on_grid)
        self.plan.enter(loop=_loop(type(self.rule).update, self._numbers.dtype, self.sizes.dtype, variant))


@cache
def _driver() -> Any:
    """Retuning may replace the loop, but a driver keeps its address."""

    def drive(address: int, start: int, stop: int, job: int) -> int:
        return call(pointer(address, _Plan).loop, address, start, stop, job)  # type: ignore[no-any-return]

    return routine(drive)


@cache
def _loop(update: Callable[..., Update], record: np.dtype, dtype: np.dtype, variant: _Variant) -> Any:
    """Compile the loop for a rule's `update`."""
    inputs, masked, general, on_grid = variant
    real, runaway = np.finfo(dtype).dtype, runaway_power(dtype)
    lanes, narrow = WIDTH // real.itemsize, real.type

    def sweep(plan: _Plan, place: int, change: _Pending) -> tuple[Any, Any]:
        """Apply the update for the regressor at this place in the run. Return u·w and u·m for two symbols later."""
        rows, padded, later = pointer(plan.vectors, real), plan.padded, 2 * inputs
        x_real, x_imag = ahead(pointer(plan.x_real, real), place), ahead(pointer(plan.x_imag, real), place)
        a, b = narrow(change.real), narrow(change.imag)
        zero = fill(narrow(0), lanes)
        outputs = velocities = zero, zero, zero, zero
        for vector in range(padded // lanes):
            i = vector * lanes
            u_real, u_imag = load(x_real, i, lanes), load(x_imag, i, lanes)
            if masked:
                mask = load(pointer(plan.mask, real), i, lanes)
                u_real, u_imag = u_real * mask, u_imag * mask
            w_real, w_imag = load(rows, i, lanes), load(rows, padded + i, lanes)
            next_real, next_imag = load(x_real, later + i, lanes), load(x_imag, later + i, lanes)
            if general:
                kept, decay, moving = narrow(change.momentum), narrow(change.decay), narrow(change.moving)
                m_real, m_imag = load(rows, 2 * padded + i, lanes) * kept, load(rows, 3 * padded + i, lanes) * kept
                m_real, m_imag = _moved(m_real, m_imag, a, b, u_real, u_imag)
                store(rows, 2 * padded + i, m_real)
                store(rows, 3 * padded + i, m_imag)
                w_real, w_imag = fma(moving, m_real, w_real * decay), fma(moving, m_imag, w_imag * decay)
                velocities = _products(velocities, m_real, m_imag, next_real, next_imag)
            else:
                w_real, w_imag = _moved(w_real, w_imag, a, b, u_real, u_imag)
            store(rows, i, w_real)
            store(rows, padded + i, w_imag)
            outputs = _products(outputs, w_real, w_imag, next_real, next_imag)
        return _sum(outputs), _sum(velocities)

    def equalize(address: int, start: int, stop: int, job: int) -> int:
        align_stack()
        plan = private(pointer(address, _Plan))
        p, decider = private(pointer(plan.numbers, record)), private(pointer(plan.decider, Decider))
        control, size = private(pointer(plan.control, StepControl)), plan.taps * inputs
        control.on = False
        y, e, known = pointer(plan.y, dtype), pointer(plan.e, dtype), ahead(pointer(plan.d, dtype), -decider.delay)
        pending, sums, jobs = pointer(plan.pending, _REAL), pointer(plan.sums, _REAL), pointer(plan.jobs, _BYTE)
        older, newer, phase = _read(pending), _read(ahead(pending, _FIELDS)), phase_of(decider)
        overlap, energy, peak = load(sums, 0, 2), sums[2], sums[3]
        # The terms of those sums, from the first sample of the run's first symbol.
        overlaps = ahead(pointer(plan.overlaps, _REAL), 2 * (plan.padded + inputs))
        energies = ahead(pointer(plan.energies, _REAL), plan.padded + inputs)
        mode, sound = swap_float_mode(NO_DENORMALS), True
        if job == _SETTLE:
            _prepare(plan, start, start + 2, dtype, real)
            for place in range(2):
                sweep(plan, place * inputs, older)
                older, newer = newer, _HELD
        for t in range(start, stop):
            jobs[t] = job
        while start < stop:
            done = (start - plan.history) & (_RUN - 1)
            end, i, peak = min(stop, start - done + _RUN), 0, peak if done else np.inf
            _prepare(plan, start, end, dtype, real)
            for t in range(start, end):
                output, velocity = sweep(plan, i, older)
                for _ in range(inputs):
                    overlap = overlap + (load(overlaps, 2 * i, 2) - load(overlaps, 2 * (i - size), 2))
                    energy, i = energy + (energies[i] - energies[i - size]), i + 1
                if energy < FALL * peak:
                    overlap, energy, peak = fill(0.0, 2), 0.0, 0.0
                    for k in range(i - size, i):
                        overlap, energy = overlap + load(overlaps, 2 * k, 2), energy + energies[k]
                peak = peak if peak > energy else energy
                if general:
                    velocity = _plus(velocity * newer.momentum, newer, overlap)
                    output = fma(newer.moving, velocity, output * newer.decay)
                else:
                    output = _plus(output, newer, overlap)
                equalized, miss, error, phase = decide(decider, phase, output, known[t], on_grid)
                y[t], e[t], older, newer = joined(equalized), joined(miss), newer, _HELD
                if job:
                    chosen = update(p, Sample(joined(error), energy, joined(overlap), joined(velocity)), control)
                    if chosen.step:
                        newer = _Pending(chosen.gain.real, chosen.gain.imag, chosen.momentum, chosen.decay, 1.0)
                if t & (PERIOD - 1) == PERIOD - 1:
                    sound &= total(phase.sums * phase.sums) < runaway
                    phase = end_period(decider, phase)
            start = end
        swap_float_mode(mode)
        for i in range(_FIELDS):
            pending[i], pending[_FIELDS + i] = older[i], newer[i]
        sums[0], sums[1], sums[2], sums[3] = lane(overlap, 0), lane(overlap, 1), energy, peak
        keep(decider, phase)
        copy_record(p, pointer(plan.numbers, record))
        copy_record(decider, pointer(plan.decider, Decider))
        return int(not (sound and total(phase.sums * phase.sums) + abs(newer.real) + abs(newer.imag) < runaway))

    return routine(equalize)


def _read(numbers: Pointer) -> _Pending:
    return _Pending(numbers[0], numbers[1], numbers[2], numbers[3], numbers[4])


def _prepare(plan: _Plan, start: int, stop: int, dtype: np.dtype, real: np.dtype) -> None:
    """Write the parts of x and the terms of the sliding sums, from the regressor two symbols before `start`."""
    inputs = plan.inputs
    x, count = ahead(pointer(plan.frames, dtype), (start - 1) * inputs - plan.padded), (stop - start + 1) * inputs
    x_real, x_imag = pointer(plan.x_real, real), pointer(plan.x_imag, real)
    overlaps, energies = pointer(plan.overlaps, _REAL), pointer(plan.energies, _REAL)
    for i in range(count + plan.padded):
        x_real[i], x_imag[i] = x[i].real, x[i].imag
    for i in range(inputs, count + plan.padded):
        a, b = np.float64(x_real[i]), np.float64(x_imag[i])
        c, d = np.float64(x_real[i - inputs]), np.float64(x_imag[i - inputs])
        overlaps[2 * i], overlaps[2 * i + 1], energies[i] = a * c + b * d, b * c - a * d, a * a + b * b


def _moved(real: Any, imag: Any, a: Any, b: Any, u_real: Any, u_imag: Any) -> tuple[Any, Any]:
    """The parts of a vector plus (a + jb)·conj(u)."""
    return fma(a, u_real, fma(b, u_imag, real)), fma(b, u_real, fma(-a, u_imag, imag))


def _products(sums: Any, real: Any, imag: Any, u_real: Any, u_imag: Any) -> tuple[Any, Any, Any, Any]:
    return (
        fma(real, u_real, sums[0]),
        fma(imag, u_imag, sums[1]),
        fma(real, u_imag, sums[2]),
        fma(imag, u_real, sums[3]),
    )


def _sum(products: Any) -> Any:
    return totals(products[0] - products[1], products[2] + products[3])


def _plus(value: Any, change: _Pending, overlap: Any) -> Any:
    """value + gain·overlap, in pairs."""
    return fma(change.real, overlap, fma(change.imag, swapped(overlap) * pair(-1.0, 1.0), value))
