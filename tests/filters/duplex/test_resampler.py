import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from momentap.duplex.resampler import Resampler
from tests.filters.signals import db

PAIRS = [(24_000, 16_000), (8000, 16_000), (22_050, 16_000), (44_100, 48_000), (48_000, 8000), (16_000, 44_100)]


def tone(frequency, rate, delay=0.0):
    return np.sin(2 * np.pi * frequency * (np.arange(rate // 2) / rate - delay))


@pytest.mark.parametrize(("rate_in", "rate_out"), PAIRS)
@pytest.mark.parametrize("share", [0.05, 0.8])
def test_a_tone_comes_out_as_if_sampled_at_the_new_rate(rate_in, rate_out, share):
    lower = min(rate_in, rate_out)
    frequency, delay = share * lower / 2, np.ceil(24 * rate_in / lower) / rate_in
    out = Resampler(rate_in, rate_out).process(tone(frequency, rate_in))
    right = tone(frequency, rate_out, delay)
    assert db(right[500:], (out - right)[500:]) > 60


def test_what_the_new_rate_cannot_hold_is_removed():
    for frequency in (8100, 9000, 11_500):
        assert abs(Resampler(24_000, 16_000).process(tone(frequency, 24_000))[100:]).max() < 10 ** (-65 / 20)


@given(st.sampled_from(PAIRS), st.lists(st.integers(0, 3000), max_size=8))
def test_splitting_changes_nothing_and_nothing_is_held_back(rates, cuts):
    x = np.random.default_rng(0).standard_normal(3000) * (np.arange(3000) % 1500 < 700)
    resampler = Resampler(*rates)
    pieces = [resampler.process(piece) for piece in np.split(x, sorted(cuts))]
    assert np.array_equal(np.concatenate(pieces), Resampler(*rates).process(x))
    assert sum(map(len, pieces)) == -(-3000 * rates[1] // rates[0])
