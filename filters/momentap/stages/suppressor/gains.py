"""The suppressor's gain for each band of one block."""

import math

import numpy as np

from momentap.jit.vectors import Pointer, ahead, pointer
from momentap.state import Record

_TINY = 1e-60
_LOUDEST_ECHO = 100.0
_FAINT_ECHO = 1e-3
_NEW_LEVEL = 100.0
_TRIAL = 0.9
_QUIET_PACE = 0.4
_EVIDENT_ERLE = 3.0
_ERLE_TIME = 0.25
_EARLY = 0.06
_LATE = 0.03
_REVERBERATION = 0.08
_X_REVERBERATION = 0.08
_PEAK_TIME = 4.0
_ACTIVE = 0.003
_SMOOTHING = 0.025
_NOISE_FALL = 0.1
_NOISE_RISE = 2.0
_NOISE_MARGIN = 3.0
_COUPLING_TIME = 4.0
_SPREAD = 0.005
_X_SPREAD = 0.005
_X_SHARE = 0.1
_LEAK_RISE = 6.0
_LEAK_FALL = 6.0
_TALKING_RISE = 0.5
_OVERESTIMATE = 6.0
_MOST_DOUBT = 10.0
_DOUBT_PAUSE = 0.4
_DOUBT_FALL = 0.1
_DOUBT_MARGIN = 3.0
_DOUBT_TIME = 0.5
_MISMATCH = 0.25
_MISMATCH_TIME = 0.03
_ONSET = 0.5
_SUSTAIN = 0.25
_BAND_WEIGHT = 0.5
_HANGOVER = 0.25
_SUBTRACTION = 1.0
_LEAST_OPEN = 0.1
_FLOOR = 0.003
_HOLD = 1.0


class BandState(Record):
    smoothed: float
    noise: float
    y_envelope: float
    x_envelope: float
    d_sum: float
    x_sum: float
    leak: float


class Band(BandState):
    d: float
    e: float
    raw: float
    y: float
    gain: float


class Status(Record):
    x_peak: float
    tried_level: float
    trial: float
    heard: int
    dd: float
    ee: float
    echo: int
    doubt: float
    mismatch: float
    hangover: float
    quiet: float


class Scene(Record):
    period: float
    band_count: int
    blocks: int
    newest: int
    lag: int
    found: int
    x_powers: int
    bands: int
    status: int


_BAND_BYTES, _SINGLE = Band.dtype.itemsize, np.dtype(np.float32)


def band(scene: Scene, index: int) -> Band:
    return pointer(scene.bands + index * _BAND_BYTES, Band)


def x_powers(scene: Scene, age: int) -> Pointer:
    return ahead(
        pointer(scene.x_powers, _SINGLE), (scene.newest - age + scene.blocks) % scene.blocks * scene.band_count
    )


def set_gains(scene: Scene) -> bool:
    status, dt, count = pointer(scene.status, Status), scene.period, scene.band_count
    first, last = 0, scene.blocks - 1
    if scene.found:
        first, last = max(scene.lag - int(_EARLY / dt + 0.5), 0), min(scene.lag + int(_LATE / dt + 0.5), last)
    dd = ee = xx = yy = now = harm = weight = aligned = 0.0
    for k in range(count):
        b, x = band(scene, k), 0.0
        for age in range(first, last + 1):
            x = max(x, x_powers(scene, age)[k])
        b.x_envelope = max(x, b.x_envelope * _left(dt, _X_REVERBERATION))
        b.y_envelope = max(b.y, b.y_envelope * _left(dt, _REVERBERATION))
        b.smoothed = b.e + (b.smoothed - b.e) * _left(dt, _SMOOTHING)
        if b.smoothed < b.noise:
            b.noise = b.smoothed + (b.noise - b.smoothed) * _left(dt, _NOISE_FALL)
        else:
            b.noise = min(b.noise / _left(dt, _NOISE_RISE), b.smoothed) if b.noise > _TINY else b.smoothed
        dd, ee, xx, yy = dd + b.d, ee + b.e, xx + b.x_envelope, yy + b.y_envelope
        now += x
        aligned += x_powers(scene, min(scene.lag, last))[k]
        share = b.y / (b.y + b.d + _NOISE_MARGIN * b.noise + _TINY)
        harm += share * (b.raw - b.d) / (b.raw + b.d + _TINY)
        weight += share
    status.x_peak = max(now, status.x_peak * _left(dt, _PEAK_TIME))
    active = aligned > _ACTIVE * status.x_peak
    status.quiet = 0.0 if now > _ACTIVE * status.x_peak else status.quiet + dt
    status.dd = dd + (status.dd - dd) * _left(dt, _ERLE_TIME)
    status.ee = ee + (status.ee - ee) * _left(dt, _ERLE_TIME)
    status.echo |= scene.found | (status.dd > _EVIDENT_ERLE * status.ee + _TINY)
    if not status.echo:
        if now > _NEW_LEVEL * status.tried_level:
            status.tried_level, status.trial, status.heard = now, _TRIAL, 0
        status.heard |= dd > _FAINT_ECHO * now
        status.trial = max(status.trial - dt * (1.0 if status.heard else _QUIET_PACE), 0.0)
        status.doubt = _MOST_DOUBT
    status.mismatch = harm / (weight + 1) + (status.mismatch - harm / (weight + 1)) * _left(dt, _MISMATCH_TIME)
    if status.mismatch > _MISMATCH:
        status.doubt, status.hangover = _MOST_DOUBT, 0.0
    talking = status.hangover > 0
    if status.quiet > _DOUBT_PAUSE:
        status.doubt = _MOST_DOUBT

    excess = total = bands = echo = expected = 0.0
    for k in range(count):
        b = band(scene, k)
        if active and not talking:
            b.d_sum = b.d_sum * _left(dt, _COUPLING_TIME) + b.d
            b.x_sum = (
                b.x_sum * _left(dt, _COUPLING_TIME)
                + (b.x_envelope if scene.found else x_powers(scene, 0)[k])
                + _X_SPREAD * xx
            )
        whole = b.d_sum / (b.x_sum + _TINY) * (b.x_envelope + _X_SPREAD * xx)
        reference = b.y_envelope + _SPREAD * yy + _X_SHARE * whole
        residual = math.exp(b.leak) * reference
        if active and status.echo:
            if b.smoothed > residual + b.noise:
                b.leak = min(b.leak + dt * (_TALKING_RISE if talking else _LEAK_RISE), 2.0)
            elif residual > b.noise:
                b.leak = max(b.leak - dt * _LEAK_FALL, -12.0)
        bound = _OVERESTIMATE * residual + status.doubt * whole + _NOISE_MARGIN * b.noise
        left = max(b.e - bound, 0.0)
        if k:
            excess, total, bands = excess + left, total + b.e, bands + left / (b.e + _TINY)
        expected += whole
        echo += max(b.smoothed - _NOISE_MARGIN * b.noise, 0.0)
        b.gain = max(1 - _SUBTRACTION * residual / (b.e + _TINY), _LEAST_OPEN)
    if active and status.echo:
        seen = _DOUBT_MARGIN * echo / (expected + _TINY) + 1e-4
        if seen < status.doubt:
            status.doubt = seen * (status.doubt / seen) ** _left(dt, _DOUBT_FALL)
        status.doubt *= _left(dt, _DOUBT_TIME)
    evidence = (excess / (total + _TINY) + _BAND_WEIGHT * bands / count * 4) / (1 + _BAND_WEIGHT)
    status.hangover = _HANGOVER if evidence > (_SUSTAIN if talking else _ONSET) else max(status.hangover - dt, 0.0)
    if not status.echo:
        closed = status.trial > 0 and dd < _LOUDEST_ECHO * now
        status.hangover = 0.0
    else:
        closed = status.hangover == 0 and status.quiet < _HOLD
    if closed:
        for k in range(count):
            band(scene, k).gain = _FLOOR
    return not closed and (not status.echo or status.quiet >= _HOLD)


def _left(period: float, time: float) -> float:
    return time / (time + period)
