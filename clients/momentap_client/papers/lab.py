"""What the experiments share: seeded ensembles, and signals with known statistics."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from momentap import Filter, Momentum, theory
from momentap.formulas.arrays import Array

Source = Callable[[np.random.Generator, int], tuple[Array, Array]]
"""Makes so many samples of x and d."""

_BATCH = 1 << 20  # Samples held at once.


@dataclass(frozen=True)
class Finding:
    """One number, as simulated and as predicted."""

    quantity: str
    simulated: float
    theory: float


@dataclass(frozen=True)
class Lab:
    """Runs ensembles."""

    seed: int = 0
    scale: float = 1.0
    """Multiplies the number of runs."""

    def runs(self, nominal: int) -> int:
        return max(round(nominal * self.scale), 4)

    def weights(self, source: Source, trials: Sequence[tuple[Filter, Array]], runs: int) -> list[Array]:
        """Return the weights (runs, times, weights) of each trial: a filter, and the times to look at it.

        All trials get the same signals, which take longer to make than to filter.
        """
        samples = max(math.ceil(times[-1]) for _, times in trials)
        seeds = np.random.SeedSequence(self.seed).spawn(self.runs(runs))
        size, batches = max(_BATCH // samples, 1), []
        for first in range(0, len(seeds), size):
            signals = [source(np.random.default_rng(seed), samples) for seed in seeds[first : first + size]]
            batches.append([theory.simulate(f, signals, times).weights for f, times in trials])
        joined = map(np.concatenate, zip(*batches, strict=True))
        return [weights.reshape(*weights.shape[:2], -1) for weights in joined]


@dataclass(frozen=True)
class DelayLine:
    """A response to identify. The input and the noise are Gaussian AR(1) processes; the input's power is 1."""

    response: tuple[float, ...]
    pole: float = 0.0
    noise_pole: float = 0.0
    noise_power: float = 1.0

    def __call__(self, rng: np.random.Generator, samples: int) -> tuple[Array, Array]:
        x = _autoregression(rng, self.pole, samples)
        noise = math.sqrt(self.noise_power) * _autoregression(rng, self.noise_pole, samples)
        return x, np.convolve(x, self.response)[:samples] + noise

    @property
    def error(self) -> Array:
        """w − w* of a new filter."""
        return -np.array(self.response)

    def r(self) -> Array:
        return theory.input_covariance_from_spectrum(_spectrum(self.pole), len(self.response))

    def s(self, error: Array | None = None) -> Array:
        noise = self.noise_power * _spectrum(self.noise_pole)
        return theory.gradient_covariance_from_spectra(_spectrum(self.pole), noise, len(self.response), error)

    def modes(self) -> theory.Modes:
        return theory.Modes.from_matrices(self.r(), self.s(), self.noise_power, self.error)


def constant(step: float, momentum: float, taps: int = 1, inputs: int = 1) -> Filter:
    """Return momentum LMS at a constant step."""
    return Filter(taps=taps, inputs=inputs, rule=Momentum(step=step, momentum=momentum), monitor=False)


def _spectrum(pole: float) -> Array:
    return theory.power_spectrum(math.sqrt(1 - pole**2), [1, -pole], points=512)


def _autoregression(rng: np.random.Generator, pole: float, samples: int) -> Array:
    from scipy.signal import lfilter

    white = rng.standard_normal(samples)
    if not pole:
        return white
    gain = math.sqrt(1 - pole**2)
    white[0] /= gain  # Starts the process in its steady state.
    return np.asarray(lfilter([gain], [1, -pole], white))
