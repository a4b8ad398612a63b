"""How well the filters do with no numbers given."""

import numpy as np
import pytest
import soundfile
import soxr
from scipy.linalg import solve, toeplitz
from scipy.signal import fftconvolve, lfilter

import momentap as mt
from tests.filters.echoes import g168_paths
from tests.filters.signals import db, noise, response, speech_like, system
from tests.support import DATA, needs_data


@pytest.mark.parametrize(("taps", "level", "noise_level"), [(16, 1e-3, 0.1), (32, 1e4, 1), (128, 1, 0.01)])
def test_adaptive_momentum_comes_close_to_least_squares(taps, level, noise_level):
    n, r = 10**6, toeplitz(0.9 ** np.arange(taps))
    x, d, h = system(n, taps, colour=0.9, noise_level=noise_level)
    f = mt.Filter(taps, mt.AdaptiveMomentum(), monitor=False)
    f.process(level * x, level * d)
    unexplained = d - fftconvolve(h, x)[:n]
    best = solve(r, [unexplained[lag:] @ x[: n - lag] / n for lag in range(taps)])
    assert (f.weights - h) @ r @ (f.weights - h) < 2 * best @ r @ best


def late_reduction(rule, x, h):
    y = lfilter(h, 1, x)
    d, half = y + 0.01 * y.std() * noise(np.random.default_rng(1), len(x)), len(x) // 2
    return db(d[half:], mt.Filter(128, rule, monitor=False).process(x, d)[1][half:])


@pytest.mark.parametrize("rule", ["nlms", "lms", "momentum", "adaptive_momentum"])
class TestSpeechWithPauses:
    def test_generated(self, rule):
        rng = np.random.default_rng(0)
        assert late_reduction(rule, speech_like(rng, 160_000), response(rng, 100)) > 30

    @needs_data
    def test_through_every_g168_path(self, rule):
        clips = [soxr.resample(soundfile.read(path)[0], 16_000, 8000) for path in sorted(DATA.glob("speech/*.wav"))]
        x = np.concatenate([np.pad(clip, (0, 4000)) for clip in clips])
        assert min(late_reduction(rule, x, h) for h in g168_paths()) > 30

    def test_holds_through_a_talker(self, rule):
        rng = np.random.default_rng(2)
        x, talker = speech_like(rng, 120_000), np.pad(speech_like(rng, 20_000), (100_000, 0))
        y, talk = lfilter(response(rng, 100), 1, x), slice(100_000, None)
        near = talker + 0.01 * y.std() * noise(rng, len(x))
        e = mt.Filter(128, rule, monitor=False).process(x, y + near)[1]
        assert db(y[talk], (e - near)[talk]) > 15


def test_adaptive_momentum_follows_a_new_system_however_long_it_has_run():
    f = mt.Filter(128, mt.AdaptiveMomentum(), monitor=False)
    f.process(*system(500_000, 128, colour=0.7)[:2])
    x, d, _ = system(30_000, 128, colour=0.7, seed=1)
    assert db(d[-5000:], f.process(x, d)[1][-5000:]) > 30
