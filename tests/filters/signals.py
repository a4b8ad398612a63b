"""Generated signals and measures that the library's tests share."""

import numpy as np
import pytest
from scipy.signal import lfilter

from momentap.rules import RULES

DTYPES = ["float64", "float32", "complex128", "complex64"]
every_rule = pytest.mark.parametrize("rule", sorted(RULES.built_in))


def noise(rng, shape, dtype="float64"):
    """White noise of unit power."""
    real = rng.standard_normal(shape)
    return (real + 1j * rng.standard_normal(shape)) / np.sqrt(2) if np.dtype(dtype).kind == "c" else real


def response(rng, taps, dtype="float64"):
    """A decaying impulse response of unit energy."""
    h = noise(rng, taps, dtype) * np.exp(-3 * np.arange(taps) / taps)
    return h / np.linalg.norm(h)


def system(n, taps, *, seed=0, dtype="float64", colour=0.0, noise_level=0.01):
    """x, d = h*x + noise, and h."""
    rng = np.random.default_rng(seed)
    h = response(rng, taps, dtype)
    x = lfilter([np.sqrt(1 - colour**2)], [1, -colour], noise(rng, n, dtype))
    return x, lfilter(h, 1, x) + noise_level * noise(rng, n, dtype), h


def speech_like(rng, n, syllable=2000):
    """Resonant bursts at changing levels, with pauses 60 dB down."""
    bursts = []
    for _ in range(n // syllable + 1):
        pole = 0.93 * np.exp(1j * rng.uniform(0.15, 1.5))
        burst = lfilter([1], np.poly([pole, pole.conjugate()]).real, rng.standard_normal(syllable))
        level = 10 ** rng.uniform(-0.7, 0) if rng.random() < 0.7 else 0
        bursts.append(burst / burst.std() * (level * np.hanning(syllable) + 1e-3))
    return np.concatenate(bursts)[:n]


def db(top, bottom):
    """The power of one signal over another's."""
    top, bottom = (np.sum(np.abs(np.asarray(signal, complex)) ** 2) for signal in (top, bottom))
    return 10 * np.log10((top + 1e-300) / (bottom + 1e-300))


def in_chunks(f, x, d, cuts, between=lambda f: f):
    """y and e from one call for each chunk, and the filter at the end."""
    pieces = []
    for xs, ds in zip(np.split(x, cuts), np.split(d, cuts), strict=True):
        pieces.append(f.process(xs, ds))
        f = between(f)
    return *(np.concatenate(signal) for signal in zip(*pieces, strict=True)), f


def errors(f, x, d):
    """e, lined up with d."""
    padding = [(0, f.latency)] + [(0, 0)] * (np.ndim(x) - 1)
    return f.process(np.pad(x, padding), np.pad(d, (0, f.latency)))[1][f.latency :]
