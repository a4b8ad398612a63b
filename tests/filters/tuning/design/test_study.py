import numpy as np
import pytest

import momentap as mt
from tests.filters.signals import db, system
from tests.filters.theory.oracles import regressors
from tests.filters.tuning.scenes import pulse_under_movement


def test_the_recommended_filter_meets_the_goal():
    x, clean, _ = system(100_000, 16, noise_level=0)
    noise = 0.01 * np.random.default_rng(1).standard_normal(len(x))
    found = mt.design(x, clean + noise, misadjustment=0.1)
    y, _ = mt.Filter(**found.config).process(x, clean + noise)
    assert found.taps == 16
    assert np.mean((y - clean)[50_000:] ** 2) / noise.var() == pytest.approx(0.1, rel=0.15)
    assert found.plot().axes[0].get_title("left") == "Speed against accuracy"


@pytest.mark.parametrize("settings", [{"taps": 0}, {"taps": 2.5}, {"misadjustment": 5}])
def test_a_bad_setting_is_named_as_it_was_given(settings):
    with pytest.raises(mt.InputError, match=f"`{next(iter(settings))}` must"):
        mt.design(*system(1000, 4)[:2], **settings)


def walk(samples, taps=8):
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal(samples), 1 + np.cumsum(3e-4 * rng.standard_normal((samples, taps)), axis=0)
    clean = np.sum(regressors(x, taps) * weights, axis=1)
    return x, clean, 0.02 * rng.standard_normal(samples)


def glide(samples, taps=8):
    x, clean, _ = system(samples, taps, noise_level=0)
    share = 0.5 * np.sin(np.pi * np.arange(samples) / 30_000) ** 2
    return x, (1 - share) * clean + share * np.roll(x, 3), 0.02 * np.random.default_rng(1).standard_normal(samples)


@pytest.mark.parametrize("scene", [walk, glide])
def test_on_a_moving_system_no_other_step_does_much_better(scene):
    x, clean, noise = scene(60_000)
    d, late = clean + noise, slice(30_000, None)
    found = mt.design(x, d)

    def reduction(f):
        return db(d[late], f.process(x, d)[1][late])

    best = max(reduction(mt.Filter(8, mt.LMS(step=step), monitor=False)) for step in np.geomspace(1e-4, 0.1, 16))
    assert reduction(mt.Filter(**found.config)) > best - 0.5
    assert found.predicted.reduction_db == pytest.approx(best, abs=1)
    assert found.predicted.lag > 0
    assert "seems to move" in found.notes[0]


def test_a_goal_is_kept_on_a_moving_system():
    x, _, noise = walk(60_000)
    found = mt.design(x, walk(60_000)[1] + noise, taps=8, misadjustment=0.02)
    jitter, _ = mt.Filter(**found.config).process(x, noise)
    assert jitter.var() / noise.var() == pytest.approx(0.02, rel=0.3)


def test_a_wanted_signal_that_a_fast_filter_would_cancel_is_no_movement():
    x, d, _ = pulse_under_movement(0)
    assert mt.design(x, d).predicted.lag == 0
