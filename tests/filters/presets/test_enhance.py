import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import momentap as mt
from tests.filters.signals import db, noise

T, LATE = np.arange(20_000), slice(10_000, None)


@pytest.mark.parametrize("level", [0.3, 1, 3])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_lifts_tones_out_of_noise(level, dtype):
    tones = 40 + (np.sin(0.3 * T) + np.sin(0.05 * T) if dtype == "float64" else np.exp(0.3j * T))
    hiss = level * noise(np.random.default_rng(0), len(T), dtype)
    y, _ = mt.Filter.preset("enhance", dtype=dtype).process(tones + hiss)
    assert db(hiss[LATE], (y - tones)[LATE]) > 10


def test_predicts_an_autoregressive_signal():
    drive = noise(np.random.default_rng(1), len(T))
    f = mt.Filter.preset("enhance", taps=2)
    e = f.process(lfilter([1], [1, -1.2, 0.5], drive))[1]
    assert_allclose(f.weights, [1.2, -0.5], atol=0.05)
    assert db(e[LATE], drive[LATE]) < 0.1


def test_a_delay_gets_past_coloured_noise():
    tone, hiss = np.sin(0.9 * T), np.convolve(noise(np.random.default_rng(2), len(T)), np.ones(8) / 3, "same")
    near, far = (mt.Filter.preset("enhance", delay=delay).process(tone + hiss)[0] - tone for delay in (1, 8))
    assert db(near[LATE], far[LATE]) > 8


def test_chunks_and_snapshots_change_no_bit():
    d = np.sin(0.3 * T[:3000, None]) + noise(np.random.default_rng(3), (3000, 2))
    f, pieces = mt.Filter.preset("enhance", taps=8, delay=5, outputs=2), []
    expected = f.copy().process(d)[0]
    for chunk in np.split(d, [0, 1, 3, 1000]):
        pieces.append(f.process(chunk)[0])
        f = mt.Filter.restore(f.snapshot())
    assert_array_equal(np.concatenate(pieces), expected)


def test_takes_one_signal():
    with pytest.raises(mt.InputError, match="makes its own reference"):
        mt.Filter.preset("enhance").process([1.0], [2.0])
