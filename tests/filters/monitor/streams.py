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


def syllables(rng, count):
    """Like speech, at unit power: sounds of 800 samples, each with its own level and resonance, and some pauses."""
    sounds = []
    for _ in range(-(-count // 800)):
        angle, level = rng.uniform(0.1, 1.5), rng.choice([0.03, 0.3, 1, 2])
        sound = lfilter([1], [1, -1.8 * np.cos(angle), 0.81], rng.standard_normal(800))
        sounds.append(level * np.hanning(800) * sound / sound.std())
    x = np.concatenate(sounds)[:count]
    return x / x.std()


def gliding(rng, x, taps, reach, period=160_000):
    """x through a response that moves `reach` of the way to another and back in each period."""
    share = reach * np.sin(np.pi * np.arange(len(x)) / period) ** 2
    return (1 - share) * through(response(rng, taps), x) + share * through(response(rng, taps), x)


def walking(rng, x, taps, spread):
    """x through a response whose taps each take a random step of this size at every sample."""
    weights = response(rng, taps) + spread * np.cumsum(rng.standard_normal((len(x), taps)), axis=0)
    return np.sum(weights * np.lib.stride_tricks.sliding_window_view(np.pad(x, (taps - 1, 0)), taps)[:, ::-1], axis=1)


def judged(f, x, clean, noise, every=8000):
    """The reports of the later half of a run, each with the misadjustment that there really was over its window."""
    d, excess, seen = clean + noise, np.zeros(len(x)), []
    for start in range(0, len(x), every):
        piece = slice(start, start + every)
        excess[piece] = abs(f.process(x[piece], d[piece])[1] - noise[piece]) ** 2 / np.mean(abs(noise) ** 2)
        if 2 * start >= len(x):
            report = f.report()
            seen.append((report, excess[report.position - (report.window or every) : report.position].mean()))
    return seen


def advised(f, x, d, every=40_000):
    """The error's power over the later half of a run in which every suggestion is taken, in decibels."""
    errors = []
    for start in range(0, len(d), every):
        errors.append(f.process(x[start : start + every], d[start : start + every])[1])
        if suggestion := f.report().suggestion:
            f.retune(**suggestion.changes)
    return late_db(np.concatenate(errors))


def late_db(e):
    return 10 * np.log10(np.mean(e[len(e) // 2 :] ** 2))
