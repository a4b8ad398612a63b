import numpy as np
import pytest

from momentap import theory
from momentap.errors import InputError
from tests.filters.theory.oracles import coloured, regressors


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize(("samples", "taps", "inputs"), [(1, 1, 1), (5, 5, 2), (700, 1, 3), (2000, 70, 2)])
def test_r_is_the_mean_outer_product(samples, taps, inputs, complex_valued):
    rng = np.random.default_rng(0)
    x = np.stack([coloured(rng, 0.5, samples, complex_valued) for _ in range(inputs)], axis=1)
    u = regressors(np.pad(x, ((0, taps - 1), (0, 0))), taps)
    np.testing.assert_allclose(theory.input_covariance(x, taps), u.conj().T @ u / samples, atol=1e-12)


def test_correlation_spans_chunks_and_takes_integers_at_their_value():
    x, d = np.random.default_rng(0).integers(-30000, 30000, (2, 400_000), dtype=np.int16)
    expected = regressors(x.astype(float), 3).T @ d / len(d)
    np.testing.assert_allclose(theory.correlation(x, d, 3).ravel(), expected)


@pytest.mark.parametrize("noise_pole", [0.0, 0.8, -0.8])
def test_s_sums_all_lags(noise_pole):
    rng = np.random.default_rng(1)
    lags = np.arange(-200, 201)
    offsets = np.subtract.outer(np.arange(4), np.arange(4))
    expected = 0.8 ** np.abs(offsets[..., None] - lags) @ noise_pole ** np.abs(lags)
    found = theory.gradient_covariance(coloured(rng, 0.8, 10**6), coloured(rng, noise_pole, 10**6), 4, 150)
    np.testing.assert_allclose(found, expected, atol=0.08 * expected[0, 0])


def test_s_sees_noise_that_follows_the_input():
    """With v = x·white, S is E x⁴ = 3, where independent noise of the same spectrum gives 1."""
    x, white = np.random.default_rng(2).standard_normal((2, 200_000))
    assert theory.gradient_covariance(x, x * white, 1, span=16).item() == pytest.approx(3, rel=0.05)


def test_s_is_r_times_white_noise_for_complex_inputs_too():
    rng = np.random.default_rng(3)
    first = coloured(rng, 0.7j, 100_000, True)
    x = np.stack([first, 1j * np.roll(first, 1) + coloured(rng, 0, 100_000, True)], axis=1)
    s = theory.gradient_covariance(x, coloured(rng, 0, 100_000, True), 3, span=32)
    np.testing.assert_allclose(s, theory.input_covariance(x, 3), atol=0.1)


@pytest.mark.parametrize(
    ("x", "taps", "cause"),
    [
        ([1, np.nan], 1, "NaN"),
        ([1, 2], 3, "taps"),
        ([1, 2], 0, "taps"),
        (["a"], 1, "numbers"),
        (1.0, 1, "shaped"),
    ],
)
def test_bad_signals_are_named(x, taps, cause):
    with pytest.raises(InputError, match=cause):
        theory.input_covariance(x, taps)
