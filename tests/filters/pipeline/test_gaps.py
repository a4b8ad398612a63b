"""`missing="skip"`, and the containers that signals with gaps come in."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import momentap as mt
from tests.filters.signals import db, in_chunks, system

X, D, H = system(30_000, 13)


def with_gaps(signal, seed):
    return np.where(np.repeat(np.random.default_rng(seed).random(len(signal) // 50) < 0.03, 50), np.nan, signal)


def test_nothing_is_learnt_while_a_gap_is_in_d_or_in_the_delay_line():
    x, d, w = with_gaps(X[:3000], 1), with_gaps(D[:3000], 2), np.zeros(13)
    for u, wanted in zip(np.lib.stride_tricks.sliding_window_view(np.pad(x, (12, 0)), 13)[:, ::-1], d, strict=True):
        w += np.nan_to_num(0.01 * (wanted - w @ u) * u)
    f = mt.Filter(13, mt.LMS(step=0.01), missing="skip")
    y, e = f.process(x, d)
    assert np.isnan(x).any() and np.isfinite(y).all()
    assert_array_equal(np.isnan(e), np.isnan(d))
    assert_allclose(f.weights, w, rtol=0, atol=1e-12)


@pytest.mark.parametrize("settings", [{}, {"rule": "rls", "center": True}, {"rule": "pbfdaf"}], ids=str)
def test_gaps_under_any_chunking(settings):
    x, d, whole = with_gaps(X, 1), with_gaps(D, 2), mt.Filter(13, missing="skip", **settings)
    cuts = np.flatnonzero(np.isnan(x) | np.isnan(d))[::333] + 3
    *chunked, _ = in_chunks(whole.copy(), x, d, cuts, lambda f: mt.Filter.restore(f.snapshot()))
    assert_array_equal(chunked, whole.process(x, d))
    assert_array_equal(np.isnan(chunked[1][whole.latency :]), np.isnan(d[: len(d) - whole.latency]))
    assert db(H, whole.weights - H) > 30


def test_a_gap_in_one_channel_of_a_bank_leaves_the_others_alone():
    x, d = np.c_[with_gaps(X, 1), X], np.c_[D, with_gaps(D, 2)]
    e = mt.Filter(13, channels=2, missing="skip").process(x, d)[1]
    for own in range(2):
        assert_array_equal(e[:, own], mt.Filter(13, missing="skip").process(x[:, own], d[:, own])[1])


def test_infinity_is_no_gap_and_the_refusal_of_nan_says_how():
    f = mt.Filter(13, missing="skip")
    before = f.snapshot()
    with pytest.raises(mt.InputError, match=r"d\[1\] is infinite"):
        f.process([1, 2], [np.nan, np.inf])
    assert f.snapshot() == before
    with pytest.raises(mt.InputError, match='missing="skip"'):
        mt.Filter(13).process([1, 2], [1, np.nan])


def test_pandas_and_masked_arrays():
    x, d = np.c_[np.arange(6), [1, 0, np.nan, 2, 1, 1]], np.array([1, np.nan, 2, 1, 0, 3])
    expected = mt.Filter(2, mt.LMS(step=0.01), inputs=2, missing="skip").process(x, d)
    nullable = pd.DataFrame(x).convert_dtypes(), pd.Series(d, dtype="Float64")
    for given in [(pd.DataFrame(x), pd.Series(d)), nullable, map(np.ma.masked_invalid, (x, d))]:
        assert_array_equal(mt.Filter(2, mt.LMS(step=0.01), inputs=2, missing="skip").process(*given), expected)
