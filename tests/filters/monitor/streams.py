"""Stationary streams whose misadjustment is known, for the monitor's validation and its tests."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import toeplitz
from scipy.signal import lfilter, oaconvolve

import momentap as mt


def ar(rng, count, pole):
    """Gaussian AR(1) noise of unit power."""
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(count + 200))[200:]


def response(rng, taps):
    weights = rng.standard_normal(taps)
    return weights / np.linalg.norm(weights)


def through(weights, x):
    return (np.convolve if len(weights) < 100 else oaconvolve)(x, weights)[: len(x)]


@dataclass(frozen=True)
class Case:
    """An unknown response, AR(1) input and AR(1) noise, and the step that small-step theory gives for a goal."""

    taps: int
    input_pole: float = 0.0
    noise_pole: float = 0.0
    momentum: float = 0.0
    misadjustment: float = 0.005
    noise: float = 0.1

    @cached_property
    def r(self):
        return toeplitz(self.input_pole ** np.arange(self.taps))

    @property
    def colour(self):
        """tr S/(σ² tr R), the sum over all lags of the two correlations' product."""
        both = self.input_pole * self.noise_pole
        return (1 + both) / (1 - both)

    @property
    def time_constant(self):
        """Of an average mode. The slowest takes (1 + pole)/(1 - pole) times as long."""
        return self.taps * self.colour / (2 * self.misadjustment)

    def rule(self):
        step = (1 - self.momentum) / self.time_constant
        return mt.Momentum(step=step, momentum=self.momentum) if self.momentum else mt.LMS(step=step)

    def signals(self, seed, count):
        """x, d and the true weights."""
        rng = np.random.default_rng(seed)
        x, weights = ar(rng, int(count), self.input_pole), response(rng, self.taps)
        return x, through(weights, x) + self.noise * ar(rng, len(x), self.noise_pole), weights

    def run(self, seed, count, rule=None, **settings):
        """The filter after `count` samples, and its true misadjustment and covariance over the later half."""
        x, d, truth = self.signals(seed, count)
        f = mt.Filter(self.taps, rule or self.rule(), **settings)
        errors = np.array([f.weights - truth for _ in feed(f, x, d, len(x) // 400)])[200:]
        excess = np.sum(errors @ self.r * errors, axis=1).mean()
        return f, excess / self.noise**2, np.sum(errors**2, axis=1).mean()


def feed(f, x, d, chunk):
    """Process the signals piece by piece, and pause after each."""
    for start in range(0, len(d), int(chunk)):
        f.process(x[start : start + int(chunk)], d[start : start + int(chunk)])
        yield f
