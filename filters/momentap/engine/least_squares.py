"""The engine of recursive least squares.

P is kept in double precision, a column to a row of memory. Twice in each memory it is tidied: made
Hermitian again, since any asymmetry grows by 1/λ a sample until it ruins the weights, and brought under a ceiling,
since it grows as fast in every direction that x does not excite.

A guarded filter is a Kalman filter for constant weights: P is their covariance, and a sample counts by the
inverse of the recent power of e. Its start, and its ceiling, follow from the power of d over that of each input.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.engine.sample import Shapes
from momentap.engine.stepwise import LANES, REAL, Learner, StepwiseEngine
from momentap.jit.vectors import ahead, fma, load, pointer, store
from momentap.rules.scalars import squared

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.buffer import SampleBuffer

_SUMS = np.dtype(
    [
        ("age", np.float64),  # samples since the start; 0 makes the next one start over
        ("growth", np.float64),  # memories that have passed since P was last tidied
        ("noise", np.float64),  # recent power of e
        ("desired", np.float64),  # Σ|d|² and Σ1, weighted like each input's Σ|x|²
        ("count", np.float64),
    ]
)
#: For each input: Σ|x|², the variance that its weights were given to start with, and the most that they may have.
_POWER, _GRANTED, _CEILING, _PER_INPUT = range(4)
#: A guarded filter starts from this many times the variance of weights that would give y the power of d.
_DOUBT = 16.0


class LeastSquaresEngine(StepwiseEngine):
    def __init__(self, buffer: "SampleBuffer", config: "Config") -> None:
        size, wide = config.size, np.promote_types(buffer.dtype, np.float64)
        width = -(-size // LANES) * LANES
        own: Shapes = {
            "sums": (_SUMS.itemsize // 8, np.float64),
            "p": ((size + 1, width), wide),  # The last row is working memory.
            "inputs": ((config.inputs, _PER_INPUT), np.float64),
        }
        super().__init__(buffer, config, own)
        self.state["p"] = self.arrays["p"][:size, :size]

    def retune(self, config: "Config") -> None:
        if config.rule.automatic != self.rule.automatic:  # P has other units.
            self.state["sums"][:] = 0
        super().retune(config)

    @staticmethod
    def learner(update: Callable[..., Any], dtype: np.dtype) -> Learner:
        wide = np.promote_types(dtype, np.float64)
        itemsize = wide.itemsize

        def learn(plan: Any, p: Any, guard: Any, w: Any, u: Any, d: Any, e: Any, energy: float, adapt: int) -> Any:
            if not adapt or (guard.on and energy <= guard.tiny):
                return 0.0
            size, sums, matrix = plan.taps * plan.inputs, pointer(plan.own, _SUMS), pointer(plan.own + 64, wide)
            width = (size + LANES - 1) & -LANES
            g, inputs = ahead(matrix, size * width), pointer(plan.own + 64 + (size + 1) * width * itemsize, REAL)
            # The guard winds its clock back when the system has moved.
            if sums.age == 0 or guard.clock < p.clock:
                _start(plan, 0.0 if guard.on else p.delta, sums, matrix, inputs, width)
            p.clock = guard.clock
            sums.age += 1
            if guard.on:
                forgetting, noise = _choose(plan, p, guard, sums, matrix, inputs, width, u, d, e, energy)
            else:
                forgetting, noise = p.forgetting, 1.0
                sums.growth += max(1 - forgetting, 1e-4)
                _follow_powers(plan, p, inputs, u)

            if sums.growth > 0.5:
                sums.growth = 0
                if guard.on:
                    _lower_ceilings(plan, sums, w, inputs)
                _mirror(matrix, size, width)
                _bound(plan, w, guard.on, matrix, g, inputs, width)

            _multiply(matrix, u, g, size, width)
            spread = 0.0
            for i in range(size):
                spread += (u[i] * g[i]).real
            # Past this ratio the update of P would leave only rounding errors, so P is scaled down instead.
            forgetting = max(forgetting, 1e-12 * spread / noise)
            total = forgetting * noise + spread
            gain = e * (1 / total)
            sums.noise += (squared(e) * noise / total - sums.noise) / min(sums.age, 32 + sums.age / 16, 128)
            for i in range(size):
                w[i] += gain * g[i]
            _downdate(matrix, g, total, 1 / forgetting, size, width)
            # The step with which LMS would take as much off this sample's error.
            return abs(spread / total) / energy if energy > 0 else 0.0

        return learn


def _start(plan: Any, delta: float, sums: Any, matrix: Any, inputs: Any, width: int) -> None:
    """P = I/δ, or 0 for a δ of 0."""
    sums.age = sums.growth = sums.noise = sums.desired = sums.count = 0
    for i in range(plan.taps * plan.inputs * width):
        matrix[i] = 0
    for column in range(plan.inputs):
        own = ahead(inputs, _PER_INPUT * column)
        own[_POWER], own[_GRANTED], own[_CEILING] = delta, 0, 0
        _widen(plan, matrix, width, column, 1 / delta if delta else 0.0)


def _widen(plan: Any, matrix: Any, width: int, column: int, variance: float) -> None:
    """Add to the diagonal of P for one input's taps."""
    for tap in range(plan.taps):
        matrix[(tap * plan.inputs + column) * (width + 1)] += variance


def _follow_powers(plan: Any, p: Any, inputs: Any, u: Any) -> None:
    """Put the textbook rule's ceiling where P, scaled by its inputs, is about to be singular in double precision."""
    newest = ahead(u, (plan.taps - 1) * plan.inputs)
    for column in range(plan.inputs):
        own, sample = ahead(inputs, _PER_INPUT * column), squared(newest[column])
        if sample > 1e-120:
            own[_POWER] = p.forgetting * own[_POWER] + sample
        own[_CEILING] = 1e10 / max(own[_POWER], 1e-120)


def _choose(
    plan: Any,
    p: Any,
    guard: Any,
    sums: Any,
    matrix: Any,
    inputs: Any,
    width: int,
    u: Any,
    d: Any,
    e: Any,
    energy: float,
) -> tuple[float, float]:
    """Return the forgetting factor and the power of the noise for a guarded filter, and keep P in scale."""
    loud = max(guard.loud, energy)
    activity = min(4 * max(energy, guard.level) / loud, 1.0)
    usual = 1 / max(64 * guard.size, 2048)
    forgetting = 1 - activity * (1 - p.forgetting if p.forgetting else usual)
    sums.growth += max(1 - forgetting, activity * usual)
    weight, newest = activity / loud, ahead(u, (plan.taps - 1) * plan.inputs)
    sums.desired, sums.count = forgetting * sums.desired + weight * squared(d), forgetting * sums.count + weight
    unsure = sums.age < guard.size + 64 or not guard.proven
    for column in range(plan.inputs):
        own = ahead(inputs, _PER_INPUT * column)
        own[_POWER] = forgetting * own[_POWER] + weight * squared(newest[column])
        if sums.age >= 8 and own[_POWER] > 1e-60:
            variance = sums.desired / (p.delta * sums.count) if p.delta else _DOUBT * _likely(plan, sums, own)
            if variance > 4 * own[_GRANTED] and (unsure or not own[_GRANTED]):
                _widen(plan, matrix, width, column, variance - own[_GRANTED])
                own[_GRANTED], own[_CEILING] = variance, 4 * variance
            elif 16 * variance < own[_GRANTED]:
                own[_GRANTED], own[_CEILING], sums.growth = variance, min(4 * variance, 4 * own[_CEILING]), 1.0
    # A click counts for little, and samples with next to no noise do not outweigh all later ones.
    return forgetting, sums.noise + squared(e) / 4 + 0.03 * guard.yy + guard.tiny


def _likely(plan: Any, sums: Any, own: Any) -> Any:
    """The variance of an input's weights if they gave y their share of the power of d."""
    return sums.desired / (plan.taps * plan.inputs * own[_POWER] + 1e-200)


def _lower_ceilings(plan: Any, sums: Any, w: Any, inputs: Any) -> None:
    """Bring each ceiling down towards a tenth of the weights' own size, so that noise cannot fill empty bands."""
    for column in range(plan.inputs):
        own, square = ahead(inputs, _PER_INPUT * column), 0.0
        for tap in range(plan.taps):
            square += squared(w[tap * plan.inputs + column]) / plan.taps
        own[_CEILING] = max(own[_CEILING] / 4, min(0.1 * max(_likely(plan, sums, own), square), 100 * own[_GRANTED]))


def _mirror(matrix: Any, size: int, width: int) -> None:
    for i in range(size):
        for j in range(i + 1):
            mean = (matrix[i * width + j] + matrix[j * width + i].conjugate()) * 0.5
            matrix[i * width + j], matrix[j * width + i] = mean, mean.conjugate()


def _bound(plan: Any, w: Any, shrink: bool, matrix: Any, g: Any, inputs: Any, width: int) -> None:
    """Bring P under its ceiling, as if each weight above it had been measured: as it is, or to `shrink` it, as 0."""
    size = plan.taps * plan.inputs
    for i in range(size):
        variance, ceiling = matrix[i * (width + 1)].real, inputs[_PER_INPUT * (i % plan.inputs) + _CEILING]
        if variance > ceiling:
            for j in range(0, width, LANES):
                store(g, j, load(matrix, i * width + j, LANES))
            total = variance + max(ceiling, 1e-9 * variance)
            gain = w[i] * (shrink / total)
            for j in range(size):
                w[j] -= gain * g[j]
            _downdate(matrix, g, total, 1.0, size, width)


def _multiply(matrix: Any, u: Any, g: Any, size: int, width: int) -> None:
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


def _downdate(matrix: Any, g: Any, total: float, scale: float, size: int, width: int) -> None:
    """P ← scale·(P - g gᴴ/total)."""
    share = -scale / total
    for j in range(size):
        column, factor = ahead(matrix, j * width), share * g[j].conjugate()
        for i in range(0, width, LANES):
            store(column, i, fma(factor, load(g, i, LANES), load(column, i, LANES) * scale))
