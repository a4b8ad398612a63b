import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import momentap as mt
from tests.filters.signals import db, errors, in_chunks, system

LATE = slice(-10_000, None)


@pytest.mark.parametrize(
    ("rule", "dtype"), [("nlms", "float64"), ("nlms", "float32"), ("nlms", "complex128"), ("pbfdaf", "float64")]
)
def test_offsets_cost_nothing(rule, dtype):
    x, d, h = system(30_000, 16, dtype=dtype)
    unit = 1 + 2j if np.iscomplexobj(x) else 1
    f = mt.Filter(16, rule, dtype=dtype, center=True)
    e = errors(f.copy(), x - 50 * unit, d + 1000 * unit)
    assert db(d[LATE], e[LATE]) > db(d[LATE], errors(mt.Filter(16, rule, dtype=dtype), x, d)[LATE]) - 0.5
    y, e = f.process(x - 50 * unit, d + 1000 * unit)
    assert_allclose((y + e)[f.latency :], (d + 1000 * unit)[: len(d) - f.latency], atol=1e-3)
    assert db(h, f.weights - h) > 35


@pytest.mark.parametrize("rule", ["nlms", "pbfdaf"])
def test_chunks_and_snapshots_change_no_bit(rule):
    x, d, _ = system(9000, 8)
    x, d = x + 3, np.c_[d - 7, 2 * d]
    whole, cut = (mt.Filter(8, rule, outputs=2, center=True) for _ in range(2))
    *got, _ = in_chunks(cut, x, d, [1, 1, 20, 50, 8200], lambda f: mt.Filter.restore(f.snapshot()))
    assert_array_equal(got, whole.process(x, d))


def test_a_click_leaves_no_tail():
    x, d, _ = system(12_000, 8)
    d[8000] = 1e5
    assert db(d[8500:], mt.Filter(8, center=True).process(x, d)[1][8500:]) > 35


def test_follows_an_offset_that_moves():
    x, d, _ = system(80_000, 8)
    e = mt.Filter(8, center=True).process(x, d + 100 * (np.arange(len(d)) > 10_000))[1]
    assert db(d[LATE], e[LATE]) > 35
