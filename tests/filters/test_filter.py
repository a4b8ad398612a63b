"""What a caller can give a filter, what is refused, and what retuning and divergence do."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import momentap as mt
from tests.filters.signals import db, noise, system

X, D, H = system(20_000, 13)


def test_every_spelling_of_the_same_samples_gives_the_same_output():
    x, d = np.round(100 * X[:50]), np.round(100 * D[:50])
    expected, frozen = mt.Filter(13).process(x, d), np.frombuffer(np.c_[x, d].tobytes()).reshape(-1, 2)
    for given in [(list(x), tuple(d)), (x.astype(">i2"), d.astype("f4")), frozen.T, (x[:, None], d)]:
        assert_array_equal(mt.Filter(13).process(*given), expected)
    assert mt.Filter(13).process(x[:, None], d[:, None])[1].shape == (50, 1)


@pytest.mark.parametrize("empty", [[], np.zeros(0), np.zeros((0, 1))], ids=repr)
def test_no_samples_give_no_output(empty):
    f = mt.Filter(13)
    assert f.process(empty, empty)[1].shape == np.shape(empty)
    assert f.position == 0


def test_a_regressor_matrix_can_come_row_by_row():
    x = noise(np.random.default_rng(0), (300, 3))
    d, f = x @ [1, -2, 3], mt.Filter(1, inputs=3)
    rows = [f.process(row if t % 2 else list(row), d[t]) for t, row in enumerate(x)]
    assert_array_equal(np.transpose(rows), mt.Filter(1, inputs=3).process(x, d))
    assert_allclose(f.weights, [[1, -2, 3]], atol=1e-3)


def test_outputs_and_weights_are_the_callers_own():
    f = mt.Filter(13)
    y, _ = f.process(X[:100], D[:100])
    kept, f.weights[:] = y.copy(), 7
    f.process(X, D)
    assert_array_equal(y, kept)
    assert db(H, f.weights - H) > 30


@pytest.mark.parametrize(
    ("x", "d", "cause"),
    [
        (np.zeros(3), np.zeros(4), "x has 3 samples and d has 4"),
        (np.zeros((5, 2)), np.zeros(5), "inputs=2"),
        (np.zeros(5), np.zeros((5, 2)), "outputs=2"),
        (np.zeros((1, 5)), np.zeros(5), "transpose"),
        (np.zeros((2, 2, 2)), np.zeros(2), "shape (2, 2, 2)"),
        (np.ones(2) * 1j, np.zeros(2), "x is complex"),
        (["1", "2"], [1, 2], "not text"),
        ([1, None], [1, 2], "should be numbers"),
        ([[1], [1, 2]], [1, 2], "unequal length"),
        (np.ma.masked_equal([1, 2], 2), [1, 2], "masked"),
        ([1.0], None, "d is missing"),
        (np.nan, 1.0, "x[0] is NaN"),
        (1.0, np.inf, "d[0] is infinite"),
        (np.zeros(3), np.array([0, 0, -np.inf]), "d[2] is infinite"),
        (np.array([0, 1e200]), np.zeros(2), "past the limit"),
        (10**400, 1, "x should be numbers"),
    ],
)
@pytest.mark.parametrize("center", [False, True])
def test_bad_samples_are_refused_by_cause(x, d, cause, center):
    f = mt.Filter(13, center=center)
    f.process(X[:100], D[:100])
    before = f.snapshot()
    with pytest.raises(mt.InputError, match=re.escape(cause)):
        f.process(x, d)
    assert f.snapshot() == before


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "taps"),
        ({"taps": 0}, "taps"),
        ({"taps": 2.5}, "taps"),
        ({"taps": True}, "taps"),
        ({"taps": 10**9}, "taps"),
        ({"taps": 4_000_000, "inputs": 1000}, "GiB"),
        ({"taps": 8, "tap": 8}, "tap"),
        ({"taps": 8, "dtype": "int16"}, "dtype"),
        ({"taps": 8, "rule": "lsm"}, "nlms"),
        ({"taps": 8, "rule": {"name": "lms", "step": float("nan")}}, "step"),
        ({"taps": 8, "rule": {"name": "momentum", "momentum": 1}}, "momentum"),
        ({"taps": 8, "rule": {"name": "momentum", "step": 0.1, "momentum": 0.5, "c": 1}}, "two of"),
        ({"taps": 8, "misadjustment": 0.01, "monitor": False}, "needs the monitor"),
        ({"preset": "karaoke"}, "echo"),
    ],
)
def test_bad_settings_are_refused_by_cause(settings, cause):
    with pytest.raises(mt.InputError, match=cause) as caught:
        mt.Filter(**settings)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("rule", [mt.LMS(step=1), mt.Momentum(step=0.2), mt.NLMS(step=3)], ids=repr)
@pytest.mark.parametrize(("taps", "dtype"), [(13, "float64"), (13, "float32"), (1024, "float64")])
@pytest.mark.parametrize("chunk", [160, 200_000])
def test_divergence_changes_nothing_and_names_a_stable_step(rule, taps, dtype, chunk):
    x, d, _ = system(200_000, taps, colour=0.8)
    f = mt.Filter(taps, rule, dtype=dtype)
    with pytest.raises(mt.DivergenceError, match="stable step") as caught:
        for at in range(0, len(x), chunk):
            before = f.copy()
            assert np.isfinite(f.process(x[at : at + chunk], d[at : at + chunk])).all()
    assert f.snapshot() == before.snapshot()
    assert np.isfinite(f.weights).all()
    f.retune(step=caught.value.stable_step)
    f.reset()
    assert db(d[-5000:], f.process(x, d)[1][-5000:]) > 10


def test_retuning_keeps_what_was_learnt():
    f = mt.Filter(13, mt.Momentum(step=1e-3, momentum=0.9))
    f.process(X, D)
    for changes in [{"step": 1e-4}, {"momentum": 0.5}, {"c": 0.01}, {"step": None}, {"step": 1e-3}]:
        weights = f.weights
        f.retune(**changes)
        assert_allclose(f.weights, weights, rtol=0, atol=1e-15)
        assert db(D[100:500], f.process(X[:500], D[:500])[1][100:]) > 20
        assert mt.Filter.restore(f.snapshot()).config == f.config


@pytest.mark.parametrize("changes", [{"step": -1}, {"taps": 4}, {"name": "nlms"}, {"momentum": 0.5}], ids=str)
def test_a_bad_retune_changes_nothing(changes):
    f = mt.Filter(13, mt.LMS(step=0.01))
    before = f.snapshot()
    with pytest.raises(mt.InputError):
        f.retune(**changes)
    assert f.snapshot() == before
