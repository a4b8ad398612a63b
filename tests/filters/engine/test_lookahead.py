"""Looking ahead gives the numbers of taking each sample by itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import momentap as mt
from tests.filters.engine.twins import direct_engine, direct_twin, largest_difference
from tests.filters.signals import db, in_chunks, noise, system

RULES = [
    mt.LMS(step=1e-4, leak=0.01),
    mt.NLMS(step=0.5),
    mt.Momentum(step=1e-5),
    mt.AdaptiveMomentum(step=1e-4, offset=100),
    mt.NLMS(),
    mt.Momentum(),
    mt.AdaptiveMomentum(),
]


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_equals_the_direct_engine_through_everything_that_a_caller_does(rule):
    assert largest_difference(rule, taps=1001, samples=100_000, seed=1) < 1e-10


@settings(max_examples=12)
@given(groups=st.integers(1, 5), short=st.integers(0, 280), seed=st.integers(0, 99))
def test_any_length_and_any_chunking(groups, short, seed):
    taps = 64 + 512 * groups - short
    x, d, _ = system(9000, taps, seed=seed)
    whole, rule = mt.Filter(taps, mt.Momentum(step=0.01 / taps)), mt.Momentum(step=0.01 / taps)
    cuts = np.sort([63, 64, 65, 8191, *np.random.default_rng(seed).integers(0, 9000, 8)])
    _, e, chunked = in_chunks(mt.Filter(taps, rule), x, d, cuts, lambda f: mt.Filter.restore(f.snapshot()))
    assert_array_equal(e, whole.process(x, d)[1])
    assert_array_equal(chunked.weights, whole.weights)
    assert chunked.report() == whole.report()
    assert_allclose(e, direct_twin(taps, rule).process(x, d)[1], rtol=0, atol=1e-10)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_length_just_past_a_group_keeps_more_taps_in_the_direct_loop(dtype):
    x, d, _ = system(9000, 1100)
    f, twin = mt.Filter(1100, mt.NLMS(step=1), dtype=dtype), direct_twin(1100, mt.NLMS(step=1))
    tolerance = 1000 * np.finfo(dtype).eps
    assert_allclose(f.process(x, d), twin.process(x, d), rtol=0, atol=10 * tolerance)
    weights = f.weights
    assert_allclose(weights, twin.weights, rtol=0, atol=tolerance)
    f.process(x[:300], d[:300], adapt=False)
    assert_array_equal(f.weights, weights)


def test_float32_stays_converged_when_loud_turns_70_db_quieter():
    x, _, h = system(120_000, 1024)
    x[60_000:] *= 10**-3.5
    d = np.convolve(x, h)[: len(x)]
    e = mt.Filter(1024, dtype="float32").process(x, d)[1]
    assert all(db(d[at : at + 1000], e[at : at + 1000]) > 50 for at in range(61_200, 119_000, 1000))


@pytest.mark.parametrize(("taps", "inputs", "dtype"), [(1, 1, "float64"), (37, 3, "float64"), (50, 2, "complex128")])
@pytest.mark.parametrize("rule", [mt.NLMS(step=0.5, leak=1e-4), mt.AdaptiveMomentum(step=1e-3, offset=99)], ids=repr)
def test_short_complex_and_several_inputs_through_falls_in_level(taps, inputs, dtype, rule):
    rng = np.random.default_rng(0)
    x = noise(rng, (9000, inputs), dtype) * np.repeat(10.0 ** rng.choice([0, -4], 30), 300)[:, None]
    d, settings = np.roll(x[:, 0], 1) * 0.5, {"inputs": inputs, "dtype": dtype}
    whole = mt.Filter(taps, rule, **settings)
    with direct_engine():
        direct = mt.Filter(taps, rule, **settings)
    cuts = np.sort([15, 16, 17, 8191, 8193, *rng.integers(0, 9000, 30)])
    _, e, chunked = in_chunks(whole.copy(), x, d, cuts, lambda f: mt.Filter.restore(f.snapshot()))
    assert_array_equal(e, whole.process(x, d)[1])
    assert chunked.snapshot() == whole.snapshot()
    assert_allclose(e, direct.process(x, d)[1], rtol=0, atol=1e-9)
