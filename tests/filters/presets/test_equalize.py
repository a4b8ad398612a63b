"""The equaliser is judged by the symbols that were sent."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import momentap as mt
from momentap import snapshot
from tests.filters.links import POINTS, best_db, link, match
from tests.filters.pipeline.test_interrupts import interrupted


def equalizer(constellation="qam16", **settings):
    return mt.Filter.preset("equalize", constellation=constellation, **settings)


def known(sent, *runs):
    d = np.zeros_like(sent)
    for run in runs:
        d[run] = sent[run]
    return d


@pytest.mark.parametrize("training", [300, 64, 0])
@pytest.mark.parametrize("samples", [1, 2])
@pytest.mark.parametrize("name", POINTS)
def test_it_comes_near_the_best_fixed_equaliser_at_any_level_and_offset(name, samples, training):
    seed = sum(map(ord, name)) + samples + training
    rng, f = np.random.default_rng(seed), equalizer(name, samples_per_symbol=samples)
    offset, level, lag = rng.uniform(-0.015, 0.015), 10 ** rng.uniform(-9, 9), int(rng.integers(20))
    sent, x = link(name, 8000, seed, offset=offset, samples=samples, lag=lag)
    cut = training * samples
    y = np.r_[f.process(level * x[:cut], sent[:training])[0], f.process(level * x[cut:])[0]]
    found, report = match(y, sent, 6000, 8000), f.report()
    steady = link(name, 8000, seed, samples=samples, lag=lag)[1]
    assert found.db > best_db(steady[: 3000 * samples], sent[:3000], f.config.taps, range(lag, lag + 45)) - 1.5
    assert report.state == "steady"
    assert 20 * np.log10(report.evm) == pytest.approx(-found.db, abs=0.6)
    assert report.carrier_offset == pytest.approx(offset, abs=5e-5)
    assert (report.delay, found.rotation) == (found.delay, 0) if training else report.delay is None
    if training == 300:  # The payload is right from its first symbol.
        first = match(y, sent, 300, 800)
        assert first.db > found.db - 2.5
        assert first[1:] == found[1:]


@pytest.mark.parametrize("paths", [[1, 0.85], [0.85, 1]])
def test_the_delay_suits_a_channel_whose_inverse_is_one_sided(paths):
    sent, x = link("qpsk", 6000, paths=paths, snr=40, lag=100)
    y = equalizer("qpsk").process(x, known(sent, slice(500)))[0]
    assert match(y, sent, 4000, 6000).db > best_db(x, sent, 32, range(100, 133)) - 1.5 > best_db(x, sent, 32, [116]) + 3


@pytest.mark.parametrize("training", [300, 0])
@pytest.mark.parametrize("shape", ["rings", "cross", "pam"])
def test_given_points(shape, training):
    grid = POINTS["qam64"] * np.sqrt(42)
    points = {
        "rings": np.r_[1j ** (np.arange(4) + 0.5), 2.7 * 1j ** (np.arange(12) / 3 + 1 / 6)],
        "cross": grid[(np.abs(grid) < 6.5) & (np.maximum(abs(grid.real), abs(grid.imag)) < 6)],
        "pam": np.array([-3.0, -1, 1, 3]),
    }[shape]
    sent, x = link(points, 8000, offset=1e-3)
    f = equalizer(points)
    assert match(f.process(x, known(sent, slice(training)))[0], sent, 6000, 8000).db > 25
    assert mt.Config.parse(f.config.model_dump(mode="json")) == f.config


@pytest.mark.parametrize(
    ("rule", "samples", "taps"),
    [
        (mt.NLMS(step=0.1, eps=1e-3), 1, 7),
        (mt.Momentum(step=1e-3, momentum=0.5), 2, 5),
        (mt.LMS(step=2e-3, leak=0.01), 1, 8),
    ],
    ids=str,
)
def test_tracking_is_the_textbook_recursion(rule, samples, taps):
    rng, points = np.random.default_rng(0), POINTS["qam16"]
    x = np.repeat(rng.choice(points, 700), samples) * np.exp(0.05j) + 0.02 * rng.standard_normal(700 * samples)
    adapt, f = rng.random(700) < 0.8, equalizer(rule=rule, samples_per_symbol=samples, taps=taps)
    w = np.eye(1, taps * samples, dtype=complex).reshape(taps, samples)
    f.weights = w.squeeze()
    rows, m = np.r_[np.zeros((taps, samples)), x.reshape(-1, samples)], 0
    phase, turn, advance, leads, expected = 0, 0, 0, [], []
    for t in range(700):
        u, carrier = rows[t + taps : t : -1], np.exp(1j * phase)
        y = np.sum(u * w) / carrier
        symbol = points[np.abs(points - y).argmin()]
        expected.append([y, symbol - y])
        if adapt[t]:
            step = rule.step / (rule.eps + np.sum(np.abs(u) ** 2)) if rule.name == "nlms" else rule.step
            m = getattr(rule, "momentum", 0) * m + step * (symbol - y) * carrier * u.conj()
            w = (1 - rule.step * getattr(rule, "leak", 0)) * w + m
        phase += advance
        leads.append((y * symbol.conjugate()).imag)
        if t % 8 == 7:
            turn += np.sum(leads[-8:]) / 4096
            advance = turn + np.mean(leads[-8:]) / 32
    assert_allclose(np.transpose(f.process(x, adapt=adapt)), expected, atol=1e-9)
    assert_allclose(f.weights, w.squeeze(), atol=1e-9)


def test_it_locks_again_after_silence_noise_and_another_channel():
    f, rng = equalizer(), np.random.default_rng(1)
    f.process(np.zeros(3000))
    assert f.report().state == "idle"
    for seed, level in enumerate([1e-3, 50, 1, 1]):
        sent, x = link("qam16", 14_000, seed, offset=2e-3 * (-1) ** seed)
        assert match(f.process(level * x)[0], sent, 12_000, 14_000).db > 24
        if seed == 1:
            f.process(rng.standard_normal((14_000, 2)) @ [1, 1j])
            assert f.report().state == "unrelated"
            assert "not locked" in f.report().advice[0]


def test_each_burst_is_trained_by_its_own_preamble():
    f = equalizer()
    for seed in range(6):
        sent, x = link("qam16", 900, seed, offset=1e-3 * (seed - 3), lag=3 * seed)
        y = f.process(x * 3.0**seed, known(sent, slice(200)))[0]
        found = match(y, sent, 200, 900)
        assert found.db > 22
        assert found[1:] == (f.report().delay, 0)


def test_late_training_settles_the_rotation_of_a_blind_start():
    sent, x = link("qam16", 5000, 3)
    f = equalizer()
    y = f.process(x, known(sent, slice(3000, 3100)))[0]
    assert match(y, sent, 3100, 5000)[1:] == (f.report().delay, 0)


def test_a_noisy_link_never_slips():
    sent, x = link("qpsk", 30_000, 1, snr=9, offset=1e-4)
    y = equalizer("qpsk").process(x, known(sent, slice(500), slice(500, None, 10)))[0]
    early, late = match(y, sent, 500, 2500), match(y, sent, 28_000, 30_000)
    assert early[1:] == late[1:]
    assert late.db > best_db(link("qpsk", 30_000, 1, snr=9)[1], sent, 32, [late.delay]) - 1


def test_held_weights_stay_while_the_carrier_is_followed():
    sent, x = link("qam16", 12_000, offset=1e-3)
    f = equalizer()
    y = f.process(x[:2000])[0]
    weights = f.weights
    assert match(np.r_[y, f.process(x[2000:], adapt=False)[0]], sent, 10_000, 12_000).db > 25
    f.process(np.random.default_rng(0).standard_normal(9000), np.ones(9000), adapt=False)
    assert_array_equal(f.weights, weights)


@pytest.mark.parametrize("settings", [{}, {"samples_per_symbol": 2, "dtype": "complex64"}], ids=str)
def test_chunking_and_restoring_change_no_bit(settings):
    samples, rng = settings.get("samples_per_symbol", 1), np.random.default_rng(0)
    (a, x), (b, other) = (link("qam16", 9000, seed, samples=samples, offset=1e-3) for seed in (0, 1))
    x, adapt = np.r_[x, 1e-3 * other].reshape(-1, samples), np.repeat(rng.random(180) < 0.9, 100)
    d = known(np.r_[a, b], slice(40), slice(2000, 2300), slice(3000, 4000, 7), slice(16_000, 16_500))
    whole, f, at = equalizer(**settings), equalizer(**settings), 0
    expected = np.transpose(whole.process(x, d, adapt=adapt))
    while at < len(d):
        piece = slice(at, at := at + int(2 ** rng.uniform(0, 10)))
        given = d[piece] if d[piece].any() else None
        assert_array_equal(np.transpose(f.process(x[piece], given, adapt=adapt[piece])), expected[piece])
        f.report()
        f = mt.Filter.restore(f.snapshot()) if rng.random() < 0.5 else f.copy()
    assert f.snapshot() == whole.snapshot()


def test_an_interrupted_or_refused_call_changes_nothing():
    sent, x = link("qam16", 9000)
    f, lines = equalizer(), 0
    f.process(x[:100], sent[:100])
    twin, d = f.copy(), known(sent, slice(300))[100:]
    before = twin.snapshot()
    with pytest.raises(mt.InputError, match=r"x\[8900\] is NaN"):
        f.process(np.r_[x[100:], np.nan], np.r_[d, 0])
    while interrupted(lambda: f.process(x[100:], d), lines):
        assert f.snapshot() == before
        lines += 1 + lines // 5
    assert lines > 200
    twin.process(x[100:], d)
    assert f.snapshot() == twin.snapshot()


def test_a_step_that_diverges_is_undone_and_can_be_retuned():
    sent, x = link("qam16", 4000)
    f = equalizer(rule=mt.NLMS(step=50))
    with pytest.raises(mt.DivergenceError):
        f.process(x)
    assert (f.position, f.report().state) == (0, "diverged")
    f.retune(step=0.05)
    assert match(f.process(x)[0], sent, 3000, 4000).db > 25


@pytest.mark.parametrize("seed", range(8))
def test_odd_signals_give_numbers_and_a_state_that_restores(seed):
    rng = np.random.default_rng(seed)
    f = equalizer(dtype=["complex128", "complex64"][seed % 2], taps=int(rng.choice([1, 2, 8, 32])))
    for _ in range(8):
        count = int(2 ** rng.uniform(3, 11))
        t = np.arange(count)
        x = [0 * t, 1 + 0 * t, np.exp(0.3j * t), t == 5, rng.standard_normal(count)][rng.integers(5)]
        d = [None, np.ones(count), rng.choice(POINTS["qam16"], count)][rng.integers(3)]
        assert np.isfinite(f.process(x * 10 ** rng.uniform(-4, 4), d)).all()
        assert mt.Filter.restore(f.snapshot()).report() == f.report()


def test_a_snapshot_with_a_wild_delay_is_refused():
    found = snapshot.unpack(equalizer().snapshot())
    state = {name: array.copy() for name, array in found.state.items()}
    state["0.engine.carrier"]["delay"] = 1 << 30
    with pytest.raises(mt.InputError, match="equaliser is invalid"):
        mt.Filter.restore(snapshot.pack(found.config, found.position, state))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"constellation": "qam17"}, "choose from bpsk"),
        ({"constellation": [1, 1]}, "all different"),
        ({"constellation": [0, 1]}, "0 means unknown"),
        ({"constellation": [["a", 1]]}, "list of points"),
        ({"samples_per_symbol": 3}, "less than or equal to 2"),
        ({"dtype": "float64"}, "complex dtype"),
        ({"taps": 300}, "at most 256"),
        ({"rule": "lms"}, "with a step"),
        ({"rule": mt.RLS(forgetting=0.99, delta=1)}, "cannot run rls"),
        ({"monitor": True}, "no monitor"),
        ({"center": True}, "cannot have center"),
    ],
    ids=str,
)
def test_settings_that_cannot_work_are_named(settings, cause):
    with pytest.raises(mt.InputError, match=cause):
        equalizer(**settings)


@pytest.mark.parametrize(
    ("x", "d", "cause"),
    [(np.ones(5), None, "whole number of symbols"), (np.ones(6), [1], "put 0 in d"), (np.ones(2), [3 + 3j], "scale")],
)
def test_signals_that_cannot_work_are_named(x, d, cause):
    with pytest.raises(mt.InputError, match=cause):
        equalizer(samples_per_symbol=2).process(x, d)


def test_the_plot_shows_the_newest_outputs():
    f = equalizer()
    y = f.process(link("qam16", 3000)[1])[0]
    assert_array_equal(f.plot().axes[0].lines[0].get_xydata() @ [1, 1j], y[-1024:])
