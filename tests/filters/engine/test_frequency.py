"""What the frequency-domain engines store."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import momentap as mt
from momentap import snapshot
from tests.filters.signals import noise

BLOCK = 32


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_weights_are_stored_in_tap_order_and_spectra_by_rising_frequency(dtype):
    f = mt.Filter(2 * BLOCK, mt.Kalman(block=BLOCK), inputs=3, dtype=dtype, monitor=False)
    f.weights = weights = noise(np.random.default_rng(0), (2 * BLOCK, 3), dtype)
    stored = snapshot.unpack(f.snapshot()).state
    assert_array_equal(stored["0.engine.weights"], weights.T)
    omega = np.pi * (np.arange(-BLOCK * (dtype == "complex128"), BLOCK) + 0.5) / BLOCK
    expected = weights.T.reshape(3, 2, BLOCK) @ np.exp(-1j * np.outer(np.arange(BLOCK), omega))
    average = stored["0.engine.average"]
    assert_allclose(average[:, :, 0] + 1j * average[:, :, 1], expected, atol=1e-12)
