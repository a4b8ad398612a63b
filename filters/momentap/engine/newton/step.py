"""The update after each block: recursive least squares in its information form, with a cheap matrix.

    J ← (1 - f) J + Σ conj(u) uᵀ / σ²        w ← w + J⁻¹ Σ e conj(u) / σ²

The gradient is exact, so the weights tend to the Wiener solution whatever stands in for J. `colour.py` has the matrix
that does, and `trend.py` chooses the forgetting f. σ² is the recent power of e. So a block counts for little under a
second talker or a click, and while the error falls the newest blocks outweigh the rest, which keeps the step large.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from momentap.engine.newton import colour, trend
from momentap.engine.newton.colour import REAL
from momentap.engine.newton.layout import Newton, Progress
from momentap.engine.newton.sums import clear, inner, mix
from momentap.engine.time.plan import Plan
from momentap.jit.compile import routine
from momentap.jit.vectors import ahead, align_stack, pointer
from momentap.rules.control import StepControl

#: σ² rises at once, and falls over this many samples.
_NOISE_SAMPLES = 120
#: In the first samples, so many for each weight and so many more, a rise of σ² discounts the earlier ones too.
#: They were quiet only because the response had not yet arrived.
_EARLY_A_WEIGHT, _EARLY = 3, 64
#: Before any data, weights may have this many times the variance that would give y the power of d. The powers for
#: that are summed over so many samples for each weight, and so many more.
_DOUBT, _LEVEL_A_WEIGHT, _LEVEL = 40.0, 16, 2048
#: σ² is at least the error that the weights' uncertainty explains, over this.
_MOST_STEP = 3.0
#: A block forgets at most this many times the information that it brings, so silence and double talk hold the weights.
_MOST_FORGETTING = 3.0
#: The diagonal of J is raised by this share, and by the second times the weights over the memory. The bands that x
#: barely excites matter little to the error, and following them quickly would only let noise in.
_RIDGE, _TRACKING_RIDGE = 1e-4, 0.12
#: The share of its own error that a block's step may remove. The model of J is too smooth for a line spectrum, and
#: the step would overshoot there.
_MOST_REMOVED = 1.25
#: The weights also move on along their past steps, which takes most of the lag out of steady movement. This is the
#: gain, the rate at which those steps fade, and the rate at which the peak of J does, each over the forgetting.
_VELOCITY_GAIN, _VELOCITY_FADE, _PEAK_FADE = 0.1, 0.18, 0.02


@cache
def update_routine(dtype: np.dtype) -> Any:
    """The routine (plan, stop, 0, 0) that learns from the gradient of the block that ends at `stop`."""
    wide, rounding = np.promote_types(dtype, np.float64), float(np.finfo(dtype).eps) ** 2

    def update(address: int, stop: int, _: int, __: int) -> int:
        align_stack()
        plan = pointer(address, Plan)
        own = pointer(plan.own, Newton)
        progress, gradient = pointer(own.progress, Progress), pointer(own.gradient, dtype)
        progress.step = 0.0
        if progress.energy > pointer(plan.control, StepControl).tiny * progress.count and progress.error > 0:
            whole = colour.measure(plan, own, stop, dtype)
            if whole > 0:
                _learn(plan, own, progress, progress.energy / (plan.taps * whole), rounding, dtype, wide)
        progress.count = progress.energy = progress.error = progress.desired = 0.0
        clear(gradient, 0, own.room)
        return 0

    return routine(update)


def _learn(
    plan: Plan, own: Newton, progress: Progress, unit: float, rounding: float, dtype: np.dtype, wide: np.dtype
) -> None:
    """`unit` times `own.power` is each input's Σ|x|² over the block, as an average tap saw it."""
    noise, share, forgotten, news, filled = _weigh(plan, own, progress, unit, rounding)
    colour.blend(plan, own, news, dtype, wide)
    diagonal = 1 / filled + _RIDGE + _TRACKING_RIDGE * progress.forgetting * own.size
    unexplained = colour.fit(own, diagonal, wide) * filled

    gradient, step, scale = pointer(own.gradient, dtype), pointer(own.step, dtype), pointer(own.scale, REAL)
    scaled, room = pointer(own.scaled, dtype), own.room
    colour.rescale(gradient, scaled, scale, 1 / noise, plan.taps, plan.inputs)
    colour.solve(plan, own, dtype, wide)
    removed = inner(scaled, step, room).real * noise / (unexplained * progress.error * _MOST_REMOVED)
    colour.rescale(step, step, scale, 1 / (unexplained * math.sqrt(1 + removed * removed)), plan.taps, plan.inputs)
    clear(step, own.size, room)

    fast = trend.trend(own, trend.FAST)
    mix(trend.vector(own, trend.FAST, trend.GRADIENT, dtype), 1, gradient, 1 / noise, room)
    mix(trend.vector(own, trend.FAST, trend.STEP, dtype), 1, step, 1, room)
    fast.count, fast.share, fast.error = (
        fast.count + progress.count,
        fast.share + share,
        fast.error + progress.error / noise,
    )

    # Steps from when less was known were convergence and not movement, so they fade as J passes its peak.
    peak = (1 + progress.headroom) * (1 - _PEAK_FADE * forgotten) * (1 + forgotten) * (1 - share)
    progress.headroom, velocity = max(peak - 1, 0.0), pointer(own.velocity, dtype)
    mix(velocity, min(peak, 1.0) * max(1 - _VELOCITY_FADE * forgotten, 0.0), step, 1, room)
    mix(step, 1, velocity, _VELOCITY_GAIN * forgotten, room)
    w = ahead(pointer(own.weights, dtype), plan.padded - own.size)
    for i in range(own.size):
        w[i] += step[i].conjugate()
    progress.step = min(share * own.size, progress.count) / progress.energy

    if fast.count >= own.epoch:
        good, information = trend.end_epoch(own, progress, dtype), pointer(own.information, REAL)
        for i in range(plan.inputs):
            information[i] *= good


def _weigh(
    plan: Plan, own: Newton, progress: Progress, unit: float, rounding: float
) -> tuple[float, float, float, float, float]:
    """Bring the diagonal of J up to date, and write each input's scale, which is its inverse root.

    Return σ², the block's share of J, the forgetting, its share of the part of J that came from data, and that
    part's share of J.
    """
    information, level = pointer(own.information, REAL), pointer(own.level, REAL)
    power, scale, count = pointer(own.power, REAL), pointer(own.scale, REAL), progress.count
    now, before = (progress.error + rounding * progress.desired) / count, progress.noise
    progress.noise = noise = max(now, before + (now - before) * min(count / _NOISE_SAMPLES, 1.0))
    progress.age += count
    discount = before / noise if before < noise and progress.age < _EARLY_A_WEIGHT * own.size + _EARLY else 1.0
    keep = 1 - count / (count + _LEVEL_A_WEIGHT * own.size + _LEVEL)
    progress.desired_level = keep * progress.desired_level + max(progress.desired, progress.error)
    prior, uncertain, live = own.size / (_DOUBT * progress.desired_level), 0.0, 0
    for i in range(plan.inputs):
        power[i] *= unit
        information[i] *= discount
        level[i] = keep * level[i] + power[i]
        if level[i] > 0:
            uncertain += power[i] / (information[i] + prior * level[i])
            live += 1
    noise = max(noise, uncertain * plan.taps / (count * _MOST_STEP))
    share = uncertain / (uncertain + noise * live)
    forgotten = min(count * progress.forgetting, _MOST_FORGETTING * share)
    weight, keep, news, filled = 1 / noise, 1 / (1 + forgotten), 0.0, 0.0
    for i in range(plan.inputs):
        information[i] = keep * information[i] + weight * power[i]
        inverse = 1 / (information[i] + prior * level[i]) if level[i] > 0 else 0.0
        news += weight * power[i] * inverse
        filled += information[i] * inverse
        scale[i] = math.sqrt(inverse)
    return noise, share, forgotten, news / filled, filled / live
