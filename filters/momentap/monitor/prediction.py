"""What theory expects of a rule on the signals that the monitor has seen."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from momentap.formulas.annealing import annealed_variances
from momentap.formulas.stability import finite_step_factor
from momentap.monitor.books import Sums
from momentap.monitor.modes import Modes

if TYPE_CHECKING:
    from momentap.config import Config

#: Beyond this correction for a finite step, simulations no longer confirm it.
MOST_CORRECTION = 1.25


@dataclass(frozen=True)
class Prediction:
    """Each group of modes, as a linear system that noise drives."""

    variances: np.ndarray
    """The weight error's variance over σ². It is a guide to proportions even when there is a `doubt`."""
    rates: np.ndarray
    """The inverse of each time constant."""
    doubt: str | None = None
    """Why the variances are not to be shown, as a sentence."""


def predict(
    config: "Config", modes: Modes, window: Sums, step: float, adapted: float, pace: float, annealed: bool
) -> Prediction:
    """`step` is the one now in force, `adapted` the samples learnt from, and `pace` the mean rate of decay."""
    rule = config.rule.dynamics()
    if rule.family is None:
        doubt = f"No formula predicts the misadjustment of the {config.rule.name} rule, so it is only measured."
        return Prediction(modes.noise, pace * modes.eigenvalues / modes.eigenvalues.mean(), doubt)
    if rule.family in ("rls", "adaptive_momentum"):
        return _newton(config, modes, window, step, adapted, pace, annealed)
    if rule.annealed:
        return _annealed(config, modes, window, step, adapted)
    return _constant(config, modes, window, pace)


def correction(config: "Config", modes: Modes, load: float) -> float:
    """The variance over its small-step value, for a load μ_eff tr R."""
    rule, trace = config.rule.dynamics(), modes.total(modes.eigenvalues)
    if rule.family == "nlms":
        return 2 / (2 - load) if load < 2 else math.inf
    factor = finite_step_factor(
        modes.typical / trace,
        load * (1 - rule.momentum),
        rule.momentum,
        trace=1,
        size=config.size,
        independent=config.taps == 1,
    )
    return float(factor)


def _constant(config: "Config", modes: Modes, window: Sums, pace: float) -> Prediction:
    rule, load = config.rule.dynamics(), window["load"] / window["weight"]
    power = window["energy"] / window["weight"] / config.size
    # A step that varies counts by how much noise it lets in, and by how fast it forgets.
    effective = window["drive"] / window["error"] / load
    # Plain LMS states its leak in the units of R; the other forms state it as a share of the input's power.
    leak = rule.leak * (
        1 if rule.family == "lms" and rule.step else power * (config.size if rule.family == "nlms" else 1)
    )
    pull = modes.eigenvalues + leak
    factor, doubt = correction(config, modes, load), None
    if factor > (MOST_CORRECTION if rule.family == "lms" else 2):
        doubt = "The step is too large for the small-step theory, so there is no prediction."
    variances = effective / 2 * modes.noise * modes.eigenvalues / pull * min(factor, 2)
    return Prediction(variances, load / config.size * pull / power, doubt)


def _annealed(config: "Config", modes: Modes, window: Sums, step: float, adapted: float) -> Prediction:
    """Leen and Orr's equations 9 and 19, once the start is forgotten."""
    rule = config.rule.dynamics()
    time = rule.step / step if rule.step else adapted + (getattr(config.rule, "offset", 0) or 64 * config.size)
    effective = step / (1 - rule.momentum)
    powers = 2 * effective * time * modes.eigenvalues
    doubt = None
    if powers.min() <= 1:
        needed = f"a step above {rule.step / powers.min():.2g}" if rule.step else "a constant step"
        doubt = (
            f"The step falls too fast for the weakest part of x, whose error shrinks as t^-{powers.min():.2g} "
            f"and depends on the start. Use {needed}, or adaptive momentum."
        )
    start = min(max(time - adapted, time * effective * modes.total(modes.eigenvalues), 1), time / 2)
    diffusion = modes.eigenvalues * modes.noise
    variances = annealed_variances(time, modes.eigenvalues, diffusion, step * time, rule.momentum, start=start)
    return Prediction(variances, effective * modes.eigenvalues, doubt)


def _newton(
    config: "Config", modes: Modes, window: Sums, step: float, adapted: float, pace: float, annealed: bool
) -> Prediction:
    """Rules that divide by R: every mode has the same time constant, and the covariance is R⁻¹SR⁻¹ over a time."""
    rule, doubt = config.rule.dynamics(), None
    if annealed:
        rate = share = 1 / adapted if rule.family == "rls" or not rule.step else step / rule.step
    else:
        rate, share = pace, pace / (2 - pace)
    if share * config.size > 0.25:
        doubt = "The rule's memory is too short for the small-step theory, so there is no prediction."
    return Prediction(share * modes.noise / modes.eigenvalues, np.full_like(modes.noise, rate), doubt)
