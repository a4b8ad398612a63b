"""The default rule, against what an expert gets by tuning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import momentap as mt
from tests.filters.signals import db, in_chunks, noise, response, speech_like, system

TAPS, N = 64, 80_000


def late_reduction(f, x, d):
    return db(d[N // 2 :], f.process(x, d)[1][N // 2 :])


@pytest.mark.parametrize("reach", [0, 0.05, 0.5])
@pytest.mark.parametrize("kind", ["white", "speech"])
def test_is_within_a_decibel_of_the_best_tuned_filter(kind, reach):
    rng = np.random.default_rng(0)
    x = noise(rng, N) if kind == "white" else speech_like(rng, N)
    x, share = x / x.std(), reach * np.sin(np.pi * np.arange(N) / N) ** 2
    d = (1 - share) * lfilter(response(rng, TAPS), 1, x) + share * lfilter(response(rng, TAPS), 1, x)
    d += 0.03 * d.std() * noise(rng, N)
    tuned = [mt.NLMS(step=step, eps=0.02 * TAPS) for step in (0.01, 0.03, 0.1, 0.3, 0.6, 1)]
    tuned += [mt.RLS(forgetting=1 - 1 / (TAPS * memory), delta=1) for memory in (4, 16, 128)]
    best = max(late_reduction(mt.Filter(TAPS, rule, monitor=False), x, d) for rule in tuned)
    for settings in ({}, {"preset": "identify"}):
        assert late_reduction(mt.Filter(TAPS, monitor=False, **settings), x, d) > best - 1


@pytest.mark.parametrize("taps", [32, 700])
def test_colour_does_not_slow_it(taps):
    x, d, h = system(25 * taps, taps, colour=0.95)
    f = mt.Filter(taps, monitor=False)
    f.process(x, d)
    assert db(h, f.weights - h) > 30


def test_finds_the_wiener_solution_where_whitening_both_signals_would_not():
    signal = lfilter([1], [1, -1.2, 0.6], noise(np.random.default_rng(1), 30_001))
    f = mt.Filter(4, monitor=False)
    f.process(signal[:-1], signal[1:])
    assert_allclose(f.weights, [1.2, -0.6, 0, 0], atol=0.05)


def test_inputs_may_have_any_units():
    rng, units = np.random.default_rng(2), np.array([1e-5, 1, 1e4])
    x = noise(rng, (3000, 3))
    f = mt.Filter(2, inputs=3, monitor=False)
    f.process(x * units, x @ [1, -2, 3] + 0.01 * noise(rng, 3000))
    assert f.weights[0] * units == pytest.approx([1, -2, 3], abs=0.005)


def test_a_long_filter_gives_the_same_bits_under_any_chunking():
    x, d, _ = system(10_000, 2100, colour=0.8)
    _, e, _ = in_chunks(mt.Filter(2100, monitor=False), x, d, [1, 3, 77, 4100, 4103, 8200], mt.Filter.copy)
    assert_array_equal(e, mt.Filter(2100, monitor=False).process(x, d)[1])


def test_with_a_number_it_is_nlms_and_retuning_goes_both_ways():
    x, d, h = system(9000, 16, colour=0.5)
    given = mt.Filter(16, {"step": 0.3}).process(x, d)
    assert_array_equal(given, mt.Filter(16, mt.NLMS(step=0.3)).process(x, d))
    f = mt.Filter(16)
    f.process(x[:3000], d[:3000])
    twin = mt.Filter(16, mt.NLMS(step=0.3, eps=0.1))
    twin.process(x[:3000], d[:3000], adapt=False)
    twin.weights = f.weights
    f.retune(step=0.3, eps=0.1)
    f = mt.Filter.restore(f.snapshot())
    assert_allclose(f.process(x[3000:6000], d[3000:6000]), twin.process(x[3000:6000], d[3000:6000]), atol=1e-12)
    f.retune(step=None, eps=None)
    f.process(x[6000:], d[6000:])
    assert f.config == mt.Filter(16).config
    assert db(h, f.weights - h) > 50


def test_nlms_with_a_step_alone_is_not_louder_than_d_when_x_begins():
    rng = np.random.default_rng(3)
    x = np.r_[1e-3 * noise(rng, 4000), speech_like(rng, 30_000)]
    d = lfilter(response(rng, 256), 1, x) + 0.1 * noise(rng, len(x))
    assert db(d, mt.Filter(256, mt.NLMS(step=0.2), monitor=False).process(x, d)[1]) > 0


def test_nlms_with_a_step_alone_keeps_good_weights_when_x_becomes_loud():
    rng = np.random.default_rng(4)
    x = np.r_[0.01 * noise(rng, 40_000), noise(rng, 500)]
    d = lfilter(response(rng, 256), 1, x) + 1e-6 * noise(rng, len(x))
    assert db(d[-500:], mt.Filter(256, mt.NLMS(step=0.5), monitor=False).process(x, d)[1][-500:]) > 40
