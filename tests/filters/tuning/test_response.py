"""The response of `run`, against the true one and against dense least squares."""

import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter

import momentap as mt
from momentap.tuning import source
from momentap.tuning.response.estimate import least_squares
from momentap.tuning.response.sums import Sums
from tests.filters.signals import db, noise, response, system
from tests.filters.theory.oracles import regressors
from tests.filters.tuning.scenes import RATE, ROOM, hiss, sweep, through


def error_db(found, h, band=(100, 3500)):
    bins = np.arange(*band)
    truth = np.fft.rfft(h, 8 * RATE)[8 * bins]
    estimate = np.fft.rfft(found.weights, 8 * RATE)[8 * bins] * np.exp(-2j * np.pi * bins * found.shift / RATE)
    return db(estimate - truth, truth)


@pytest.mark.parametrize(
    ("law", "settings"),
    [("linear", {"rate": RATE}), ("logarithmic", {"rate": RATE, "preset": "identify"}), ("logarithmic", {})],
)
def test_one_sweep_gives_the_room(law, settings):
    x = sweep(4, law)
    d = through(ROOM, x)
    found = mt.run(x, d + hiss(len(x)), **settings).response
    assert error_db(found, ROOM) < -60
    assert found.fit_db == pytest.approx(db(d, hiss(len(x))), abs=1.5)


def test_a_response_longer_than_any_filter_tried_is_found_whole():
    x, d, h = system(30_000, 1500, noise_level=1e-3)
    assert error_db(mt.run(x, d).response, h) < -60


@pytest.mark.parametrize("event", [np.eye(2000)[5], 1.0 * (np.arange(2000) >= 300)], ids=["impulse", "step"])
def test_one_event_is_enough(event):
    h = response(np.random.default_rng(0), 100)
    assert error_db(mt.run(event, through(h, event) + hiss(len(event))).response, h) < -40


@pytest.mark.parametrize("iterated", [False, True])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_it_is_least_squares_with_offsets_on_a_recording_cut_from_a_longer_one(monkeypatch, dtype, iterated):
    monkeypatch.setattr("momentap.formulas.optimum._DIRECT", 0 if iterated else 1024)
    rng, taps = np.random.default_rng(0), 20
    x = lfilter([1], [1, -0.9], noise(rng, (41_000, 2), dtype), axis=0) * [1, 1e4] + [5, 0]
    d = regressors(x, taps) @ (noise(rng, (2 * taps, 2), dtype) * np.tile([[1], [1e-4]], (taps, 1))) + 7
    x, d = x[1000:], (d + 1e-3 * noise(rng, d.shape, dtype))[1000:]
    rows = np.c_[regressors(x, taps), np.ones(len(x))][taps - 1 :]
    expected = np.linalg.lstsq(rows, d[taps - 1 :])[0][:-1].reshape(taps, 2, 2)
    np.testing.assert_allclose(least_squares(source.Block(x, d), taps, True), expected, rtol=1e-4)


def test_the_stated_fit_is_that_on_another_recording():
    """With eight samples a weight, the fit on the samples used is 1.1 dB better."""
    x, d, _ = system(132_000, 4000, noise_level=0.1)
    found = mt.run(x[:32_000], d[:32_000], taps=4000).response
    assert found.fit_db == pytest.approx(db(d[32_000:], (d - through(found.weights, x))[32_000:]), abs=0.5)


def test_bands_that_x_lacks_are_not_filled_with_noise():
    x = np.sin(0.3 * np.arange(20_000)) + 0.01 * hiss(20_000)
    d = 0.5 * np.roll(x, 2) + 0.1 * np.random.default_rng(0).standard_normal(len(x))
    plain = np.linalg.lstsq(regressors(x, 32)[32:], d[32:])[0]
    gains = [np.abs(np.fft.rfft(weights, 512)).max() for weights in (mt.run(x, d, taps=32).weights, plain)]
    assert gains[0] < 1 < 100 < gains[1]


def test_a_system_that_changed_is_given_as_it_ended():
    (x, before, _), (more, after, h) = system(20_000, 8), system(10_000, 8, seed=1)
    found = mt.run(np.r_[x, more], np.r_[before, after], taps=8).response
    np.testing.assert_allclose(found.weights, h, atol=0.01)
    assert "last weights" in found.note


def test_a_step_of_the_users_own_gives_that_filters_weights():
    result = mt.run(*system(3000, 8)[:2], taps=8, rule=mt.LMS(step=0.01))
    np.testing.assert_array_equal(result.weights, result.filter.weights)


def test_the_response_is_that_of_the_arrays_as_they_were():
    x, d, h = system(3000, 8)
    result = mt.run(x, d, taps=8)
    x[:], d[:], result.e[:] = 0, 0, 0
    np.testing.assert_allclose(result.weights, h, atol=1e-3)


def test_the_sums_take_no_more_memory_for_a_longer_recording():
    block = source.Block(*np.random.default_rng(0).standard_normal((2, 50_000, 1)))

    def peak(blocks):
        tracemalloc.start()
        Sums([block] * blocks, 256, True)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(40) < 1.2 * peak(4)
