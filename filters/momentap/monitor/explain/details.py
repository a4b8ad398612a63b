"""What plots need beyond the report."""

from typing import Any

import numpy as np

from momentap.errors import InputError
from momentap.formulas.covariance import lyapunov_covariance, p0
from momentap.monitor.collect.statistics import PROBE_GAP, REGRESSORS, SMALL
from momentap.monitor.estimate.estimates import Estimates
from momentap.monitor.estimate.modes import covariances
from momentap.monitor.report import Details, History, Matrices, TapVariance


def details(found: Estimates, matrices: bool) -> Details:
    if matrices and found.config.size > SMALL:
        raise InputError(f"matrices are kept for up to {SMALL} weights, and this filter has {found.config.size}")
    whole = _matrices(found) if found.config.size <= SMALL else {}
    variance = TapVariance.model_construct(
        measured=_figures(_measured_variance(found)), predicted=_figures(_predicted_variance(found, whole))
    )
    shown = Matrices(**{name: _figures(each.real) for name, each in whole.items()}) if matrices else None
    return Details(position=found.position, history=_history(found), variance=variance, matrices=shown)


def _figures(values: np.ndarray | None) -> Any:
    return None if values is None else np.where(np.isfinite(values), values, np.array(None)).tolist()


def _history(found: Estimates) -> History:
    now, span = int(found.progress.now), int(found.progress.point_strides)
    ends = np.minimum(np.arange(span, now + span, span), now)
    points, strides = found.stats.history[: len(ends)], np.diff(ends, prepend=0)
    # The prediction moves in proportion to the step and to the colour of the noise, which each point has noted.
    scale = np.nan
    if found.predicted and found.modes:
        scale = found.predicted / (found.present_step * found.modes.colour)
        if found.needs_twin:  # No formula gives the proportion, so the window's own points do.
            recent = points[-max(int(found.window.strides) // span, 1) :]
            scale = found.predicted * recent["strides"].sum() / recent["coloured_step"].sum()
    measured, stride = points["spread"] / points["residual"], found.config.sizes.stride
    lengths = np.maximum(found.decay_rate * stride * points["strides"], 1)
    probes = np.maximum(points["strides"] / max(PROBE_GAP // stride, 2), 1)
    margin = np.exp(2 * np.sqrt(2 / (found.config.size * lengths) + 4 / (REGRESSORS * probes)))
    return History.model_construct(
        position=(ends * stride).tolist(),
        desired_power=_figures(points["desired"] / strides),
        error_power=_figures(points["error"] / strides),
        reduction_db=_figures(10 * (np.log10(points["desired"]) - np.log10(points["error"]))),
        measured=_figures(measured),
        low=_figures(measured / margin),
        high=_figures(measured * margin),
        predicted=_figures(scale * points["coloured_step"] / points["strides"]),
    )


def _places(found: Estimates) -> np.ndarray:
    """Where each weight of `weights.ravel()` is in regressor order."""
    return np.arange(found.config.size).reshape(found.config.taps, -1)[::-1].ravel()


def _measured_variance(found: Estimates) -> np.ndarray | None:
    shares = found.stats.variance
    if not (found.measured and found.measured.covariance and shares.any()):
        return None
    return np.asarray(shares[_places(found)] / shares.sum() * found.measured.covariance)


def _predicted_variance(found: Estimates, whole: dict[str, np.ndarray]) -> np.ndarray | None:
    if not (expected := found.expected_covariance):
        return None
    if "predicted" in whole:
        return whole["predicted"].diagonal().real
    # The taps of a long delay line are alike. Only rules that divide by R treat a weak input differently.
    powers = found.stats.powers
    shares = 1 / powers if found.rule.family not in ("lms", "nlms") and powers.all() else np.ones_like(powers)
    return np.tile(shares / shares.sum() * expected / found.config.taps, found.config.taps)


def _matrices(found: Estimates) -> dict[str, np.ndarray]:
    if not (found.modes and found.window.frames):
        return {}
    r, s = covariances(found.stats, found.index, found.config.taps)
    power = found.trace / found.config.size
    whole = {"correlation": power * r, "gradient_noise": power * found.noise_power * s}
    products = found.stats.products[0][np.ix_(*[_places(found)] * 2)]
    if found.measured and found.measured.covariance and products.any():
        whole["measured"] = products / products.trace() * found.measured.covariance
    if expected := found.expected_covariance:
        shapes = {}
        if found.rule.family not in ("lms", "nlms"):
            inverse = np.linalg.pinv(r, hermitian=True)
            shapes["predicted"] = inverse @ s @ inverse
        elif not found.annealed:
            c = found.normalised_step / found.config.size / (1 - found.rule.momentum)
            shapes = {"predicted": p0(r, s), "lyapunov": lyapunov_covariance(r, s, c)}
        whole |= {name: shape / shape.trace().real * expected for name, shape in shapes.items()}
    return whole
