"""`adapt` with a bool for each sample."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import momentap as mt
from tests.filters.signals import system

X, D, _ = system(9000, 13)


@pytest.mark.parametrize("settings", [{}, {"rule": "rls", "center": True}, {"rule": "kalman"}], ids=str)
def test_a_mask_equals_a_call_for_each_run(settings):
    cuts = np.sort(np.random.default_rng(0).choice(len(X), 40, replace=False))
    mask = np.searchsorted(cuts, np.arange(len(X)), "right") % 2 == 0
    masked, pieces = mt.Filter(13, **settings), mt.Filter(13, **settings)
    runs = zip(*(np.split(signal, cuts) for signal in (X, D, mask)), strict=True)
    expected = np.hstack([pieces.process(x, d, adapt=bool(flags[0])) for x, d, flags in runs])
    assert_array_equal(masked.process(X, D, adapt=mask), expected)
    assert masked.snapshot() == pieces.snapshot()


def test_a_list_of_false_holds_the_weights():
    f = mt.Filter(13, mt.LMS(step=0.01))
    f.process(X[:3], D[:3], adapt=[False, False, False])
    assert not f.weights.any()


@pytest.mark.parametrize(("adapt", "cause"), [([True], "there are 3 samples"), ("no", "True or False")])
def test_a_bad_mask_is_refused_by_cause(adapt, cause):
    with pytest.raises(mt.InputError, match=cause):
        mt.Filter(13).process(X[:3], D[:3], adapt=adapt)
