"""How large a step may be, and how far a finite step is from the small-step limit.

Weight noise raises the error, and the error feeds the weight noise. A mode's *load* L is the strength of
that loop: its variance is the small-step value divided by 1 − μ_eff L/2. Everything here follows from L.

`trace` is tr R (the mean of ‖u‖²), `largest` is R's largest eigenvalue, and `size` is the number of weights.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from momentap.formulas.steps import effective_step

# A Gaussian regressor's energy exceeds `burst_energy` with probability below exp(−_RARITY)
# (Laurent and Massart's bound). The bound is loose: at 6, bursts were too short to do harm in simulation.
_RARITY = 6.0


def load(
    eigenvalues: ArrayLike, momentum: float = 0.0, *, trace: float, size: int, independent: bool = False
) -> NDArray[np.float64]:
    """Return each mode's load.

    For real Gaussian regressors that are `independent` from sample to sample it is tr R + 2λ/(1 + γ). In a
    delay line they are not, and momentum adds up 1/(1 − γ) correlated gradients before the error can answer.
    That multiplies tr R by the input's spectrum at the mode's frequency, smoothed by the lag window γ^|k|,
    over its mean. The factor is that of the AR(1) input in which a mode stands as far above the others.
    """
    own = np.asarray(eigenvalues, dtype=float)
    others = own if independent or size == 1 else np.maximum(trace - own, 0) / (size - 1)
    smoothed = own * (1 + momentum) + others * (1 - momentum)
    mean = own * (1 - momentum) + others * (1 + momentum)
    colour = np.divide(smoothed, mean, out=np.ones_like(own), where=mean > 0)
    return np.asarray(trace * colour + 2 * own / (1 + momentum))


def finite_step_factor(
    eigenvalues: ArrayLike,
    step: float,
    momentum: float = 0.0,
    *,
    trace: float,
    size: int,
    independent: bool = False,
) -> NDArray[np.float64]:
    """Return each mode's variance over its small-step value; infinite where there is no steady state.

    Trust it up to about 1.25. It leaves out that fast modes smear a coloured noise's spectrum, which matters
    for short filters with little momentum. For one figure, pass the mean eigenvalue tr(RS)/tr S.
    """
    loads = load(eigenvalues, momentum, trace=trace, size=size, independent=independent)
    margin = np.asarray(1 - effective_step(step, momentum) * loads / 2)
    return np.divide(1, margin, out=np.full_like(margin, np.inf), where=margin > 0)


def mean_limit(largest: float, momentum: float = 0.0) -> float:
    """Return 2(1 + γ)/λ_max, beyond which even the mean weights diverge. Real filters fail far sooner."""
    return 2 * (1 + momentum) / largest if largest > 0 else math.inf


def mean_square_limit(
    momentum: float = 0.0, *, trace: float, largest: float, size: int, independent: bool = False
) -> float:
    """Return the step at which the predicted variance becomes infinite: 2/(N + 2) for unit white input."""
    worst = float(load(largest, momentum, trace=trace, size=size, independent=independent))
    return 2 * (1 - momentum) / worst if worst > 0 else math.inf


def stable_step(momentum: float = 0.0, *, trace: float, largest: float, size: int) -> float:
    """Return the largest step to recommend for a stationary Gaussian input. `largest=trace` is always safe.

    It is half the mean-square limit, or less if bursts of ‖u‖² would overshoot (μ‖u‖² > 2). With coloured
    input they last many samples, and blow plain LMS up at a third of the mean-square limit.
    """
    if trace <= 0:
        return math.inf
    limit = mean_square_limit(momentum, trace=trace, largest=largest, size=size)
    return min(limit / 2, 2 / burst_energy(trace=trace, largest=largest))


def burst_energy(*, trace: float, largest: float) -> float:
    """Return a value that ‖u‖² seldom exceeds, and never by much, if the input is stationary and Gaussian."""
    return trace + 2 * math.sqrt(_RARITY * trace) * math.sqrt(largest) + 2 * _RARITY * largest
