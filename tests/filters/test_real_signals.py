"""The inputs that break adaptive filters in real use, for every rule with no arguments."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

import momentap as mt
from tests.filters.signals import db, errors, every_rule, noise, system

TAPS, N = 32, 40_000
LATE = slice(-N // 4, None)
pytestmark = every_rule


@pytest.fixture(params=["float64", "float32"])
def make(rule, request):
    return lambda: mt.Filter(TAPS, rule, dtype=request.param, monitor=False)


@pytest.fixture
def signals():
    return system(N, TAPS, colour=0.5)


@pytest.fixture
def converged(make, signals):
    f = make()
    errors(f, *signals[:2])
    return f


def test_full_scale_int16_equals_floats(make, signals):
    x, d = (np.clip(signal * 12_000, -32768, 32767).astype(np.int16) for signal in signals[:2])
    e = errors(make(), x, d)
    assert_array_equal(e, errors(make(), x.astype(float), d.astype(float)))
    assert db(d[LATE], e[LATE]) > 15


def test_the_level_of_neither_signal_matters(make, signals):
    x, d, _ = signals
    usual = db(d[LATE], errors(make(), x, d)[LATE])
    assert usual > 30
    for a, b in [(1e3, 1e3), (1e-3, 1e-3), (1e3, 1), (1e-3, 1), (1, 1e3), (1, 1e-3), (1e-6, 1e4)]:
        assert db(b * d[LATE], errors(make(), a * x, b * d)[LATE]) == pytest.approx(usual, abs=1)


def test_digital_silence_holds_the_weights(converged, signals):
    x, d, h = signals
    rest = np.zeros(TAPS)
    converged.process(np.r_[x[:999], rest], lfilter(h, 1, np.r_[x[:999], rest]), adapt=False)
    assert not converged.process(np.zeros(500_000), np.zeros(500_000))[1][converged.latency :].any()
    assert db(h, converged.weights - h) > 30
    assert db(d[:2000], errors(converged, x, d)[:2000]) > 30


def test_silence_from_the_start(make, signals):
    x, d = (np.r_[np.zeros(100_000), signal] for signal in signals[:2])
    assert db(d[LATE], errors(make(), x, d)[LATE]) > 30


@pytest.mark.parametrize("quiet", [1e-2, 1e-4, 1e-7])
@pytest.mark.parametrize("before", [0, N], ids=["from the start", "after converging"])
def test_a_quiet_reference_under_noise_does_no_harm(make, signals, before, quiet):
    rng, (x, _, h), pause = np.random.default_rng(1), signals, slice(before, before + 200_000)
    x = np.r_[x[:before], quiet * noise(rng, 200_000), x]
    d = lfilter(h, 1, x) + 0.01 * noise(rng, len(x))
    e, onset = errors(make(), x, d), slice(pause.stop, pause.stop + 500)
    assert db(e[pause], d[pause]) < 0.1
    assert db(d[onset], e[onset]) > (15 if before else -1)
    assert db(d[LATE], e[LATE]) > 30


def test_loud_then_70_db_quieter_stays_converged(make, signals):
    rng, (x, _, h) = np.random.default_rng(2), signals
    level = np.repeat([1, 10**-3.5], N)
    x = np.tile(x, 2) * level
    d = lfilter(h, 1, x) + 0.01 * level * noise(rng, 2 * N)
    e = errors(make(), x, d)
    assert all(db(d[at : at + 2000], e[at : at + 2000]) > 25 for at in range(N + 1000, 2 * N - 2000, 2000))


@pytest.mark.parametrize("when", [5, N // 2])
@pytest.mark.parametrize("where", ["x", "d", "both"])
def test_recovers_from_a_click(make, where, when):
    x, d, h = system(2 * N, TAPS, colour=0.5)
    click = np.where(np.arange(2 * N) == when, 1e4, 0)
    x, d = {"x": (x + click, d), "d": (x, d + click), "both": (x + click, d + lfilter(h, 1, click))}[where]
    e = errors(make(), x, d)
    assert np.abs(e).max() < 1e5
    assert db(d[LATE], e[LATE]) > 30


@pytest.mark.parametrize(("a", "b"), [(1e3, 1e3), (1e3, 1), (1e-3, 1), (1, 1e3), (1, 1e-3), (1, 2), (1, -1)])
def test_recovers_from_a_jump_in_level(make, a, b):
    x, d, _ = system(3 * N, TAPS, colour=0.5)
    x[N:] *= a
    d[N:] *= b
    e = errors(make(), x, d)
    assert np.abs(e).max() < 10 * np.abs(d).max()
    assert db(d[LATE], e[LATE]) > 28


def test_follows_a_new_system(converged):
    x, d, _ = system(2 * N, TAPS, seed=9, colour=0.5)
    assert db(d[LATE], errors(converged, x, d)[LATE]) > 30


def test_a_tone_and_a_constant_leave_it_sane(make):
    t = np.arange(N)
    for x in (np.sin(0.05 * t), np.ones(N)):
        d = 0.5 * np.roll(x, 3) + 0.01 * noise(np.random.default_rng(3), N)
        f = make()
        assert db(d[LATE], errors(f, x, d)[LATE]) > 20
        assert np.abs(f.weights).max() < 10
