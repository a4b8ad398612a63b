"""The report of one moment."""

from momentap.errors import DivergenceError
from momentap.monitor.estimate.estimates import Estimates
from momentap.monitor.explain.advice import advise, suggest
from momentap.monitor.explain.timing import Timing
from momentap.monitor.explain.verdict import verdict
from momentap.monitor.report import Comparison, Covariance, Misadjustment, Report


def summary(found: Estimates, timing: Timing, failure: DivergenceError | None) -> Report:
    """`failure` is what the last call raised."""
    state = "diverged" if failure else verdict(found, timing)
    gap, step, sound = 1 - found.rule.momentum, found.effective_step, state not in ("diverging", "diverged")
    value, low, high, covariance, lag = (sound and found.measured) or (None,) * 5
    predicted, expected = (found.predicted, found.expected_covariance) if sound else (None, None)
    suggestion = suggest(found, state, failure.stable_step if failure else None)
    return Report(
        position=found.position,
        state=state,
        advice=advise(found, state, timing, suggestion),
        suggestion=suggestion,
        misadjustment=Misadjustment(
            measured=value, low=low, high=high, predicted=predicted, small_step=found.small_step, lag=lag
        ),
        covariance=Covariance(
            measured=covariance,
            predicted=expected,
            normalised=Comparison(measured=covariance and covariance / gap, predicted=expected and expected / gap),
        ),
        c=step and step / gap,
        effective_step=step,
        reduction_db=found.reduction_db,
        time_constant=1 / found.decay_rate if found.decay_rate else None,
        noise_power=found.noise_power or None,
        changed_at=int(found.progress.last_change) * found.stride or None,
        window=int(found.window.strides) * found.stride,
        exact=found.known,
    )
