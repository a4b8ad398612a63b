"""The short form of the tests, which `.ci/newest` runs on another Python and for AVX2.

It reaches each family of vectorised kernels, and compiles as few as it can.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import momentap as mt

X, NOISE = np.random.default_rng(0).standard_normal((2, 20_000))
D = np.convolve(X, [0.5, -0.2, 0.1])[: len(X)] + 1e-3 * NOISE


@pytest.mark.parametrize("taps", [13, 1001])
def test_momentum_is_the_textbook_recursion_across_a_restore(taps):
    step, momentum, count = 0.02 / taps, 0.5, 3000
    w, m, expected = np.zeros(taps), np.zeros(taps), []
    for u, d in zip(np.lib.stride_tricks.sliding_window_view(np.pad(X, (taps - 1, 0)), taps), D[:count], strict=False):
        expected.append(d - w @ u[::-1])
        m = momentum * m + step * expected[-1] * u[::-1]
        w += m
    f = mt.Filter(taps, mt.Momentum(step=step, momentum=momentum), monitor=False)
    _, early = f.process(X[:1001], D[:1001])
    _, late = mt.Filter.restore(f.snapshot()).process(X[1001:count], D[1001:count])
    assert_allclose(np.r_[early, late], expected, rtol=0, atol=1e-10)


def test_the_frequency_domain_finds_the_system_under_any_chunking():
    whole, chunked = (mt.Filter(256, mt.Kalman(), monitor=False) for _ in range(2))
    _, e = whole.process(X, D)
    assert_array_equal(np.concatenate([chunked.process(X[part], D[part])[1] for part in np.s_[:777, 777:]]), e)
    assert_allclose(whole.weights[:4], [0.5, -0.2, 0.1, 0], atol=0.01)
