"""Seeded scenarios with a known right verdict, for the monitor's validation and its tests.

Each takes a setting and a seed, and returns whether the monitor got the whole run right.
"""

from dataclasses import dataclass

import numpy as np

import momentap as mt
from tests.filters.monitor.streams import ar, feed, response, through

ALARMS = {"changed", "diverging", "unrelated"}


@dataclass(frozen=True)
class Setting:
    """A filter on AR(1) input with 30 dB less noise. Without a load μ_eff tr R it chooses its own step."""

    taps: int
    pole: float = 0.0
    momentum: float = 0.0
    load: float | None = 0.02

    def filter(self, load=None):
        load = load or self.load
        step = load and load / self.taps * (1 - self.momentum)
        usual = mt.LMS(step=step) if step else mt.NLMS()
        return mt.Filter(self.taps, mt.Momentum(step=step, momentum=self.momentum) if self.momentum else usual)

    @property
    def time_constant(self):
        """Of an average mode."""
        return int(self.taps / (self.load or (0.2 if self.momentum else 0.5)))

    @property
    def settling(self):
        """Samples after which even the slowest mode has settled."""
        return max(int(15 * self.time_constant * (1 + self.pole) / (1 - self.pole)), 16_000)

    def signals(self, rng, count):
        x = ar(rng, count, self.pole)
        return x, through(response(rng, self.taps), x), 0.03 * rng.standard_normal(count)

    def settled(self, rng, more):
        """A filter that has settled, and x, the system's output and the noise from there on."""
        f, (x, y, noise), n = self.filter(), self.signals(rng, self.settling + more), self.settling
        f.process(x[:n], (y + noise)[:n])
        return f, x[n:], y[n:], noise[n:]


def states(f, x, d, count=40):
    return [f.report().state for _ in feed(f, x, d, len(d) // count)]


def idle(setting, rng):
    """x falls silent."""
    f, x, _, noise = setting.settled(rng, 20_000)
    return states(f, 0 * x, noise)[-1] == "idle"


def converging(setting, rng):
    """One time constant from the start."""
    x, y, noise = setting.signals(rng, setting.time_constant)
    return set(states(setting.filter(), x, y + noise, 4)) == {"converging"}


def steady(setting, rng):
    """No alarm from the start, and always steady once settled."""
    x, y, noise = setting.signals(rng, 4 * setting.settling)
    seen = states(setting.filter(), x, y + noise, 200)
    return not ALARMS & set(seen) and set(seen[50:]) == {"steady"}


def changed(setting, rng):
    """The response is replaced: noticed within a time constant, or a few thousand samples, and steady again later."""
    n = max(setting.time_constant, 4096, 10 * setting.taps)
    f, x, _, noise = setting.settled(rng, n + setting.settling)
    d = through(response(rng, setting.taps), x) + noise
    first, later = states(f, x[:n], d[:n]), states(f, x[n:], d[n:])
    return "changed" in first and later[-1] == "steady" and not {"diverging", "unrelated"} & set(first + later)


def diverging(setting, rng):
    """The step is raised by 2% at a time until the filter fails, and the warning comes first."""
    x, y, noise = setting.signals(rng, 400 * max(setting.taps, 64))
    f, warned = setting.filter(0.5), False
    try:
        for _ in feed(f, x, y + noise, max(setting.taps, 64) // 2):
            warned = f.report().state == "diverging"
            f.retune(step=1.02 * f.config.rule.step)
    except mt.DivergenceError:
        return warned
    return False


def unrelated(setting, rng):
    """d is coloured like x, but independent of it."""
    x, d = ar(rng, setting.settling, setting.pole), ar(rng, setting.settling, setting.pole)
    return set(states(setting.filter(), x, d)[20:]) == {"unrelated"}


def noise_burst(setting, rng):
    """Noise as loud as the signal comes and goes, which is no change of the system."""
    f, x, y, noise = setting.settled(rng, setting.settling)
    noise[: len(x) // 8] *= 30
    return not {"changed", "diverging"} & set(states(f, x, y + noise))


def level_drop(setting, rng):
    """x becomes 20 dB quieter, which is none either."""
    n = setting.settling
    x, weights = ar(rng, 2 * n, setting.pole) * np.repeat([1, 0.1], n), response(rng, setting.taps)
    return not ALARMS & set(states(setting.filter(), x, through(weights, x) + 0.003 * rng.standard_normal(2 * n), 80))


SCENARIOS = (idle, converging, steady, changed, diverging, unrelated, noise_burst, level_drop)
