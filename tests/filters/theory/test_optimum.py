import numpy as np
import pytest
from scipy.signal import lfilter

from momentap import theory
from tests.filters.theory.oracles import coloured, regressors


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize(("taps", "inputs"), [(1, 1), (1, 3), (2, 1), (24, 1), (12, 3)])
def test_both_solvers_give_least_squares(taps, inputs, complex_valued, direct, monkeypatch):
    if not direct:
        monkeypatch.setattr("momentap.formulas.optimum._DIRECT", 0)
    rng = np.random.default_rng(0)
    x = np.stack([coloured(rng, 0.8, 600, complex_valued) for _ in range(inputs)], axis=1).cumsum(axis=1)
    d = coloured(rng, 0.3, 600, complex_valued) + x[:, 0]
    u = regressors(x, taps)[taps - 1 :]
    expected = np.linalg.lstsq(u, d[taps - 1 :])[0]
    found = theory.wiener(x, d, taps)
    np.testing.assert_allclose(found.weights, expected.reshape(taps, inputs), atol=1e-5)
    assert found.noise_power == pytest.approx(np.mean(np.abs(d[taps - 1 :] - u @ expected) ** 2))


@pytest.mark.parametrize("taps", [32, 3000])
def test_a_recording_cut_from_a_stream_shows_a_noise_floor_of_minus_100_db(taps):
    rng = np.random.default_rng(1)
    x, response = coloured(rng, 0.9, 60_000), rng.standard_normal(taps) / np.sqrt(taps)
    d = lfilter(response, 1, x) + 1e-5 * rng.standard_normal(len(x))
    found = theory.wiener(x[5000:], d[5000:], taps)
    np.testing.assert_allclose(found.weights, response, atol=1e-5)
    assert found.noise_power == pytest.approx(1e-10, rel=0.1, abs=0)


def test_inputs_may_be_silent_repeated_or_in_any_units():
    a, b = np.random.default_rng(2).standard_normal((2, 1000))
    found = theory.wiener(np.stack([a, a, 0 * a, 1e-9 * b], axis=1), 2 * a + b, 1)
    np.testing.assert_allclose(found.weights[0], [1, 1, 0, 1e9], rtol=1e-3)
