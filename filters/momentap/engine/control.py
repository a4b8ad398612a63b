"""Step control: the safeguards of a filter that chooses its own step.

After each hop it takes in the powers of x, d, y and e, and sets the few numbers that the rule reads. It works on
ratios alone, so the level of neither signal matters.

- The regularisation is small while y stands as far above e as it usually does, and large during noise over a quiet
  reference, or double talk. It always leaves a small step, sized for the loudest x that mattered, so that the filter
  cannot lock up.
- A CUSUM test decides whether x explains d at all. Until it does, the output fades.
- A correlation between e and y shows that the system has moved.
- Weights that do clearly worse than none are cleared.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from momentap.jit.compile import stand_in
from momentap.rules.base import Sample
from momentap.rules.control import ControlState, StepControl
from momentap.scalars import squared
from momentap.sizes import Sizes

#: Samples between two updates of step control.
HOP = 32

_NO_LIMIT, _MOST_RATIO = 1e300, 1e30
#: The running powers are over this many samples for each weight, and at least this many.
_WINDOW_A_WEIGHT, _LEAST_WINDOW = 2, 128
#: The error is clipped at this multiple of its recent power: six standard deviations.
_CLIP = 36
#: The weights are cleared when e has this many times the power of d. Well-proven ones are given more room.
_HARM, _HARM_WHEN_SURE = 2, 4
#: The CUSUM's threshold, the value above which the weights are well proven, and its ceiling.
_PROOF, _SURE, _MOST_EVIDENCE = 12.0, 108.0, 120.0
#: With no evidence left, the proof is withdrawn when e has this many times the power of d.
_DISPROOF = 1.05
#: The rate at which the output fades, as a share of the window's, and the gain at which it becomes zero.
_FADE, _LEAST_GAIN = 0.7, 1e-12
#: Nothing fades in the first samples. A short training sequence may end before it could give any proof.
_GRACE = 128
#: The rates at which the peak of x falls, as shares of the window's: before the proof, and while y is above e.
_PEAK_FALL_UNPROVEN, _PEAK_FALL = 0.5, 0.125
#: In a steady signal the peak is rare. Over this many samples for each weight, an ordinary hop comes to count
#: this many times as much on the clock.
_STEADY_A_WEIGHT, _STEADY_GAIN = 256, 2.5
#: The step is about halved when y has this many times the power of e, and when e is this many times its usual share.
_CAUTION, _DOUBLE_TALK = 3.0, 10.0
_LEAST_TRUST = 0.01
#: The share of the step that is always left. It has halved after so many samples for each weight and so many more,
#: and falls to a least share. For a filter that has done well, it is smaller by at most a further factor.
_EXPLORING_A_WEIGHT, _EXPLORING_SAMPLES, _LEAST_EXPLORING, _LEAST_EXPLORING_FACTOR = 4, 64, 0.02, 0.03
#: The regularisation at the start, and the most for a steered filter, as shares of the level of x.
_FIRST_REGULARISATION, _STEERED_REGULARISATION = 0.01, 0.003
#: The rate a hop at which the error's envelope falls.
_ENVELOPE_FALL = 0.05
#: The usual residual falls at this share of the window's rate, to -40 dB at least. It rises by a factor e in so many
#: samples for each weight and so many more, which sits out a talker.
_RESIDUAL_FALL, _LEAST_RESIDUAL, _RESIDUAL_RISE_A_WEIGHT, _RESIDUAL_RISE = 0.25, 1e-4, 4, 2048
#: The correlation of e and y is summed over this many hops, and counts at this many standard errors.
_CORRELATION_HOPS, _STANDARD_ERRORS = 2048, 6
#: Misadjustment alone makes e·y about -0.25 of the power of e, so a change must show more than this.
_CHANGE = 0.35
#: y is faint below this share of the power of e.
_FAINT = 0.1
#: A change divides the clock by this.
_REWIND = 16


class _Sample(NamedTuple):
    error: complex
    energy: float
    overlap: complex
    momentum_output: complex
    output: complex


def _sample(
    error: complex, energy: float, overlap: complex, momentum_output: complex, output: complex = 0.0
) -> _Sample:
    """`Sample` in compiled code."""
    return _Sample(error, energy, overlap, momentum_output, output)


stand_in(Sample, _sample)


class Hop(NamedTuple):
    """Mean products over one hop. `xx` is scaled like ‖u‖², and `energy` is ‖u‖² at its end."""

    dd: float
    ee: float
    yy: float
    ey: float
    xx: float
    energy: float


def new_control(sizes: Sizes, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The record for a filter with `size` weights, and the view of it that belongs in the engine's state."""
    record = StepControl.zeros()
    control = StepControl.view(record)
    control.size, control.tiny = size, sizes.silence
    return record, np.ndarray(1, ControlState.dtype, record)


def start(control: StepControl, trusted: bool) -> None:
    """Begin with weights that were given, or with zeros."""
    forget(control)
    control.output_gain, control.proven = 1.0, trusted


def forget(c: StepControl) -> None:
    """Start over, for weights that are zero."""
    if not c.input_level + c.error_power + c.error_envelope + c.output_gain < _NO_LIMIT:
        c.input_level = c.error_power = c.error_envelope = c.output_gain = 0.0
    c.regularisation, c.error_limit = c.tiny + _FIRST_REGULARISATION * c.input_level, _NO_LIMIT
    c.input_peak, c.clock = c.input_level, 0.0
    c.d_power = c.e_power = c.y_power = c.u_power = c.evidence = c.proven = c.verified = 0.0
    c.correlation = c.correlation_square = c.correlation_error = 0.0
    c.usual_residual = c.trust = 1.0


def clipped(e: Any, control: StepControl) -> Any:
    """The error that a rule should learn from."""
    if squared(e) > control.error_limit:
        return type(e)(e * np.sqrt(control.error_limit / squared(e)))
    return e


def update_control(c: StepControl, hop: Hop) -> bool:
    """Take in one hop. Return whether the weights must be cleared."""
    if c.verified:
        c.proven = c.output_gain = 1.0
    c.error_power = max(hop.ee, 0.5 * (hop.ee + c.error_power))
    c.error_limit = _CLIP * c.error_power if c.proven else _NO_LIMIT
    energy = max(hop.xx, hop.energy)
    if energy <= c.tiny:
        return False
    rate = HOP / max(_WINDOW_A_WEIGHT * c.size, _LEAST_WINDOW)
    weight = _average_powers(c, hop, energy, rate)
    if c.e_power > (_HARM_WHEN_SURE if c.evidence > _SURE else _HARM) * c.d_power and not c.verified:
        forget(c)
        return True

    expected = energy * (c.y_power / c.u_power) if c.u_power > 0 else 0.0  # the power of y for x as loud as now
    fall = _PEAK_FALL_UNPROVEN if not c.proven else _PEAK_FALL if expected > c.error_power else 0.0
    c.input_peak = max(c.input_level, c.input_peak * (1 - rate * fall))
    activity = energy / max(energy, c.input_peak)
    c.clock += HOP * min(activity * min(1 + c.clock / (_STEADY_A_WEIGHT * c.size), _STEADY_GAIN), 1.0)
    _weigh_evidence(c, activity * (hop.dd - hop.ee) / (hop.dd + hop.ee + c.tiny), rate)
    _detect_change(c, weight / rate * hop.ey, weight / rate * hop.ee)

    residual = c.error_power / expected if c.error_power < _MOST_RATIO * expected else _MOST_RATIO
    c.error_envelope = max(hop.ee, c.error_envelope + _ENVELOPE_FALL * (hop.ee - c.error_envelope))
    _track_usual_residual(c, residual, activity, rate)
    threshold = _DOUBLE_TALK * c.usual_residual
    double_talk = min(c.error_envelope / (expected + c.tiny), _MOST_RATIO) / threshold if threshold < 1 else 0.0
    c.trust, doubt = max(1 / (1 + double_talk * double_talk), _LEAST_TRUST), max(_CAUTION * residual, double_talk)

    exploring = max(_LEAST_EXPLORING, 1 / (1 + c.clock / (_EXPLORING_A_WEIGHT * c.size + _EXPLORING_SAMPLES)))
    exploring *= min(max(threshold, _LEAST_EXPLORING_FACTOR), 1.0)
    most = _STEERED_REGULARISATION if c.steered else 1 / exploring - (1 - _FIRST_REGULARISATION)
    c.regularisation = c.tiny + min(energy * doubt * (1 + doubt), c.input_peak * most)
    return False


def _average_powers(c: StepControl, hop: Hop, energy: float, rate: float) -> float:
    """Return the hop's weight. None may more than double a mean: a click leaves no mark, and a jump soon shows."""
    level = c.input_level
    c.input_level = (1 - rate) * level + min(rate * hop.xx, level) if level > c.tiny else hop.xx
    power, new = c.d_power + c.e_power, hop.dd + hop.ee
    weight = power / new if 0 < power < rate * new else rate
    c.d_power += weight * hop.dd - rate * c.d_power
    c.e_power += weight * hop.ee - rate * c.e_power
    c.y_power += weight * hop.yy - rate * c.y_power
    c.u_power += weight * energy - rate * c.u_power
    return weight


def _track_usual_residual(c: StepControl, residual: float, activity: float, rate: float) -> None:
    usual = c.usual_residual
    if residual < usual:
        c.usual_residual = max(usual + (residual - usual) * rate * _RESIDUAL_FALL, _LEAST_RESIDUAL)
    else:
        c.usual_residual = min(usual * (1 + activity * HOP / (_RESIDUAL_RISE_A_WEIGHT * c.size + _RESIDUAL_RISE)), 1.0)


def _weigh_evidence(c: StepControl, gain: float, rate: float) -> None:
    c.evidence = min(max(c.evidence + HOP * gain, 0.0), _MOST_EVIDENCE)
    if c.evidence > _PROOF or c.verified:
        c.proven = 1.0
    elif c.evidence == 0 and c.e_power > _DISPROOF * c.d_power:
        c.proven = 0.0
    if c.proven:
        c.output_gain = 1.0
    elif c.clock > _GRACE:
        c.output_gain = c.output_gain * (1 - _FADE * rate) if c.output_gain > _LEAST_GAIN else 0.0


def _detect_change(c: StepControl, ey: float, ee: float) -> None:
    """At the right weights e is uncorrelated with y."""
    keep = 1 - 1 / _CORRELATION_HOPS
    c.correlation, c.correlation_error = keep * c.correlation + ey, keep * c.correlation_error + ee
    c.correlation_square = keep * keep * c.correlation_square + ey * ey
    if abs(c.correlation) > _STANDARD_ERRORS * math.sqrt(c.correlation_square):
        faint = c.y_power < _FAINT * c.e_power
        if faint:
            c.input_peak = c.input_level
        if abs(c.correlation) > _CHANGE * c.correlation_error or (faint and c.correlation > 0):
            c.clock, c.usual_residual = c.clock / _REWIND, 1.0
        c.correlation = c.correlation_square = c.correlation_error = 0.0
