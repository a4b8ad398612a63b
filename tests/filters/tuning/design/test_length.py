import numpy as np
import pytest

from momentap.tuning.design import length
from tests.filters.signals import system


def chosen(x, d):
    return length.enough_taps(length.errors_by_taps(x[:, None], d))


@pytest.mark.parametrize("colour", [0.0, 0.9])
@pytest.mark.parametrize("taps", [1, 5, 33, 300])
def test_the_taps_cover_the_response_with_little_to_spare(taps, colour):
    x, d, _ = system(8000, taps, colour=colour, noise_level=1e-4)
    assert taps <= chosen(x, d) <= 1.13 * taps


def test_a_late_reflection_is_not_missed():
    x, d, _ = system(8000, 4)
    assert 700 < chosen(x, d + 0.2 * np.roll(x, 700)) < 800


def test_a_response_under_loud_noise_is_not_cut_short():
    x, noise = np.random.default_rng(0).standard_normal((2, 40_000))
    assert chosen(x, np.convolve(x, np.ones(8))[: len(x)] + 15 * noise) == 8


def test_an_early_burst_before_silence_is_enough():
    x, _, h = system(8000, 20)
    x[:100], x[400:] = 0, 0
    assert 20 <= chosen(x, np.convolve(x, h)[: len(x)]) <= 22
