"""Runs the block-exact and the direct engine side by side."""

from unittest import mock

import numpy as np
from scipy.signal import fftconvolve

import momentap as mt
from momentap.engine.time import recursion
from tests.filters.signals import noise, response


def direct_engine():
    """While this holds, new filters take each sample by itself, with no look-ahead and no far taps."""
    return mock.patch.multiple(recursion, split=lambda rule, sizes: (sizes.taps, 0), looks_ahead=lambda sizes: False)


def direct_twin(taps, rule):
    with direct_engine():
        return mt.Filter(taps, rule, monitor=False)


def largest_difference(rule, taps, samples, seed):
    """The largest gap in e, for signals of unit power, over random chunks, holds, retunes, restores and levels."""
    rng = np.random.default_rng(seed)
    levels = np.repeat(10.0 ** rng.choice([0, 0, -1, -4], samples // 5000 + 1), 5000)[:samples]
    x = levels * noise(rng, samples)
    d = fftconvolve(x, response(rng, taps))[:samples] + 0.01 * levels * noise(rng, samples)
    block, direct, at, worst = mt.Filter(taps, rule, monitor=False), direct_twin(taps, rule), 0, 0.0
    while at < samples:
        piece, adapt = slice(at, at + int(2 ** rng.uniform(0, 14))), rng.random() > 0.1
        gap = block.process(x[piece], d[piece], adapt=adapt)[1] - direct.process(x[piece], d[piece], adapt=adapt)[1]
        at, worst = piece.stop, max(worst, np.abs(gap).max())
        if rng.random() < 0.2:
            block = mt.Filter.restore(block.snapshot())
        if rng.random() < 0.1 and rule.step:
            step = rule.step * rng.uniform(0.3, 1)
            block.retune(step=step)
            direct.retune(step=step)
    return max(worst, np.abs(block.weights - direct.weights).max())
