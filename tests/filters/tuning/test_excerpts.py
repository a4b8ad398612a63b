import numpy as np
import pytest

from momentap.tuning import excerpts
from momentap.tuning.source import Block


def test_the_loudest_stretch_is_kept_and_no_more(monkeypatch):
    monkeypatch.setattr(excerpts, "FRAMES", 300)
    x = np.random.default_rng(0).standard_normal((1000, 1))
    x[500:800] *= 10
    kept = excerpts.loudest(Block(block, 2 * block) for block in np.split(x, 10))
    assert (kept.start, kept.total) == (500, 1000)
    np.testing.assert_array_equal(kept.x, x[500:800])
    np.testing.assert_array_equal(kept.d, 2 * x[500:800, 0])


@pytest.mark.parametrize("taps", [1, 7, 150])
def test_the_peak_energy_is_found_across_blocks(taps):
    x = np.random.default_rng(taps).standard_normal((1000, 2))
    expected = np.convolve(np.sum(x**2, axis=1), np.ones(taps)).max()
    assert excerpts.peak_energy(np.split(x, [3, 90, 600]), taps) == pytest.approx(expected)
