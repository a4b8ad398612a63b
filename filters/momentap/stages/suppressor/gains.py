"""The suppressor's decision for one block: whether the near end talks, and the gain of each band.

Two estimates bound the echo that is left in e, band by band:

- The residual is the envelope of y, with a tail for reverberation, times the leak: a running quantile of e over
  that envelope. It holds while the filter fits the path.
- The whole echo is the envelope of x times the coupling, and needs no filter. It counts in proportion to the doubt.
  Doubt is highest at the start of each turn, and when the error is correlated with y, which a talker's speech is
  not. It falls as soon as e is seen to be quieter than the whole echo.

The near end talks if e exceeds both in several bands. Then each band gets a Wiener gain, and otherwise all are
muted. Until there is evidence of any echo, d is muted for a short trial as x starts, and else passed as it is.
Only ratios of powers are used, and times are in seconds. A time that smooths or decays is a time constant.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from momentap.jit.vectors import ahead, pointer
from momentap.state import Record

_TINY = 1e-60  # a power that keeps ratios finite in silence

# The trial.
_TRIAL = 0.9  # of sound in d; alignment usually finds an echo in half of this
_SLOW_PACE = 0.4  # of the trial, while an echo may be on its way: so it outlasts the longest delay
_FAINTEST_ECHO, _LOUDEST_ECHO = 1e-3, 100.0  # the power of d over that of x, for a sound that may be echo
_NEW_LEVEL = 100.0  # an x with this many times the power that was tried gets a new trial; the first may be line noise
_SOME_ERLE, _EVIDENT_ERLE, _ERLE_TIME = 1.4, 3.0, 0.25  # d over e; with no echo it is about 1.1, and has reached 1.6

# Envelopes.
_EARLY, _LATE = 0.05, 0.03  # how far an echo may come before and after its known lag
_ENVELOPE_TIME, _SMOOTHING = 0.04, 0.03  # of the envelopes of x and y, and of e
_TAIL_TIME, _TAIL_WEIGHT = 0.2, 6.0  # the mean of y over this time stands for a room that rings beyond the last tap
_X_SPREAD, _Y_SPREAD = 0.002, 0.01  # the share of the whole envelope that distortion may put into any band
_ACTIVE, _PEAK_TIME = 0.005, 2.0  # x is active above this share of its decaying peak
_PEAK_RANGE = 1e5  # the most by which that peak exceeds the envelope, so that one from a click does not last
_NOISE_FALL, _NOISE_RISE = 0.06, 3.0  # the noise estimate follows the minima of e
_NOISE_MARGIN = 4.0  # the peaks of noise, over that estimate

# The residual.
_LEAK_FALL, _LEAK_RISE, _TALKING_RISE = 0.5, 0.15, 3.0  # the times in which the leak changes by a factor of e
_QUICK_FALL, _LATEST = 0.06, 0.3  # it falls quickly once e has stayed low for longer than late echo takes to come
_LEAST_LEAK, MOST_LEAK = 1e-5, 8.0
_LEAK_MARGIN = 22.0  # the peaks of the residual, over its estimate

# The whole echo.
_COUPLING_TIME = 4.0
_MOST_DOUBT, _DOUBT_SPREAD = 15.0, 0.02  # another path may be louder by this, and put this share into any band
_PAUSE = 0.5  # of x, which ends a turn
_DOUBT_FALL, _DOUBT_MARGIN = 0.04, 3.0  # doubt falls towards this multiple of the share of the echo that e holds
_DOUBT_TIME = 0.25  # it also fades while x is active, or a talker would keep it up
_SUSPECT = 0.35  # a correlation of the error with y that raises the doubt, unless someone talks
_PROBATION = 0.05  # talk that is younger than this does not count
_ECHO_MISSING, _ECHO_LOUDER = -0.7, 0.6  # correlations that end the talk too, once smoothed
_CORRELATION_TIME = 0.02
# A band with less than this share of y counts little in the correlation. Where a line passes nothing, y is only what
# leaks from other bands, and the error is always its opposite.
_FAINT_BAND = 0.002

# The decision. Evidence is the share of e that is beyond the bounds, plus a weight times its mean over the bands.
_BAND_WEIGHT, _ONSET, _SUSTAIN = 12.0, 1.6, 0.5  # a talker starts at two bands or so, and goes on at one
_HANGOVER = 0.3  # bridges the gaps between words
_OVERSUBTRACTION, _LEAST_WIENER = 1.5, 0.25  # deeper cuts harm speech more than the echo under it does
_MUTED = 0.003  # the gain for echo alone: -50 dB
_HOLD = 1.0  # for which muting goes on after the last audible echo, so that noise does not come and go between words


class BandState(Record):
    smoothed: float  # powers: of e, its floor, and the envelopes of y and x
    noise: float
    y_envelope: float
    x_envelope: float
    y_tail: float  # the running mean of y
    d_sum: float  # running sums, to which a block adds about 1 whatever its level. Their ratio is the coupling
    x_sum: float
    leak: float
    falling: float  # seconds for which it has only fallen


class Band(BandState):
    d: float  # this block's powers. `raw` is the error and `y` the output of the weights alone, with no gains or gate
    e: float
    raw: float
    y: float
    x: float  # the most that x had near the echo's lag
    gain: float


class Status(Record):
    x_peak: float
    x_envelope: float  # at the echo's lag itself
    dd: float  # running powers of d and e
    ee: float
    has_echo: int
    tried_level: float  # the power of x in the last trial, what is left of that, and whether d has sounded in it
    trial: float
    has_sounded: int
    echo: float  # the whole echo in the last block
    correlation: float
    doubt: float
    hangover: float  # seconds for which the near end still counts as talking
    talk: float  # seconds for which it has
    pause: float  # seconds since x was active, and since its echo was above the noise
    quiet: float


class Scene(Record):
    """One output's sizes, where the echo lies, and three addresses."""

    period: float  # seconds to a block
    band_count: int
    blocks: int  # in the ring of `x_powers`, and the place of the newest
    newest: int
    found: int  # whether the lag is known, and the lag in blocks
    lag: int
    x_powers: int
    bands: int
    status: int


class Sums(NamedTuple):
    """Over the bands."""

    d: float
    noise: float  # with its margin
    x: float
    x_at_lag: float
    x_envelope: float
    y_envelope: float
    coupling: float
    correlation: float  # of the raw error with y, in the bands where y matters


_BAND_BYTES, _SINGLE = Band.dtype.itemsize, np.dtype(np.float32)


def band(scene: Scene, index: int) -> Band:
    return pointer(scene.bands + index * _BAND_BYTES, Band)


def x_powers(scene: Scene, age: int) -> Any:
    """The power in each band of the block of x that is this many blocks old."""
    place = scene.newest - age + scene.blocks * (age > scene.newest)
    return ahead(pointer(scene.x_powers, _SINGLE), place * scene.band_count)


def set_gains(scene: Scene) -> bool:
    """Set each band's gain for e, from its powers. Returns true if d is to pass instead, since there is no echo."""
    status, sums = pointer(scene.status, Status), _update_envelopes(scene)
    status.has_echo |= scene.found | (status.dd > _EVIDENT_ERLE * status.ee + _TINY)
    if status.has_echo:
        _detect_talker(scene, status, sums)
        muted = status.hangover == 0 and status.quiet < _HOLD
    else:
        muted = _is_on_trial(status, sums, scene.period)
    for k in range(scene.band_count if muted or status.quiet >= _HOLD else 0):
        band(scene, k).gain = _MUTED if muted else 1.0
    return not (muted or status.has_echo)


def _update_envelopes(scene: Scene) -> Sums:
    status, period, first, last = pointer(scene.status, Status), scene.period, 0, scene.blocks - 1
    if scene.found:
        first, last = max(scene.lag - int(_EARLY / period + 0.5), 0), min(scene.lag + int(_LATE / period + 0.5), last)
    for age in range(first, last + 1):
        powers = x_powers(scene, age)
        for k in range(scene.band_count):
            band(scene, k).x = max(band(scene, k).x * (age > first), powers[k])
    d = e = noise = x = x_at_lag = x_envelope = y_envelope = correlation = 0.0
    faint = 0.0
    for k in range(scene.band_count):
        faint += _FAINT_BAND * band(scene, k).y_envelope
    d_sum, x_sum, weight, powers = _TINY, _TINY, 1.0, x_powers(scene, scene.lag)
    decay, smoothing = _left(period, _ENVELOPE_TIME), _left(period, _SMOOTHING)
    fall, rise = _left(period, _NOISE_FALL), 1 / _left(period, _NOISE_RISE)
    for k in range(scene.band_count):
        b = band(scene, k)
        b.x_envelope, b.y_envelope = max(b.x, decay * b.x_envelope), max(b.y, decay * b.y_envelope)
        b.y_tail = b.y + _left(period, _TAIL_TIME) * (b.y_tail - b.y)
        if b.d:  # A gap in d says nothing of the noise.
            b.smoothed = b.e + smoothing * (b.smoothed - b.e)
            b.noise = min(rise * b.noise, b.smoothed + fall * max(b.noise - b.smoothed, 0.0)) if b.noise else b.e
        d, e, noise, x, x_at_lag = d + b.d, e + b.e, noise + _NOISE_MARGIN * b.noise, x + b.x, x_at_lag + powers[k]
        x_envelope, y_envelope = x_envelope + b.x_envelope, y_envelope + b.y_envelope
        share = b.y / (b.y + b.d + _NOISE_MARGIN * b.noise + faint + _TINY)
        correlation += share * (b.d - b.raw - b.y) / (2 * math.sqrt(b.raw * b.y) + 1e-6 * b.d + _TINY)
        d_sum, x_sum, weight = d_sum + b.d_sum, x_sum + b.x_sum, weight + share
    status.x_peak = min(max(x, status.x_peak * _left(period, _PEAK_TIME)), _PEAK_RANGE * x_envelope)
    status.x_envelope = max(x_at_lag, decay * status.x_envelope)
    status.dd = d + _left(period, _ERLE_TIME) * (status.dd - d)
    status.ee = e + _left(period, _ERLE_TIME) * (status.ee - e)
    return Sums(d, noise, x, x_at_lag, x_envelope, y_envelope, d_sum / x_sum, correlation / weight)


def _is_on_trial(status: Status, sums: Sums, period: float) -> bool:
    if sums.x > _NEW_LEVEL * status.tried_level:
        status.tried_level, status.trial, status.has_sounded = sums.x, _TRIAL, 0
    status.has_sounded |= sums.d > _FAINTEST_ECHO * sums.x
    pace = 1.0 if status.has_sounded and status.dd < _SOME_ERLE * status.ee else _SLOW_PACE
    if 0 < status.trial <= period * pace:
        status.tried_level = max(status.tried_level, sums.x)
    status.trial, status.doubt = max(status.trial - period * pace, 0.0), _MOST_DOUBT
    return status.trial > 0 and sums.d < _LOUDEST_ECHO * sums.x


def _detect_talker(scene: Scene, status: Status, sums: Sums) -> None:
    """Update the estimates of the echo and the hangover, and set the Wiener gains."""
    period, count = scene.period, scene.band_count
    status.pause = 0.0 if sums.x > _ACTIVE * status.x_peak else status.pause + period
    status.correlation = sums.correlation + _left(period, _CORRELATION_TIME) * (status.correlation - sums.correlation)
    is_suspect = max(abs(status.correlation), abs(sums.correlation)) > _SUSPECT
    talking = status.hangover > 0 and _ECHO_MISSING < status.correlation < _ECHO_LOUDER
    talking &= not is_suspect or status.talk > _PROBATION
    status.talk = (status.talk + period) * talking
    if not talking and (is_suspect or status.pause > _PAUSE):
        status.doubt = _MOST_DOUBT
    loudest = status.echo + sums.y_envelope + sums.d * (not talking)
    active = sums.x_at_lag > _ACTIVE * status.x_peak and loudest > sums.noise
    kept, weight = _left(period, _COUPLING_TIME), 1 / (sums.x_envelope + sums.d / _LOUDEST_ECHO + _TINY)
    rise, fall = 1 / _left(period, _TALKING_RISE if talking else _LEAK_RISE), _left(period, _LEAK_FALL)
    quick_fall = _left(period, _QUICK_FALL)
    spread_echo = _DOUBT_SPREAD * sums.coupling * sums.x_envelope
    excess = shares = heard = status.echo = 0.0
    total = _TINY
    for k in range(count):
        b = band(scene, k)
        x, noise = b.x_envelope + _X_SPREAD * sums.x_envelope, _NOISE_MARGIN * b.noise
        if active and not talking:
            b.d_sum, b.x_sum = kept * b.d_sum + weight * max(b.d - b.noise, 0.0), kept * b.x_sum + weight * x
        echo = x * (b.d_sum / b.x_sum if b.x_sum > _TINY else 1.0)
        residual = b.leak * (b.y_envelope + _TAIL_WEIGHT * b.y_tail + _Y_SPREAD * sums.y_envelope)
        if active and b.smoothed > residual + b.noise:
            b.leak, b.falling = min(b.leak * rise, MOST_LEAK), 0.0
        elif active and residual > b.noise:
            b.leak, b.falling = (
                max(b.leak * (quick_fall if b.falling > _LATEST else fall), _LEAST_LEAK),
                b.falling + period,
            )
        if k:  # The lowest band holds rumble and hum, and little speech.
            beyond = max(b.e - _LEAK_MARGIN * residual - status.doubt * (echo + spread_echo) - noise, 0.0)
            excess, total, shares = excess + beyond, total + b.e, shares + beyond / (b.e + _TINY)
        heard, status.echo = heard + max(b.smoothed - noise, 0.0), status.echo + echo
        b.gain = max(1 - _OVERSUBTRACTION * residual / (b.e + _TINY), _LEAST_WIENER)
    if active:
        # Echo that has not arrived yet must not count as cancelled.
        due = status.echo * status.x_envelope / (sums.x_envelope + _TINY)
        seen = _DOUBT_MARGIN * heard / (due + _TINY) + _LEAST_LEAK
        if seen < status.doubt:
            status.doubt = seen * (status.doubt / seen) ** _left(period, _DOUBT_FALL)
        status.doubt *= _left(period, _DOUBT_TIME)
    talks = excess / total + _BAND_WEIGHT * shares / count > (_SUSTAIN if talking else _ONSET)
    status.hangover = _HANGOVER if talks else max(status.hangover - period, 0.0) * talking
    is_audible = sums.x > 0 and _LEAK_MARGIN * (status.echo + sums.y_envelope) > sums.noise
    status.quiet = 0.0 if is_audible else status.quiet + period


def _left(period: float, time: float) -> float:
    """The share that is left after a period, of what decays with this time constant."""
    return time / (time + period)
