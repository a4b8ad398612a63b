"""What each rule is chosen for, shown with no numbers given."""

import numpy as np
import pytest
from scipy.signal import lfilter

import momentap as mt
from tests.filters.signals import db, errors, noise, response, speech_like, system


def excess(rule, x, d, h, part):
    """The power of the true output over that of the error in y, in dB."""
    clean = lfilter(h, 1, x)
    e = errors(mt.Filter(len(h), rule, monitor=False), x, d)
    return db(clean[part], (e - d + clean)[part])


@pytest.mark.parametrize("rule", ["huber", "sign_error", "sign_sign"])
def test_robust_rules_ignore_impulses(rule):
    rng, (x, d, h), late = np.random.default_rng(1), system(30_000, 32), slice(15_000, None)
    d += 3 * noise(rng, len(d)) * (rng.random(len(d)) < 0.02)
    assert excess(rule, x, d, h, late) > max(40, excess("nlms", x, d, h, late) + 10)


def test_lmf_gains_when_the_noise_has_no_tails():
    rng, (x, d, h), late = np.random.default_rng(1), system(40_000, 32, noise_level=0), slice(20_000, None)
    flat, normal = d + 0.01 * np.sign(noise(rng, len(d))), d + 0.01 * noise(rng, len(d))
    assert excess("lmf", x, flat, h, late) > excess("lmf", x, normal, h, late) + 2


def test_gngd_settles_lower_than_nlms():
    x, d, h = system(30_000, 32)
    assert excess("gngd", x, d, h, slice(15_000, None)) > excess("nlms", x, d, h, slice(15_000, None)) + 4


def test_ipnlms_finds_a_sparse_response_sooner():
    rng, h = np.random.default_rng(2), np.zeros(256)
    x, h[100:104] = noise(rng, 1500), [0.3, -0.8, 0.4, 0.1]
    d, early = lfilter(h, 1, x) + 1e-3 * noise(rng, len(x)), slice(700, 1500)
    assert excess("ipnlms", x, d, h, early) > excess("nlms", x, d, h, early) + 10


@pytest.mark.parametrize("rule", ["affine_projection", "rls", "pbfdaf"])
def test_decorrelating_rules_converge_sooner_on_coloured_input(rule):
    (x, d, h), early = system(3000, 64, colour=0.95, noise_level=1e-3), slice(1500, 3000)
    assert excess(rule, x, d, h, early) > excess("nlms", x, d, h, early) + 8


@pytest.mark.parametrize("rule", ["block_lms", "pbfdaf", "affine_projection", "sign_data", "rls"])
def test_speech_does_not_upset_them(rule):
    rng = np.random.default_rng(3)
    x, h = speech_like(rng, 60_000), response(rng, 100)
    assert excess(rule, x, lfilter(h, 1, x) + 1e-3 * noise(rng, len(x)), h, slice(40_000, None)) > 20


@pytest.mark.parametrize(
    ("taps", "block", "latency"), [(8, None, 32), (4096, None, 512), (3000, None, 256), (50, 64, 64)]
)
def test_pbfdaf_states_its_latency(taps, block, latency):
    f = mt.Filter(taps, mt.PBFDAF(block=block))
    d = np.arange(1.0, 2000)
    assert f.latency == latency
    assert f.process(0 * d, d)[1].tolist() == [0] * latency + d[:-latency].tolist()


def test_pbfdaf_holds_no_weights_that_it_has_not_proved():
    rng, f = np.random.default_rng(4), mt.Filter(64, "pbfdaf")
    f.process(1e-6 * noise(rng, 20_000), noise(rng, 20_000))
    assert np.abs(f.process(noise(rng, 2000), np.zeros(2000), adapt=False)[0][64:]).max() < 1e-3


@pytest.mark.parametrize(
    ("rule", "change"), [("pbfdaf", {"block": 64}), ("affine_projection", {"order": 2})], ids=["block", "order"]
)
def test_sizes_cannot_be_retuned(rule, change):
    with pytest.raises(mt.InputError, match="make a new filter"):
        mt.Filter(8, rule).retune(**change)


def test_a_block_that_is_no_power_of_two_is_refused():
    with pytest.raises(mt.InputError, match="power of two, such as 128"):
        mt.PBFDAF(block=160)


@pytest.mark.parametrize(
    ("rule", "numbers"),
    [
        ("rls", {"forgetting": 0.999, "delta": 1.0}),
        ("affine_projection", {"step": 0.2}),
        ("block_lms", {"step": 0.002}),
        ("pbfdaf", {"step": 0.3}),
    ],
)
def test_retuning_to_numbers_and_back_keeps_what_was_learnt(rule, numbers):
    x, d, _ = system(12_288, 16)
    f = mt.Filter(16, rule)
    f.process(x[:4096], d[:4096])
    for change, part in ((numbers, slice(4096, 8192)), (dict.fromkeys(numbers), slice(8192, None))):
        f.retune(**change)
        assert db(d[part][:200], f.process(x[part], d[part])[1][:200]) > 25


@pytest.mark.parametrize("rule", ["lmf", "sign_data", "ipnlms", "affine_projection", "block_lms", "pbfdaf", "nesterov"])
def test_a_step_that_is_too_large_raises_and_changes_nothing(rule):
    x, d, _ = system(30_000, 16)
    f = mt.Filter(16, {"name": rule, "step": 30.0})
    before = f.snapshot()
    with pytest.raises(mt.DivergenceError):
        f.process(x, d)
    assert f.snapshot() == before


@pytest.mark.parametrize("rule", ["sign_data", "ipnlms", "affine_projection", "block_lms", "pbfdaf"])
def test_an_overflow_in_the_last_update_fails_that_call(rule):
    f, last = mt.Filter(4, {"name": rule, "step": 1e60}, dtype="float32"), np.arange(32) == 31
    with pytest.raises(mt.DivergenceError):
        f.process(np.ones(32), last)
    assert not f.weights.any()


@pytest.mark.parametrize(
    "rule", [mt.Nesterov(step=3e-4), mt.RLS(), mt.RLS(forgetting=0.995, delta=1.0)], ids=["nesterov", "rls", "textbook"]
)
def test_the_prediction_agrees_with_simulation(rule):
    x, d, h = system(150_000, 16, colour=0.3, noise_level=0.1)
    f = mt.Filter(16, rule)
    true = np.mean((f.process(x, d)[0] - lfilter(h, 1, x))[30_000:] ** 2) / 0.1**2
    assert f.report().misadjustment.predicted == pytest.approx(true, rel=0.2)
