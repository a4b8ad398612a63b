"""What holds for every rule and dtype. A new rule is tested here by being registered."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import momentap as mt
from momentap.rules import RULES
from tests.filters.signals import DTYPES, db, errors, every_rule, in_chunks, noise, system

TAPS, N = 13, 9000
TEXTBOOK = {"step": 0.002, "forgetting": 0.999, "delta": 1.0}


@pytest.fixture(params=[(name, given) for name in sorted(RULES) for given in (False, True)], ids=str)
def settings(request):
    """Each rule as the filter tunes it, and with numbers given."""
    name, given = request.param
    return {"name": name} | {key: TEXTBOOK[key] for key in TEXTBOOK if given and key in RULES[name].model_fields}


@pytest.fixture(params=DTYPES)
def dtype(request):
    return request.param


@pytest.fixture
def make(settings, dtype):
    return lambda **more: mt.Filter(TAPS, settings, dtype=dtype, **more)


@pytest.fixture
def signals(dtype):
    return system(N, TAPS, dtype=dtype, colour=0.5)[:2]


def cuts(seed):
    return np.sort([0, 1, 2, 2, 33, 8192, *np.random.default_rng(seed).integers(0, N, 6)])


def test_any_chunking_gives_the_same_bits(make, signals):
    whole = make()
    expected = whole.process(*signals)
    y, e, chunked = in_chunks(make(), *signals, cuts(1))
    assert_array_equal((y, e), expected)
    assert_array_equal(chunked.weights, whole.weights)
    assert chunked.report() == whole.report()
    assert y.dtype == e.dtype == whole.weights.dtype == whole.config.dtype


def test_single_samples_equal_one_call(make, signals):
    x, d = (signal[:150] for signal in signals)
    f = make()
    assert_array_equal(np.transpose([f.process(*pair) for pair in zip(x, d, strict=True)]), make().process(x, d))


def test_restore_continues_exactly(make, signals):
    whole = make()
    expected = whole.process(*signals)
    y, e, restored = in_chunks(make(), *signals, cuts(2), lambda f: mt.Filter.restore(f.snapshot()))
    assert_array_equal((y, e), expected)
    assert (restored.position, restored.config, restored.report()) == (N, whole.config, whole.report())


def test_reset_equals_new_and_copies_are_independent(make, signals):
    f = make()
    expected = f.process(*signals)
    learnt, copies = f.weights, [f.copy(), pickle.loads(pickle.dumps(f))]
    f.reset()
    assert f.snapshot() == make().snapshot()
    assert_array_equal(f.process(*signals), expected)
    f.reset()
    for copy in copies:
        assert_array_equal(copy.weights, learnt)


def test_held_weights_are_the_impulse_response(make, signals):
    (x, d), f = signals, make()
    f.process(x[:4096], d[:4096])
    weights = f.weights
    y, e = f.process(x[4096:], d[4096:], adapt=False)
    assert weights.any()
    assert_array_equal(f.weights, weights)
    lag = f.latency
    assert_allclose(y[lag:], lfilter(weights, 1, x)[4096 : N - lag], atol=1e-4)
    assert_allclose((y + e)[lag:], d[4096 : N - lag], atol=1e-5)


def test_assigned_weights_take_effect(make, signals, dtype):
    (x, d), f = signals, make()
    f.weights = weights = noise(np.random.default_rng(3), TAPS, dtype)
    assert_allclose(f.weights, weights, atol=1e-5)
    assert_allclose(f.process(x, d, adapt=False)[0][f.latency :], lfilter(weights, 1, x)[: N - f.latency], atol=1e-4)


@pytest.mark.parametrize(("length", "index"), [(100, 41), (N, N - 1)])
def test_a_bad_sample_is_named_and_changes_nothing(make, signals, length, index):
    (x, d), f = signals, make()
    f.process(x[:777], d[:777])
    before, twin = f.snapshot(), f.copy()
    bad = np.where(np.arange(length) == index, np.nan, x[:length])
    with pytest.raises(mt.InputError, match=rf"x\[{index}\] is NaN"):
        f.process(bad, d[:length])
    assert f.snapshot() == before
    assert_array_equal(f.process(x[:300], d[:300]), twin.process(x[:300], d[:300]))


@every_rule
def test_learns_without_arguments(rule, dtype):
    x, d, h = system(30_000, TAPS, dtype=dtype)
    f = mt.Filter(TAPS, rule, dtype=dtype)
    assert db(d[-4000:], errors(f, x, d)[-4000:]) > 30
    assert db(h, f.weights - h) > 30


@every_rule
def test_several_inputs_and_outputs(rule):
    rng = np.random.default_rng(4)
    x, h = noise(rng, (30_000, 3)), noise(rng, (5, 3, 2))
    d = np.transpose([sum(lfilter(h[:, i, o], 1, x[:, i]) for i in range(3)) for o in range(2)])
    d += 0.01 * noise(rng, d.shape)
    both, one = mt.Filter(5, rule, inputs=3, outputs=2), mt.Filter(5, rule, inputs=3)
    _, e, both = in_chunks(both, x, d, [1, 999], lambda f: mt.Filter.restore(f.snapshot()))
    assert_array_equal(e[:, 1], one.process(x, d[:, 1])[1])
    assert_array_equal(both.weights[:, :, 1], one.weights)
    assert db(h, both.weights - h) > 30


@every_rule
def test_configuration_survives_json(rule):
    config = mt.Config(taps=TAPS, rule=rule)
    assert mt.Config.model_validate_json(config.model_dump_json()) == config
    assert getattr(mt, type(config.rule).__name__)() == config.rule
