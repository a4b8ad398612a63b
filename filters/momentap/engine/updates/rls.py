"""The engine of recursive least squares.

P is kept in double precision, as `hermitian.py` describes, times a scale that takes up the forgetting. Twice in each
memory it is tidied: brought under a ceiling, since it grows by 1/λ a sample in every direction that x does not excite.

An automatic filter is a Kalman filter for constant weights: P is their covariance, and a sample counts by the
inverse of the recent power of e. Its start, and its ceiling, follow from the power of d over that of each input.
While x is far louder than usual, a large error is what x explains, such as a blink, and not a wanted signal. Those
samples count for more, since they are the ones that need cancelling.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.buffer import SampleBuffer
from momentap.engine.memory import Directory, Layout
from momentap.engine.time.plan import Plan
from momentap.engine.updates import hermitian
from momentap.engine.updates.hermitian import Triangle
from momentap.engine.updates.stepwise import LANES, Learner, Now, StepwiseEngine, dot
from momentap.jit.compile import routine
from momentap.jit.vectors import Pointer, ahead, align_stack, call, pointer
from momentap.rules.base import Numbers, Rule, Update
from momentap.rules.control import StepControl
from momentap.scalars import squared
from momentap.sizes import Sizes
from momentap.state import Record, State, copy_into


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
    #: The usual ‖u‖², blind to rare loud moments, and the usual `noise`, blind to short rises. Both outlast a restart.
    level: float
    usual_noise: float
    #: A sum over the memory of what the weights have gained, as `_WORTHWHILE` counts it.
    benefit: float
    #: The samples in `level`, and the loud ones in a row.
    heard: float
    loud: float
    #: P is `scale` times the triangle, less `pending` times the square of the last product.
    scale: float
    pending: float


class _Input(Record):
    #: Σ|x|².
    power: float
    #: The variance that this input's weights were given to start with, and the most that they may have.
    granted: float
    ceiling: float


class _Own(Triangle):
    """More addresses."""

    running: int
    inputs: int
    multiply: int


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
_DOUBT, _FIRST_SAMPLES, _UNSURE_SAMPLES = 16.0, 4, 64
#: The variance is granted anew when it has risen or fallen by these factors. The first is also the ceiling over it.
_RISE, _FALL = 4, 16
#: The ceiling falls towards this share of the weights' mean square, and no higher than this multiple of the grant.
_CEILING_SHARE, _MOST_CEILING = 0.1, 100
#: The noise is averaged over a number of samples that starts at the first, and grows by one in the second to the last.
_NOISE_SAMPLES, _NOISE_GROWTH, _MOST_NOISE_SAMPLES = 32, 16, 128
#: Shares of |e|² and of the power of y that count as noise. So a click counts for little, and samples with next to
#: no noise do not outweigh all later ones.
_CLICK_SHARE, _OUTPUT_SHARE = 0.25, 0.03
#: x is loud above this many times its usual ‖u‖², to which no sample counts as more than the second.
_LOUD, _MOST_LEVEL = 3.0, 4.0
#: Above this many times the usual ‖u‖², less and less of the error is taken for noise. That waits for so many samples
#: for each weight and so many more, since until then the error is large for another reason.
_ABOVE, _SETTLED_A_WEIGHT, _SETTLED = 1.3, 4, 256
#: Loudness that lasts for more samples is no artefact.
_LONGEST_ARTEFACT = 128
#: P starts over after a move if the noise is this many times its usual power, or y has this share of the power of e.
_LARGE_MOVE, _FAINT = 2.0, 0.01
#: The weights are worth keeping while e has less than this share of the power of d, over the whole memory.
_WORTHWHILE = 0.9
#: The usual noise falls this many times faster than the memory fades, and rises as many times slower.
_NOISE_BIAS = 4.0
#: A loud sample counts at most this many times, and at least this share of its error is still taken for noise.
_MOST_EMPHASIS, _LEAST_NOISE_SHARE = 100.0, 1e-3
#: The scale is folded into the triangle when it has changed by this factor.
_MOST_SCALE = 1e6


class RLSEngine(StepwiseEngine):
    def __init__(self, buffer: SampleBuffer, rule: Rule, sizes: Sizes) -> None:
        super().__init__(buffer, rule, sizes)
        arrays = {name: self.arrays[name] for name in self.learnt()}
        width, wide = len(arrays["product"]), arrays["product"].dtype
        working = hermitian.working_memory(width, wide)
        self.plan.enter(own=Directory(_Own, size=sizes.size, multiply=_multiply(wide), **arrays, **working))
        self.kept |= arrays | {"product": arrays["product"][: sizes.size]}

    def learnt(self) -> dict[str, Layout]:
        wide, width = np.promote_types(self.sizes.dtype, np.float64), -(-self.sizes.size // LANES) * LANES
        return {
            "running": Layout(1, _Running.dtype),
            "inputs": Layout(self.sizes.inputs, _Input.dtype),
            "matrix": Layout(hermitian.numbers(width, hermitian.lanes_for(wide)), wide),
            "product": Layout(width, wide),
        }

    def stored(self) -> State:
        """`triangle` is L, column by column. It and `product` lie like a regressor: oldest sample first."""
        state = dict(self.state)
        state["triangle"] = state.pop("matrix")[self._places()]
        return state

    def restore(self, stored: State) -> None:
        given = {name: np.zeros_like(array) for name, array in self.stored().items()}
        copy_into(given, stored)
        given["matrix"] = np.zeros_like(self.kept["matrix"])
        given["matrix"][self._places()] = given.pop("triangle")
        super().restore(given)

    def _places(self) -> np.ndarray:
        product = self.arrays["product"]
        return hermitian.places(self.sizes.size, len(product), hermitian.lanes_for(product.dtype))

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
            running, matrix, g = pointer(own.running, _Running), pointer(own.matrix, wide), pointer(own.product, wide)
            # Step control winds its clock back when the system has moved. Forgetting follows a small move.
            large = running.noise > _LARGE_MOVE * running.usual_noise or control.y_power < _FAINT * control.e_power
            if running.age == 0 or (control.clock < p.clock and large):
                _start(plan, 0.0 if control.on else p.delta, matrix)
            p.clock = control.clock
            running.age += 1
            if control.on:
                forgetting, noise, heed = _choose(plan, p, control, now, matrix)
            else:
                forgetting, noise, heed = p.forgetting, 1.0, 1.0
                running.growth += max(1 - forgetting, 1 / _LONGEST_MEMORY)
                _track_powers(plan, p, u)

            if running.growth > _TIDY:
                running.growth = 0
                if control.on:
                    _lower_ceilings(plan, w)
                _bound(plan, w, control.on, wide)
            if not 1 / _MOST_SCALE < running.scale < _MOST_SCALE:
                _fold_scale(plan, matrix)

            v = pointer(own.vector, wide)
            for i in range(size):
                v[i] = u[i].conjugate()
            call(own.multiply, own, running, 0, 0)
            spread = running.scale * dot(g, v, own.width, True).real
            forgetting = max(forgetting, spread / noise * (1 / _MOST_SPREAD))
            total = forgetting * noise + spread
            running.pending = running.scale / total
            gain, running.scale = now.e * running.pending, running.scale / forgetting
            samples = min(running.age, _NOISE_SAMPLES + running.age / _NOISE_GROWTH, _MOST_NOISE_SAMPLES)
            running.noise += (squared(now.e) * noise / total - running.noise) * heed / samples
            for i in range(size):
                w[i] += gain * g[i]
            # The step with which LMS would take as much off this sample's error.
            return abs(spread / total) / now.energy if now.energy > 0 else 0.0

        return learn


def _running(plan: Plan) -> _Running:
    return pointer(pointer(plan.own, _Own).running, _Running)


def _input(plan: Plan, column: int) -> _Input:
    return pointer(pointer(plan.own, _Own).inputs + column * _INPUT_BYTES, _Input)


def _start(plan: Plan, delta: float, matrix: Pointer) -> None:
    """P = I/δ, or 0 for a δ of 0."""
    own, running = pointer(plan.own, _Own), _running(plan)
    running.age = running.growth = running.noise = running.desired = running.count = running.pending = (
        running.benefit
    ) = 0
    running.scale = 1.0
    for i in range(hermitian.numbers(own.width, own.lanes)):
        matrix[i] = 0
    for column in range(plan.inputs):
        each = _input(plan, column)
        each.power, each.granted, each.ceiling = delta, 0, 0
        _widen(plan, matrix, column, 1 / delta if delta else 0.0)


def _widen(plan: Plan, matrix: Pointer, column: int, variance: float) -> None:
    """Add to the diagonal of P for one input's taps."""
    own = pointer(plan.own, _Own)
    for i in range(column, plan.taps * plan.inputs, plan.inputs):
        matrix[hermitian.place(i, i, own.width, own.lanes)] += 0.5 * variance / _running(plan).scale


def _track_powers(plan: Plan, p: Numbers, u: Pointer) -> None:
    """Set the textbook rule's ceilings."""
    newest = ahead(u, (plan.taps - 1) * plan.inputs)
    for column in range(plan.inputs):
        own, sample = _input(plan, column), squared(newest[column])
        if sample > _SILENT:
            own.power = p.forgetting * own.power + sample
        own.ceiling = _MOST_CONDITION / max(own.power, _SILENT)


def _choose(plan: Plan, p: Numbers, control: StepControl, now: Now, matrix: Pointer) -> tuple[float, float, float]:
    """Keep an automatic filter's P in scale. Return λ, the power of the noise, and the share of e that is noise."""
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
    # Weights that cancel rare artefacts may add a little between them, and must not be cleared for that.
    running.benefit = forgetting * running.benefit + _WORTHWHILE * squared(now.d) - squared(now.e)
    control.verified = running.benefit > 0 and (control.proven or control.verified)
    emphasis = _emphasis(plan, control, now.energy, activity, usual)
    settled = running.heard > _SETTLED_A_WEIGHT * control.size + _SETTLED
    above = max(now.energy / (_ABOVE * running.level + control.tiny), 1.0) if settled else 1.0
    heed = max(1 / squared(max(above * above, emphasis)), _LEAST_NOISE_SHARE)
    noise = running.noise + heed * _CLICK_SHARE * squared(now.e) + _OUTPUT_SHARE * control.y_power
    return forgetting, noise / emphasis + control.tiny, heed


def _emphasis(plan: Plan, control: StepControl, energy: float, activity: float, usual: float) -> float:
    """How many times a sample counts for its loudness. It keeps the usual level and noise up to date."""
    running = _running(plan)
    # Until x has explained something, it may only now be beginning.
    if control.proven or running.heard >= control.size + _UNSURE_SAMPLES:
        running.heard += activity
    emphasis = min(max(squared(energy / (_LOUD * running.level + control.tiny)), 1.0), _MOST_EMPHASIS)
    running.loud = running.loud + 1 if emphasis > 1 else 0.0
    lasting = running.loud > plan.taps + _LONGEST_ARTEFACT
    if lasting:  # It was a new level, so its samples count as usual after all.
        running.scale, running.growth = running.scale * emphasis, 1.0
    if lasting or running.heard < control.size + _UNSURE_SAMPLES:
        running.level, running.usual_noise, emphasis = max(control.input_level, energy), running.noise, 1.0
    rate, rise = activity * max(usual, 1 / (running.heard + _NOISE_BIAS)), running.noise - running.usual_noise
    running.level += (min(energy, _MOST_LEVEL * running.level) - running.level) * rate
    running.usual_noise += rise * rate * (1 / _NOISE_BIAS if rise > 0 else _NOISE_BIAS)
    return emphasis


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


def _bound(plan: Plan, w: Pointer, shrink: float, wide: np.dtype) -> None:
    """Bring P under its ceiling, as if each weight above it had been measured: as it is, or to `shrink` it, as 0."""
    own, running = pointer(plan.own, _Own), _running(plan)
    matrix, g, v = pointer(own.matrix, wide), pointer(own.product, wide), pointer(own.vector, wide)
    for i in range(own.size):
        diagonal, ceiling = hermitian.place(i, i, own.width, own.lanes), _input(plan, i % plan.inputs).ceiling
        matrix[diagonal] = matrix[diagonal].real  # An imaginary part has no effect, but would grow.
        variance = running.scale * (2 * matrix[diagonal].real - running.pending * squared(g[i]))
        if variance > ceiling:
            for j in range(own.size):
                v[j] = 1.0 if j == i else 0.0
            call(own.multiply, own, running, 0, 0)
            running.pending = running.scale / (variance + max(ceiling, 1e-9 * variance))
            gain = w[i] * (shrink * running.pending)
            for j in range(own.size):
                w[j] -= gain * g[j]


def _fold_scale(plan: Plan, matrix: Pointer) -> None:
    own, running = pointer(plan.own, _Own), _running(plan)
    for i in range(hermitian.numbers(own.width, own.lanes)):
        matrix[i] *= running.scale
    running.pending, running.scale = running.pending * running.scale, 1.0


@cache
def _multiply(wide: np.dtype) -> Any:
    """The routine (triangle, running, 0, 0). It is apart from the loop, so all rules and both precisions share it."""
    lanes = hermitian.lanes_for(wide)

    def multiply(address: int, running: int, _: int, __: int) -> int:
        align_stack()
        hermitian.multiply(pointer(address, Triangle), pointer(running, _Running).pending, wide, lanes)
        return 0

    return routine(multiply)
