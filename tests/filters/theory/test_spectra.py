import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from momentap import theory
from momentap.errors import InputError
from tests.filters.theory.oracles import coloured


@pytest.mark.parametrize("pole", [0.0, 0.8, -0.5, 0.6j])
def test_r_of_an_autoregression(pole):
    spectrum = theory.power_spectrum(np.sqrt(1 - abs(pole) ** 2), [1, -pole])
    r = theory.input_covariance_from_spectrum(spectrum, 5)
    np.testing.assert_allclose(r, toeplitz(pole ** np.arange(5)), atol=1e-12)
    assert np.iscomplexobj(r) == isinstance(pole, complex)


def test_numbers_are_white_spectra():
    np.testing.assert_allclose(theory.gradient_covariance_from_spectra(2.0, 3.0, 4), 6 * np.eye(4), atol=1e-12)


@pytest.mark.parametrize("noise_pole", [0.8, -0.8])
def test_s_of_two_autoregressions(noise_pole):
    x, v = theory.power_spectrum(0.6, [1, -0.8]), theory.power_spectrum(0.6, [1, -noise_pole])
    expected = (1 + 0.8 * noise_pole) / (1 - 0.8 * noise_pole)
    assert theory.gradient_covariance_from_spectra(x, v, 8)[3, 3] == pytest.approx(expected)


def test_s_away_from_the_optimum_is_the_covariance_of_summed_updates():
    rng, error = np.random.default_rng(0), [1.0, -0.3, 0.8]
    x = coloured(rng, 0.6, 2_000_000)
    e = rng.standard_normal(len(x)) - lfilter(error, 1, x)
    sums = [(np.roll(x, lag) * e).reshape(-1, 200).sum(axis=1) for lag in range(3)]
    s = theory.gradient_covariance_from_spectra(theory.power_spectrum(0.8, [1, -0.6]), 1.0, 3, error)
    np.testing.assert_allclose(s, np.cov(sums) / 200, rtol=0.07)


@pytest.mark.parametrize(
    ("x", "v", "cause"),
    [([1, -1] * 4, 1, "negative"), ([1] * 4, 1, "serves"), ([1] * 8, [1] * 9, "same number")],
)
def test_bad_spectra_are_named(x, v, cause):
    with pytest.raises(InputError, match=cause):
        theory.gradient_covariance_from_spectra(x, v, 3)
