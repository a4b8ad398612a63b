import numpy as np
import pytest

import momentap as mt
from tests.filters.signals import system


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
