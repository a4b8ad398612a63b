"""Radio links whose symbols are known, and judging an equaliser's output by them."""

from typing import NamedTuple

import numpy as np
from scipy import signal


def square(side):
    points = np.array([complex(a, b) for a in range(1 - side, side, 2) for b in range(1 - side, side, 2)])
    return points / np.sqrt(np.mean(np.abs(points) ** 2))


POINTS = {
    "bpsk": np.array([1, -1], complex),
    "qpsk": square(2),
    "psk8": 1j ** (np.arange(8) / 2),
    "qam16": square(4),
    "qam64": square(8),
}


def echoes(rng):
    """Five paths with a power of 1 in all, and no null deeper than 14 dB."""
    while True:
        paths = rng.standard_normal((5, 2)) @ [1, 1j] * [0.3, 1, 0.5, 0.3, 0.15]
        if np.abs(np.fft.fft(paths / np.linalg.norm(paths), 256)).min() > 0.2:
            return paths / np.linalg.norm(paths)


def link(points, count, seed=0, *, snr=30, offset=0.0, samples=1, lag=0, paths=None):
    """The symbols sent and the signal received. Two samples a symbol have a raised-cosine pulse, at any timing."""
    rng = np.random.default_rng(seed)
    sent = rng.choice(POINTS[points] if isinstance(points, str) else points, count)
    response = echoes(rng) if paths is None else paths
    if samples == 2:
        t = np.arange(-16, 17) / 2 + rng.random()
        response = np.convolve(response, np.sinc(t) * np.cos(0.35 * np.pi * t) / (1 - (0.7 * t) ** 2))
    x = np.r_[np.zeros(lag * samples), signal.upfirdn(response, sent, samples)][: count * samples]
    x = x / x.std() * np.exp(2j * np.pi * (offset * np.arange(len(x)) / samples + rng.random()))
    return sent, x + 10 ** (-snr / 20) / np.sqrt(2) * rng.standard_normal((len(x), 2)) @ [1, 1j]


class Match(NamedTuple):
    db: float
    delay: int
    #: In eighths of a turn.
    rotation: int


def match(y, sent, start, stop):
    """How far the error of y[start:stop] is below the symbols, at the best delay and rotation."""
    y, delayed = y[start:stop], [sent[start - lag : stop - lag] for lag in range(min(start, 300) + 1)]
    delay = int(np.argmax([abs(np.vdot(each, y)) for each in delayed]))
    rotation = round(np.angle(np.vdot(delayed[delay], y)) * 4 / np.pi) % 8
    error = y / 1j ** (rotation / 2) - delayed[delay]
    return Match(20 * np.log10(np.linalg.norm(delayed[delay]) / np.linalg.norm(error)), delay, rotation)


def best_db(x, sent, taps, delays):
    """What the best fixed equaliser of this length reaches, with no carrier offset."""
    rows = x.reshape(len(sent), -1)
    regressors = np.hstack([np.roll(rows, tap, axis=0) for tap in range(taps)])[400:]
    targets = np.column_stack([np.roll(sent, delay) for delay in delays])[400:]
    return -10 * np.log10(np.linalg.lstsq(regressors, targets)[1].min() / len(targets))
