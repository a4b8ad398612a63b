"""The engine of recursive least squares.

P is kept in double precision, a column to a row of memory. Twice in each memory it is tidied: made
Hermitian again, since any asymmetry grows by 1/λ a sample until it ruins the weights, and brought under a ceiling,
since it grows as fast in every direction that x does not excite.

An automatic filter is a Kalman filter for constant weights: P is their covariance, and a sample counts by the
inverse of the recent power of e. Its start, and its ceiling, follow from the power of d over that of each input.
"""

from collections.abc import Callable

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.memory import Directory, Layout
from momentap.engine.time.plan import Plan
from momentap.engine.updates.stepwise import LANES, Learner, Now, StepwiseEngine
from momentap.jit.vectors import (
    Pointer,
    ahead,
    fma,
    load,
    pointer,
    store,
)
from momentap.rules.base import Numbers, Rule, Update
from momentap.rules.control import StepControl
from momentap.scalars import squared
from momentap.sizes import Sizes
from momentap.state import Record


class _Running(Record):
    #: Samples since the start. 0 makes the next one start over.
    age: float
    #: Memories that have passed since P was last tidied.
    growth: float
    #: The recent power of e.
    noise: float
    #: Σ|d|² and Σ1, weighted like each input's Σ|x|².
    desired: float
    count: float


class _Input(Record):
    #: Σ|x|².
    power: float
    #: The variance that this input's weights were given to start with, and the most that they may have.
    granted: float
    ceiling: float


class _Own(Record):
    """The numbers in a row of P, and addresses. `gain` is working memory."""

    width: int
    running: int
    inputs: int
    matrix: int
    gain: int


_INPUT_BYTES = _Input.dtype.itemsize
#: P is tidied after this many memories, and for the textbook rule no memory counts as longer than this many samples.
_TIDY, _LONGEST_MEMORY = 0.5, 1e4
#: Past this ratio of uᵀP conj(u) to the noise, an update of P would leave only rounding errors.
_MOST_SPREAD = 1e12
#: The textbook rule's ceiling, over 1/Σ|x|². Beyond it P is about to be singular in double precision.
_MOST_CONDITION = 1e10
#: Powers below these count as silence.
_SILENT, _NO_POWER = 1e-120, 1e-60
#: An automatic filter's memory, in samples for each weight, and its least.
_MEMORY_A_WEIGHT, _LEAST_MEMORY = 64, 2048
#: x counts in full down to this many times below its peak.
_ACTIVE_RANGE = 4
#: An automatic filter starts from this many times the variance of weights that would give y the power of d. It takes
#: this many samples to measure that, and may revise it for this many more than it has weights.
_DOUBT, _FIRST_SAMPLES, _UNSURE_SAMPLES = 16.0, 8, 64
#: The variance is granted anew when it has risen or fallen by these factors. The first is also the ceiling over it.
_RISE, _FALL = 4, 16
#: The ceiling falls towards this share of the weights' mean square, and no higher than this multiple of the grant.
_CEILING_SHARE, _MOST_CEILING = 0.1, 100
#: The noise is averaged over a number of samples that starts at the first, and grows by one in the second to the last.
_NOISE_SAMPLES, _NOISE_GROWTH, _MOST_NOISE_SAMPLES = 32, 16, 128
#: Shares of |e|² and of the power of y that count as noise. So a click counts for little, and samples with next to
#: no noise do not outweigh all later ones.
_CLICK_SHARE, _OUTPUT_SHARE = 0.25, 0.03


class RLSEngine(StepwiseEngine):
    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        super().__init__(buffer, rule, sizes)
        arrays, axes = {name: self.arrays[name] for name in self.learnt()}, (sizes.taps, sizes.inputs)
        self.plan.enter(own=Directory(_Own, width=len(arrays["gain"]), **arrays))
        # The conjugate of P, indexed by (tap, input) twice.
        matrix = arrays["matrix"][:, : sizes.size].reshape(*axes, *axes)[::-1, :, ::-1]
        self.kept |= {"running": arrays["running"], "inputs": arrays["inputs"], "inverse_correlation": matrix}

    def learnt(self) -> dict[str, Layout]:
        size, wide = self.sizes.size, np.promote_types(self.sizes.dtype, np.float64)
        width = -(-size // LANES) * LANES
        return {
            "running": Layout(1, _Running.dtype),
            "inputs": Layout(self.sizes.inputs, _Input.dtype),
            "matrix": Layout((size, width), wide),
            "gain": Layout(width, wide),
        }

    def retune(self, rule: Rule) -> None:
        if rule.automatic != self.rule.automatic:  # P has other units.
            self.kept["running"][:] = 0
        super().retune(rule)

    @staticmethod
    def learner(update: Callable[..., Update], dtype: np.dtype) -> Learner:
        wide = np.promote_types(dtype, np.float64)

        def learn(plan: Plan, p: Numbers, control: StepControl, now: Now) -> float:
            if not now.adapt or (control.on and now.energy <= control.tiny):
                return 0.0
            size, own, w, u = plan.taps * plan.inputs, pointer(plan.own, _Own), now.w, now.u
            running, matrix, g = pointer(own.running, _Running), pointer(own.matrix, wide), pointer(own.gain, wide)
            # Step control winds its clock back when the system has moved.
            if running.age == 0 or control.clock < p.clock:
                _start(plan, 0.0 if control.on else p.delta, matrix)
            p.clock = control.clock
            running.age += 1
            if control.on:
                forgetting, noise = _choose(plan, p, control, now, matrix)
            else:
                forgetting, noise = p.forgetting, 1.0
                running.growth += max(1 - forgetting, 1 / _LONGEST_MEMORY)
                _track_powers(plan, p, u)

            if running.growth > _TIDY:
                running.growth = 0
                if control.on:
                    _lower_ceilings(plan, w)
                _mirror(matrix, size, own.width)
                _bound(plan, w, control.on, matrix, g)

            _multiply(matrix, u, g, size, own.width)
            spread = 0.0
            for i in range(size):
                spread += (u[i] * g[i]).real
            forgetting = max(forgetting, spread / noise * (1 / _MOST_SPREAD))
            total = forgetting * noise + spread
            gain = now.e * (1 / total)
            samples = min(running.age, _NOISE_SAMPLES + running.age / _NOISE_GROWTH, _MOST_NOISE_SAMPLES)
            running.noise += (squared(now.e) * noise / total - running.noise) / samples
            for i in range(size):
                w[i] += gain * g[i]
            _downdate(matrix, g, total, 1 / forgetting, size, own.width)
            # The step with which LMS would take as much off this sample's error.
            return abs(spread / total) / now.energy if now.energy > 0 else 0.0

        return learn


def _running(plan: Plan) -> _Running:
    return pointer(pointer(plan.own, _Own).running, _Running)


def _input(plan: Plan, column: int) -> _Input:
    return pointer(pointer(plan.own, _Own).inputs + column * _INPUT_BYTES, _Input)


def _start(plan: Plan, delta: float, matrix: Pointer) -> None:
    """P = I/δ, or 0 for a δ of 0."""
    running = _running(plan)
    running.age = running.growth = running.noise = running.desired = running.count = 0
    for i in range(plan.taps * plan.inputs * pointer(plan.own, _Own).width):
        matrix[i] = 0
    for column in range(plan.inputs):
        own = _input(plan, column)
        own.power, own.granted, own.ceiling = delta, 0, 0
        _widen(plan, matrix, column, 1 / delta if delta else 0.0)


def _widen(plan: Plan, matrix: Pointer, column: int, variance: float) -> None:
    """Add to the diagonal of P for one input's taps."""
    for tap in range(plan.taps):
        matrix[(tap * plan.inputs + column) * (pointer(plan.own, _Own).width + 1)] += variance


def _track_powers(plan: Plan, p: Numbers, u: Pointer) -> None:
    """Set the textbook rule's ceilings."""
    newest = ahead(u, (plan.taps - 1) * plan.inputs)
    for column in range(plan.inputs):
        own, sample = _input(plan, column), squared(newest[column])
        if sample > _SILENT:
            own.power = p.forgetting * own.power + sample
        own.ceiling = _MOST_CONDITION / max(own.power, _SILENT)


def _choose(plan: Plan, p: Numbers, control: StepControl, now: Now, matrix: Pointer) -> tuple[float, float]:
    """Return the forgetting factor and the power of the noise for an automatic filter, and keep P in scale."""
    running, peak = _running(plan), max(control.input_peak, now.energy)
    activity = min(_ACTIVE_RANGE * max(now.energy, control.input_level) / peak, 1.0)
    usual = 1 / max(_MEMORY_A_WEIGHT * control.size, _LEAST_MEMORY)
    forgetting = 1 - activity * (1 - p.forgetting if p.forgetting else usual)
    running.growth += max(1 - forgetting, activity * usual)
    weight, newest = activity / peak, ahead(now.u, (plan.taps - 1) * plan.inputs)
    running.desired = forgetting * running.desired + weight * squared(now.d)
    running.count = forgetting * running.count + weight
    unsure = running.age < control.size + _UNSURE_SAMPLES or not control.proven
    for column in range(plan.inputs):
        own = _input(plan, column)
        own.power = forgetting * own.power + weight * squared(newest[column])
        if running.age >= _FIRST_SAMPLES and own.power > _NO_POWER:
            variance = running.desired / (p.delta * running.count) if p.delta else _DOUBT * _likely(plan, own)
            if variance > _RISE * own.granted and (unsure or not own.granted):
                _widen(plan, matrix, column, variance - own.granted)
                own.granted, own.ceiling = variance, _RISE * variance
            elif _FALL * variance < own.granted:
                own.granted, own.ceiling, running.growth = variance, _RISE * min(variance, own.ceiling), 1.0
    return forgetting, running.noise + _CLICK_SHARE * squared(now.e) + _OUTPUT_SHARE * control.y_power + control.tiny


def _likely(plan: Plan, own: _Input) -> float:
    """The variance of an input's weights if they gave y their share of the power of d."""
    return _running(plan).desired / (plan.taps * plan.inputs * own.power + 1e-200)


def _lower_ceilings(plan: Plan, w: Pointer) -> None:
    """Bring each ceiling down towards the weights' own size, so that noise cannot fill empty bands."""
    for column in range(plan.inputs):
        own, square = _input(plan, column), 0.0
        for tap in range(plan.taps):
            square += squared(w[tap * plan.inputs + column]) / plan.taps
        wanted = min(_CEILING_SHARE * max(_likely(plan, own), square), _MOST_CEILING * own.granted)
        own.ceiling = max(own.ceiling / _RISE, wanted)


def _mirror(matrix: Pointer, size: int, width: int) -> None:
    for i in range(size):
        for j in range(i + 1):
            mean = (matrix[i * width + j] + matrix[j * width + i].conjugate()) * 0.5
            matrix[i * width + j], matrix[j * width + i] = mean, mean.conjugate()


def _bound(plan: Plan, w: Pointer, shrink: float, matrix: Pointer, g: Pointer) -> None:
    """Bring P under its ceiling, as if each weight above it had been measured: as it is, or to `shrink` it, as 0."""
    size, width = plan.taps * plan.inputs, pointer(plan.own, _Own).width
    for i in range(size):
        variance, ceiling = matrix[i * (width + 1)].real, _input(plan, i % plan.inputs).ceiling
        if variance > ceiling:
            for j in range(0, width, LANES):
                store(g, j, load(matrix, i * width + j, LANES))
            total = variance + max(ceiling, 1e-9 * variance)
            gain = w[i] * (shrink / total)
            for j in range(size):
                w[j] -= gain * g[j]
            _downdate(matrix, g, total, 1.0, size, width)


def _multiply(matrix: Pointer, u: Pointer, g: Pointer, size: int, width: int) -> None:
    """g = P conj(u), from four columns at a time."""
    for i in range(0, width, LANES):
        store(g, i, load(matrix, i, LANES) * 0)
    for first in range(0, size, 4):
        j, k, m = min(first + 1, size - 1), min(first + 2, size - 1), min(first + 3, size - 1)
        a, b = u[first].conjugate(), u[j].conjugate() * (j > first)
        c, d = u[k].conjugate() * (k > j), u[m].conjugate() * (m > k)
        for i in range(0, width, LANES):
            near = fma(a, load(matrix, first * width + i, LANES), load(matrix, j * width + i, LANES) * b)
            far = fma(c, load(matrix, k * width + i, LANES), load(matrix, m * width + i, LANES) * d)
            store(g, i, load(g, i, LANES) + (near + far))


def _downdate(matrix: Pointer, g: Pointer, total: float, scale: float, size: int, width: int) -> None:
    """P ← scale·(P - g gᴴ/total)."""
    share = -scale / total
    for j in range(size):
        column, factor = ahead(matrix, j * width), share * g[j].conjugate()
        for i in range(0, width, LANES):
            store(column, i, fma(factor, load(g, i, LANES), load(column, i, LANES) * scale))
