"""The compiled FFT against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from momentap.jit import fft
from momentap.jit.compile import kernel
from momentap.jit.vectors import pointer


def there_and_back(rows, spectrum, table):
    fft.forward(pointer(rows.ctypes.data, rows.dtype), len(rows), pointer(table.ctypes.data, table.dtype))
    for row in range(len(rows)):
        for lane in range(fft.LANES):
            spectrum[row, lane] = complex(rows[row, lane], rows[row, fft.LANES + lane])
    fft.inverse(pointer(rows.ctypes.data, rows.dtype), len(rows), pointer(table.ctypes.data, table.dtype))


compiled = kernel(there_and_back)


@pytest.mark.parametrize("size", [4, 8, 16, 32, 64, 128, 1024])
def test_gives_numpys_bins_and_undoes_itself(size):
    signals = np.random.default_rng(size).standard_normal((size, fft.ROW))
    rows, spectrum = signals.copy(), np.empty((size, fft.LANES), complex)
    compiled(rows, spectrum, fft.twiddles(size, np.float64))
    expected = np.fft.fft(signals[:, : fft.LANES] + 1j * signals[:, fft.LANES :], axis=0)
    assert_allclose(spectrum[fft.places(size)], expected, atol=1e-10)
    assert_allclose(rows / size, signals, atol=1e-12)
