"""What theory expects of a rule on the signals that the monitor has seen."""

import math
from dataclasses import dataclass

import numpy as np

from momentap.config import Config
from momentap.formulas.annealing import annealed_variances
from momentap.formulas.stability import finite_step_factor
from momentap.monitor.collect.statistics import Progress, Window, decay_rate
from momentap.monitor.estimate.modes import Modes

_MOST_CORRECTION = 10  # for a finite step, which keeps the figure finite until the twin has run
#: The normalised step up to which simulations confirm the formulas on coloured signals. Its correction is 10%.
_SMALL_STEP = 0.18
_MOMENTUM_LOAD = 3  # Momentum adds up correlated gradients, so that on coloured x a step weighs this many times more.
_MOST_MEMORY = 4  # Beyond it a falling step has not forgotten its start, which no window shows.


@dataclass(frozen=True)
class Prediction:
    """Each group of modes, as a linear system that noise drives."""

    variances: np.ndarray
    """The weight error's variance over σ². It is a guide to proportions even where it does not hold."""
    rates: np.ndarray
    """The inverse of each time constant."""
    memory: float = 1.0
    """How many times the variance exceeds that of a constant step, because the step was larger before."""
    caveat: str | None = None
    """What is wrong with the rule's settings, as a sentence."""


def formula_holds(config: Config, normalised_step: float) -> bool:
    """Whether the rule has a formula for steady signals, and the step is small enough for it."""
    rule = config.rule.dynamics()
    weight = (1 + 2 / config.size) * (_MOMENTUM_LOAD if rule.momentum else 1) if rule.family == "lms" else 1
    return rule.family in ("lms", "nlms", "rls") and bool(weight * normalised_step < _SMALL_STEP)


def predict(config: Config, modes: Modes, window: Window, progress: Progress, annealed: bool) -> Prediction:
    rule = config.rule.dynamics()
    if rule.family is None:
        # Until the twin has run, the rule is taken for NLMS at the step that moves the weights as much.
        rate, step = decay_rate(window, config.sizes.stride), min(window.normalised_step / window.strides, 1)
        variances = modes.noise * step / (2 - step) / modes.total(modes.eigenvalues)
        return Prediction(variances, rate * modes.eigenvalues / modes.eigenvalues.mean())
    if rule.family in ("rls", "adaptive_momentum"):
        return _newton(config, modes, window, progress, annealed)
    if rule.annealed:
        return _annealed(config, modes, progress.step, progress.adapted)
    return _constant(config, modes, window)


def _constant(config: Config, modes: Modes, window: Window) -> Prediction:
    rule, size, normalised_step = config.rule.dynamics(), config.size, window.normalised_step / window.strides
    power = window.energy / window.strides / config.size
    # A step that varies counts by how much noise it lets in, and by how fast it forgets.
    effective = window.gradient_noise / window.error / normalised_step
    # Plain LMS states its leak in the units of R; the other forms state it as a share of the input's power.
    unit = 1 if rule.family == "lms" and rule.step else power * (config.size if rule.family == "nlms" else 1)
    stiffness = modes.eigenvalues + rule.leak * unit
    factor = 2 / (2 - normalised_step) if normalised_step < 2 else math.inf
    if rule.family != "nlms":
        mode, step = modes.typical / modes.total(modes.eigenvalues), normalised_step * (1 - rule.momentum)
        factor = float(finite_step_factor(mode, step, rule.momentum, trace=1, size=size, independent=config.taps == 1))
    variances = effective / 2 * modes.noise * modes.eigenvalues / stiffness * min(factor, _MOST_CORRECTION)
    return Prediction(variances, normalised_step / config.size * stiffness / power)


def _annealed(config: Config, modes: Modes, step: float, adapted: float) -> Prediction:
    """Leen and Orr's equations 9 and 19, once the start is forgotten."""
    rule = config.rule.dynamics()
    time = rule.step / step if rule.step else adapted + (getattr(config.rule, "offset", 0) or 64 * config.size)
    effective = step / (1 - rule.momentum)
    powers = 2 * effective * time * modes.eigenvalues
    caveat = None
    if powers.min() <= 1:
        needed = f"a step above {rule.step / powers.min():.2g}" if rule.step else "a constant step"
        caveat = (
            f"The step falls too fast for the weakest part of x, whose error shrinks as t^-{powers.min():.2g} "
            f"and depends on the start. Use {needed}, or adaptive momentum."
        )
    start = min(max(time - adapted, time * effective * modes.total(modes.eigenvalues), 1), time / 2)
    diffusion = modes.eigenvalues * modes.noise
    variances = annealed_variances(time, modes.eigenvalues, diffusion, step * time, rule.momentum, start=start)
    memory = 1 / max(1 - 1 / (2 * effective * time * modes.typical), 1 / _MOST_MEMORY)
    return Prediction(variances, effective * modes.eigenvalues, memory, caveat)


def _newton(config: Config, modes: Modes, window: Window, progress: Progress, annealed: bool) -> Prediction:
    """Rules that divide by R: every mode has the same time constant, and the covariance is R⁻¹SR⁻¹ over a time."""
    rule = config.rule.dynamics()
    if annealed:
        rate = share = 1 / progress.adapted if rule.family == "rls" or not rule.step else progress.step / rule.step
    else:
        share = (rate := decay_rate(window, config.sizes.stride)) / (2 - rate)
    return Prediction(share * modes.noise / modes.eigenvalues, np.full_like(modes.noise, rate), 1 + annealed)
