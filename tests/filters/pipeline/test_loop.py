"""`output` and `update`, and filtered-x, against literal loops and a simulated duct."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import momentap as mt
from momentap.pipeline.loop import MOST_LATE
from tests.filters.signals import db, in_chunks, noise, response, system

TAPS = 21
PATH = np.r_[np.zeros(6), 0.8, -0.4, 0.3, 0.1]
X, D, H = system(9000, TAPS, colour=0.5)
#: Each rule with a step, and its update of m from (m, u, e).
TEXTBOOK = {
    mt.LMS(step=0.004): lambda m, u, e: 0.004 * e * u,
    mt.NLMS(step=0.05, eps=0.1): lambda m, u, e: 0.05 * e * u / (0.1 + u @ u),
    mt.Momentum(step=5e-4, momentum=0.8): lambda m, u, e: 0.8 * m + 5e-4 * e * u,
    mt.Nesterov(step=5e-4, momentum=0.8): lambda m, u, e: 0.8 * m + 5e-4 * (e - 0.8 * u @ m) * u,
}
every_textbook_rule = pytest.mark.parametrize("rule", TEXTBOOK, ids=lambda rule: rule.name)


def regressors(x):
    return np.lib.stride_tricks.sliding_window_view(np.pad(x, (TAPS - 1, 0)), TAPS)[:, ::-1]


def restored(f):
    return mt.Filter.restore(f.snapshot())


def duct(f, x, d, path, block=16):
    """What the microphone hears while the filter plays through `path`."""
    memory, heard = np.zeros(len(path) - 1), []
    for at in range(0, len(x), block):
        played, memory = lfilter(path, 1, f.output(x[at : at + block]), zi=memory)
        heard.append(d[at : at + block] - played)
        f.update(heard[-1])
    return np.concatenate(heard)


@every_textbook_rule
def test_process_is_filtered_x_as_in_the_textbook(rule):
    d, (w, m), y, e = lfilter(PATH, 1, D), np.zeros((2, TAPS)), np.zeros(len(X)), np.zeros(len(X))
    for t, (u, filtered) in enumerate(zip(regressors(X), regressors(lfilter(PATH, 1, X)), strict=True)):
        y[t] = w @ u
        e[t] = d[t] - PATH[: t + 1] @ y[t::-1][: len(PATH)]
        m = TEXTBOOK[rule](m, filtered, e[t])
        w = w + m
    whole = mt.Filter(TAPS, rule, secondary_path=PATH)
    *chunked, _ = in_chunks(whole.copy(), X, d, [1, 33, 4000, 8195], restored)
    assert_array_equal(chunked, whole.process(X, d))
    assert_allclose(chunked, (y, e), rtol=0, atol=1e-11)
    assert db(H, whole.weights - H) > 25


@every_textbook_rule
@pytest.mark.parametrize("path", [None, PATH], ids=["plain", "filtered-x"])
def test_late_errors_in_blocks_of_any_length_give_the_textbook_update(rule, path):
    rng, f, (w, m) = np.random.default_rng(0), mt.Filter(TAPS, rule, secondary_path=path), np.zeros((2, TAPS))
    plain, filtered = regressors(X), regressors(X if path is None else lfilter(PATH, 1, X))
    given = learnt = 0
    while given < len(X):
        piece = slice(given, given := min(given + rng.integers(80), len(X)))
        assert_allclose(f.output(X[piece]), plain[piece] @ w, rtol=0, atol=1e-11)
        errors = 0.1 * rng.standard_normal(rng.integers(given - learnt + 1))
        f.update(errors)
        for e in errors:
            m = TEXTBOOK[rule](m, filtered[learnt], e)
            w, learnt = w + m, learnt + 1
        f = restored(f) if rng.random() < 0.05 else f
        assert (f.position, f.pending) == (given, given - learnt)


@pytest.mark.parametrize("settings", [{}, {"rule": "rls", "center": True}, {"rule": "pbfdaf"}], ids=str)
def test_output_runs_the_learnt_system_on_new_input(settings):
    offset = 3 * settings.get("center", 0)
    f = mt.Filter(TAPS, **settings)
    f.process(X[:8000] + offset, D[:8000] - offset)
    weights = f.weights
    y = np.r_[f.output(X[8000:8500] + offset), f.output(X[8500] + offset), f.copy().output(list(X[8501:] + offset))]
    assert db(D[8000:], y + offset - D[8000:]) > 25
    f.process([], [])
    assert_array_equal(f.weights, weights)
    assert (f.position, f.pending) == (8501, 0)


@pytest.mark.parametrize("settings", [{"inputs": 2, "outputs": 3}, {"channels": 2}], ids=str)
def test_several_columns(settings):
    rng, f = np.random.default_rng(0), mt.Filter(4, mt.LMS(step=0.01), **settings)
    twin, x = f.copy(), noise(rng, (50, 2))
    for row, d in zip(x, noise(rng, (50, f.config.d_channels)), strict=True):
        y = f.output(row)
        assert_allclose(y, twin.process(row, d)[0], atol=1e-12)
        f.update(d - y)


def test_calls_out_of_order_are_refused_and_change_nothing():
    f = mt.Filter(TAPS, mt.LMS(step=0.01))
    with pytest.raises(mt.InputError, match="call output first"):
        f.update([0.1])
    f.output(X[:10])
    before = f.snapshot()
    for call, given, cause in [
        (f.update, D[:11], "11 errors, but 10 samples"),
        (f.update, [0, np.nan], r"e\[1\] is NaN"),
        (f.output, [0, np.inf], r"x\[1\] is infinite"),
    ]:
        with pytest.raises(mt.InputError, match=cause):
            call(given)
        assert f.snapshot() == before
    with pytest.raises(mt.InputError, match="use process"):
        mt.Filter(TAPS, align=True).output(X)


def test_a_long_run_without_errors_keeps_little_and_can_be_taken_up_again():
    f, x = mt.Filter(1, mt.LMS(step=0.5)), np.ones(MOST_LATE // 2 + 1)
    for _ in range(8):
        f.output(x)
    assert f.pending <= MOST_LATE + len(x)
    f.output([1.0])
    f.output([2.0])
    with pytest.raises(mt.InputError, match="the last call of output"):
        f.update([1.0, 1.0])
    f.update([1.0])
    assert (f.weights, f.pending) == ([1.0], 0)


@pytest.mark.parametrize(("level", "model"), [(1e-4, 0.5 * PATH), (1e4, 2 * PATH), (1, PATH + 0.15 * np.roll(PATH, 1))])
def test_an_automatic_filter_cancels_at_any_level_with_a_rough_model(level, model):
    x = level * lfilter([1], [1, -0.9], noise(np.random.default_rng(0), 40_000))
    d = lfilter(np.convolve(PATH, response(np.random.default_rng(1), 40)), 1, x)
    f = mt.Filter(64, secondary_path=model)
    e = duct(f, x, d + 1e-3 * level * noise(np.random.default_rng(2), len(x)), PATH)
    assert db(d[-10_000:], e[-10_000:]) > 30
    assert all(db(d[at : at + 500], e[at : at + 500]) > -3 for at in range(0, len(x), 500))
    assert f.report().state not in ("diverging", "unrelated")


@pytest.mark.parametrize("rule", [None, mt.NLMS(step=0.002, eps=0.1)], ids=["automatic", "textbook"])
def test_a_model_with_the_wrong_phase_is_named(rule):
    x, d, _ = system(40_000, TAPS)
    f = mt.Filter(TAPS, rule, secondary_path=-PATH)
    e = duct(f, x, lfilter(PATH, 1, d), PATH)
    assert "phase of secondary_path" in f.report().advice[0]
    assert rule or db(d[-10_000:], e[-10_000:]) > -1
