"""`output` and `update`, and filtered-x, against literal loops and a simulated duct."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import momentap as mt
from momentap import snapshot
from momentap.pipeline.queue import MOST_LATE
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
    assert (f.position, f.pending) == (8501, 501)
    f.process(X[8501] + offset, D[8501] - offset, adapt=False)
    assert_array_equal(f.weights, weights)
    assert (f.position, f.pending) == (8502, 0)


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


def test_adaptive_momentum_with_late_errors_is_the_papers_recursion():
    f = mt.Filter(TAPS, mt.AdaptiveMomentum(step=0.01, offset=50), secondary_path=PATH)
    simulated, (w, m), heard = f.copy(), np.zeros((2, TAPS)), duct(f, X, lfilter(PATH, 1, D), PATH, block=1)
    for t, (u, e) in enumerate(zip(regressors(lfilter(PATH, 1, X)), heard, strict=True), 1):
        m = m + (0.01 / (t + 50) * e - min(0.01, 1 / max(u @ u, 1e-9)) * (u @ m)) * u
        w = w + m
    assert_allclose(f.weights, w, rtol=0, atol=1e-11)
    assert_allclose(simulated.process(X, lfilter(PATH, 1, D))[1], heard, rtol=0, atol=1e-10)
    assert db(H, w - H) > 15


@pytest.mark.parametrize(
    ("dtype", "missing", "steps"),
    [
        ("float32", "skip", (None, None, None)),
        ("complex128", "refuse", (None, None, None)),
        ("float32", "refuse", (0.02, 0.05, 0.02)),
        ("complex128", "skip", (0.02, 0.05, 0.02)),
        ("float32", "skip", (None, 0.05, None)),
    ],
)
def test_how_calls_are_cut_and_restored_changes_no_bit(dtype, missing, steps):
    x, d, h = system(12_000, TAPS, dtype=dtype)
    d, rng, memory = lfilter(PATH, 1, d), np.random.default_rng(0), np.zeros(len(PATH) - 1)
    whole, cut = (
        mt.Filter(TAPS, {"step": steps[0]}, secondary_path=PATH, dtype=dtype, missing=missing) for _ in range(2)
    )
    for at in range(0, len(x), 100):
        given, split = x[at : at + 100].copy(), rng.integers(101)
        if at in (3000, 6000):
            for f in (whole, cut):
                f.retune(step=steps[at // 3000])
        y = whole.output(given := np.where((missing == "skip") & (rng.random(100) < 0.002), np.nan, given))
        first = cut.output(given[:split])
        cut = [cut, cut.copy(), restored(cut)][rng.integers(3)]
        assert_array_equal(np.r_[first, cut.output(list(given[split:]))], y)
        played, memory = lfilter(PATH, 1, y, zi=memory)
        e = (d[at : at + 100] - played).astype(dtype)
        e[50] = np.nan if missing == "skip" else e[50]
        whole.update(e), cut.update(e[:split]), cut.update(list(e[split:]))
    assert cut.snapshot() == whole.snapshot()
    assert db(h, whole.weights - h) > 25


def interrupted(call, points):
    """Raise KeyboardInterrupt at one of the points where Python handles signals: a call, or a return from C."""

    def profile(frame, event, argument):
        nonlocal points
        points -= event in ("call", "c_return")
        if points < 0:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
        points = sys.maxsize
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("rule", [None, mt.LMS(step=0.004)], ids=["automatic", "textbook"])
@pytest.mark.parametrize("count", [16, 9000])
def test_an_interrupted_call_changes_nothing(rule, count):
    f = mt.Filter(TAPS, rule, secondary_path=PATH)
    duct(f, X[:1000], D[:1000], PATH)
    for call in (lambda f: f.output(X[:count]), lambda f: f.update(0.01 * D[:count])):
        before, twin, points = f.snapshot(), f.copy(), 0
        call(twin)
        while interrupted(lambda call=call: call(f), points):
            assert f.snapshot() == before
            points += 1 + points // 50
        assert points > 5
        assert f.snapshot() == twin.snapshot()


def test_an_update_that_diverges_changes_nothing():
    f = mt.Filter(TAPS, mt.LMS(step=1e6), secondary_path=PATH)
    f.output(100 * X[:32])
    before = f.snapshot()
    with pytest.raises(mt.DivergenceError):
        f.update(1e50 * np.sign(D[:32]))
    assert f.snapshot() == before


def test_a_forged_loop_is_refused_or_runs_and_restores_again():
    f = mt.Filter(TAPS, secondary_path=PATH)
    duct(f, X[:1000], D[:1000], PATH), f.output(X[:20])
    found = snapshot.unpack(f.snapshot())
    places = [("loop.runaway", field) for field in found.state["loop.runaway"].dtype.names]
    for name, field in [*places, ("loop.x", 0), ("loop.y", 0), ("loop.ends", slice(1)), ("loop.ends", slice(1, 2))]:
        for value in (0, -1, 5, 2**62 if name == "loop.ends" else 1e300):
            (state := found.state | {name: found.state[name].copy()})[name][field] = value
            try:
                forged = mt.Filter.restore(snapshot.pack(found.config, found.position, state))
                assert np.isfinite(duct(forged, X[:600], D[:600], PATH, block=100)).all()
            except mt.InputError:
                continue
            assert restored(forged).report() == forged.report()


def test_a_gap_in_x_is_bridged_and_teaches_nothing():
    f, x = mt.Filter(TAPS, mt.LMS(step=0.004), secondary_path=PATH, missing="skip"), X[:100].copy()
    f.weights, x[50] = H, np.nan
    assert_allclose(f.output(x), regressors(np.where(np.isnan(x), X[49], x)) @ H, atol=1e-12)
    spoilt = 50 + TAPS + len(PATH) - 1
    f.update(np.r_[np.zeros(50), np.ones(spoilt - 50)])
    assert_array_equal(f.weights, H)
    f.update([1.0])
    assert not np.array_equal(f.weights, H)


def test_samples_that_are_given_up_leave_the_offset_alone():
    f = mt.Filter(TAPS, center=True)
    f.process(X, D + 100)
    y = [f.output(X) for _ in range(10)][-1]
    assert abs(y.mean() - 100) < 0.5


LATE_PATH = np.r_[np.zeros(100), PATH]
TONES = np.sin(0.08 * np.arange(24_000)) + 0.5 * np.sin(0.24 * np.arange(24_000))


def loudest(e, d):
    """The loudest 500 samples of e over those of d, in dB."""
    return db(*(max(each.reshape(-1, 500), key=np.linalg.norm) for each in (e, d)))


@pytest.mark.parametrize("gain", [0.5, 0.2])
def test_a_model_that_is_too_faint_is_made_up_for(gain):
    d = lfilter(LATE_PATH, 1, np.roll(TONES, 5)) + 1e-3 * noise(np.random.default_rng(0), len(TONES))
    f = mt.Filter(64, secondary_path=gain * LATE_PATH)
    e = duct(f, TONES, d, LATE_PATH, block=32)
    assert loudest(e, d) < 20
    assert db(d[-4000:], e[-4000:]) > 30
    assert gain == 0.5 or "times louder" in f.report().advice[-1]


SLOW_RUNAWAY = pytest.mark.xfail(strict=True, reason="a slow runaway may double once more before it is proved: 22 dB")


@pytest.mark.parametrize("degrees", [pytest.param(80, marks=SLOW_RUNAWAY), 90, 100])
def test_a_phase_on_the_edge_of_stability_does_not_grow_for_ever(degrees):
    t = np.arange(100_000)
    x = np.sin(np.radians(degrees) * t)
    for seed in range(6 if degrees == 80 else 1):  # The noise decides whether it takes the further doubling.
        d = np.roll(x, 9) + 0.01 * noise(np.random.default_rng(seed), len(t))
        e = duct(mt.Filter(16, secondary_path=[0, 0, 1]), x, d, [0, 1], block=100)
        assert loudest(e, d) < 20


@pytest.mark.parametrize("scene", ["x starts faintly", "the noise swells", "the path flips"])
def test_a_right_model_is_never_blamed_and_y_stays_in_bounds(scene):
    rng, t = np.random.default_rng(0), np.arange(len(TONES))
    x = TONES * (np.minimum(t / 8000, 1) ** 3 if scene == "x starts faintly" else 1)
    change = {"the noise swells": np.clip((t - 8000) / 3000, 0.01, 1), "the path flips": np.sign(10_000.5 - t)}
    wanted = change.get(scene, 1) * lfilter(LATE_PATH, 1, np.roll(x, 5))
    d, f = wanted + 0.1 * noise(rng, len(t)), mt.Filter(32, secondary_path=LATE_PATH)
    e = duct(f, x, d, LATE_PATH, block=32)
    assert loudest(e, d) < 8
    assert db(wanted[-4000:], (e - d + wanted)[-4000:]) > 15
    assert not any("secondary" in line for line in f.report().advice)


@pytest.mark.parametrize("rule", [None, mt.NLMS(step=0.05, eps=1e-3)], ids=["automatic", "textbook"])
def test_the_monitor_measures_the_excess_error_that_the_microphone_hears(rule):
    rng = np.random.default_rng(0)
    x, floor = noise(rng, 120_000), 0.1 * noise(rng, 120_000)
    f = mt.Filter(TAPS, rule, secondary_path=PATH)
    e = duct(f, x, lfilter(np.convolve(PATH, H), 1, x) + floor, PATH, block=8 if rule else 100)
    report = f.report()
    true = 10 ** (db((e - floor)[-report.window :], floor[-report.window :]) / 10)
    assert report.state == "steady"
    assert abs(report.misadjustment.measured - true) < max(0.3 * true, 0.003)
