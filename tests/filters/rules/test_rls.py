"""RLS on the inputs that ruin its P matrix."""

import numpy as np
import pytest
from scipy.signal import butter, lfilter, sosfilt

import momentap as mt
from tests.filters.signals import db, noise, response, system

both_ways = pytest.mark.parametrize(
    "rule", [mt.RLS(), mt.RLS(forgetting=0.99), mt.RLS(forgetting=0.99, delta=0.01)], ids=repr
)


@both_ways
@pytest.mark.parametrize("scale", [1e-4, 1, 3e4])
@pytest.mark.parametrize("gap", ["silence", "tone", "constant", "whisper"])
def test_carries_on_after_input_that_excites_nothing(rule, gap, scale):
    rng, t = np.random.default_rng(0), np.arange(100_000)
    pause = {"silence": 0 * t, "tone": np.sin(0.3 * t), "constant": 1 + 0 * t, "whisper": 1e-9 * noise(rng, len(t))}
    x, h = scale * np.r_[noise(rng, 3000), pause[gap], noise(rng, 6000)], response(rng, 16)
    d = lfilter(h, 1, x) + 1e-3 * scale * noise(rng, len(x)) * (x != 0)
    f = mt.Filter(16, rule, monitor=False)
    e = f.process(x, d)[1]
    assert np.abs(e[3100:103_000]).max() < 0.1 * scale
    assert db(d[-3000:], e[-3000:]) > 55
    assert db(h, f.weights - h) > 55


@both_ways
def test_a_dead_input_does_not_stop_the_others(rule):
    x, d, _ = system(100_000, 4)
    f = mt.Filter(4, rule, inputs=2, monitor=False)
    assert db(d[-5000:], f.process(np.c_[x, 0 * x], d)[1][-5000:]) > 38
    assert not f.weights[:, 1].any()


def test_inputs_in_any_units_converge_alike():
    rng, units = np.random.default_rng(1), np.array([1e-5, 1, 1e4])
    x = noise(rng, (2000, 3))
    f = mt.Filter(1, "rls", inputs=3)
    f.process(x * units, x @ [1, -2, 3] + 0.01 * noise(rng, 2000))
    assert f.weights[0] * units == pytest.approx([1, -2, 3], abs=0.003)


@pytest.mark.parametrize("noise_level", [0.01, 1.0])
def test_is_as_good_as_least_squares_early_on(noise_level):
    chosen = textbook = 0
    for seed in range(5):
        x, d, h = system(1000, 32, seed=seed, colour=0.9, noise_level=noise_level)
        clean = lfilter(h, 1, x)
        chosen += np.sum((mt.Filter(32, "rls").process(x, d)[0] - clean)[300:] ** 2)
        textbook += np.sum((mt.Filter(32, mt.RLS(forgetting=1, delta=1e-3)).process(x, d)[0] - clean)[300:] ** 2)
    assert chosen < 1.6 * textbook


def test_noise_does_not_fill_an_empty_band():
    rng = np.random.default_rng(2)
    x = sosfilt(butter(12, 0.7, output="sos"), noise(rng, 100_000))
    h = np.convolve(response(rng, 24), np.hanning(9)) / 3
    d = lfilter(h, 1, x) + 0.03 * noise(rng, len(x))
    chosen, textbook = mt.Filter(32, "rls"), mt.Filter(32, mt.RLS(forgetting=1 - 1 / 2048, delta=0.01))
    assert db(chosen.process(x, d)[1][5000:], textbook.process(x, d)[1][5000:]) < 0.1
    assert db(h, chosen.weights - h) > 6 > db(h, textbook.weights - h) + 30


def test_a_matrix_too_large_is_refused_at_once():
    with pytest.raises(mt.InputError, match="GiB"):
        mt.Filter(100_000, "rls")


def test_fifty_training_symbols_teach_as_much_as_the_textbook_form_learns():
    rng, left = np.random.default_rng(3), np.zeros(2)
    for _ in range(10):
        symbols = np.exp(0.5j * np.pi * rng.integers(4, size=500))
        x = lfilter([0.4, 1, 0.5j, 0.2], 1, symbols) + 0.04 * noise(rng, 500, "complex128")
        d = np.r_[np.zeros(6), symbols[:-6]]
        for which, rule in enumerate((mt.RLS(), mt.RLS(forgetting=0.999, delta=0.01))):
            f = mt.Filter(12, rule, dtype="complex128", monitor=False)
            f.process(x[:50], d[:50])
            left[which] += np.mean(abs(f.process(x[50:], d[50:], adapt=False)[1]) ** 2)
    assert 10 * np.log10(left[0] / left[1]) < 1.5


def test_a_snapshot_holds_half_of_the_matrix():
    assert len(mt.Filter(256, "rls", monitor=False).snapshot()) < 0.55 * 8 * 256**2
