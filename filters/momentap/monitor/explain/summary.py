"""The report of one moment."""

from momentap.monitor.estimate.estimates import Estimates
from momentap.monitor.explain.advice import advise
from momentap.monitor.explain.timing import TimingWatch
from momentap.monitor.explain.verdict import verdict
from momentap.monitor.report import Comparison, Covariance, Misadjustment, Report


def summary(found: Estimates, position: int, latency: int, timing: TimingWatch | None) -> Report:
    state, stride = verdict(found, latency), found.config.sizes.stride
    gap, step = 1 - found.rule.momentum, found.effective_step
    measured = None if state == "diverging" else found.measured
    predicted, expected = (state != "diverging" and found.predicted) or (None, None)
    value, low, high, covariance = measured or (None,) * 4
    return Report(
        position=position,
        state=state,
        advice=advise(found, state, timing),
        misadjustment=Misadjustment(measured=value, low=low, high=high, predicted=predicted),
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
        changed_at=int(found.progress.last_change) * stride or None,
        window=int(found.window.strides) * stride,
        exact=found.known,
    )
