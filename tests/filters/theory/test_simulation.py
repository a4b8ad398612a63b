import numpy as np
import pytest

import momentap as mt
from momentap import theory


@pytest.fixture
def model():
    return mt.Filter(taps=2, rule=mt.LMS(step=0.5), monitor=False)


def test_every_run_starts_from_the_model_and_leaves_it_alone(model):
    ensemble = theory.simulate(model, [([1, 0, 1], [2, 4, 1]), ([1, 0, 1], [0, 0, 2])], [0, 1, 3])
    assert ensemble.weights.tolist() == [[[0, 0], [1, 0], [1, 2]], [[0, 0], [0, 0], [1, 0]]]
    assert ensemble.error_power.tolist() == [0, 2, 5]
    assert model.position == 0


@pytest.mark.parametrize(("signals", "cause"), [([], "at least one"), ([(np.ones(3), np.ones(3))], "3 samples")])
def test_missing_samples_are_named(model, signals, cause):
    with pytest.raises(mt.InputError, match=cause):
        theory.simulate(model, signals, [5])


def test_a_run_that_diverges_leaves_the_others_alone():
    x, f = np.random.default_rng(0).standard_normal(400), mt.Filter(2, mt.LMS(step=0.1), monitor=False)
    calm, both = (theory.simulate(f, [(x, x), *more], [1, 400]) for more in ([], [(100 * x, x)]))
    assert both.diverged.tolist() == [[False, False], [False, True]]
    assert np.isnan(both.weights[1, 1]).all()
    assert np.array_equal(both.weights[0], calm.weights[0])
    assert both.error_power[1] == calm.error_power[1]
