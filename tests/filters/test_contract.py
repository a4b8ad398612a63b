"""What holds for every rule and dtype. A new rule is tested here by being registered."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

import momentap as mt
from momentap.checks import CHECKS, Case
from momentap.rules import RULES
from tests.filters.signals import DTYPES, db, errors, every_rule, in_chunks, noise, system

TAPS = 13
TEXTBOOK = {"step": 0.002, "forgetting": 0.999, "delta": 1.0}


@pytest.fixture(params=DTYPES)
def dtype(request):
    return request.param


@every_rule
@pytest.mark.parametrize("given", [False, True], ids=["automatic", "textbook"])
def test_the_contract(rule, given, dtype):
    fields = RULES[rule].model_fields
    numbers = {name: value for name, value in TEXTBOOK.items() if given and name in fields}
    if given and "eps" in fields:
        numbers["step"] = 0.1
    for check in CHECKS:
        check(Case(RULES[rule](**numbers), dtype))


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
def test_a_rule_is_a_public_name(rule):
    assert getattr(mt, RULES[rule].__name__) is RULES[rule]
