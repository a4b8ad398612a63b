import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter, resample_poly

import momentap as mt
from momentap import theory
from tests.filters.theory.oracles import coloured, independent_ensemble, regressors


def white(size):
    return theory.Modes.from_matrices(np.eye(size), np.eye(size), 1.0, np.ones(size))


def test_white_lms_has_the_textbook_curve():
    step, size, times = 0.05, 8, np.arange(100)
    steady = step * size / (2 - step * (size + 2))
    expected = steady + (size - steady) * (1 - 2 * step + step**2 * (size + 2)) ** times
    assert white(size).misadjustment(step) == pytest.approx(steady)
    np.testing.assert_allclose(white(size).learning_curve(times, step), expected)
    assert white(size).convergence_time(step) == np.argmax(1 + expected < (1 + steady) * 10**0.1)


@pytest.mark.parametrize(("step", "momentum"), [(0.02, 0.0), (0.004, 0.8), (0.0006, 0.97)])
def test_the_learning_curve_follows_a_simulation(step, momentum):
    values, start = np.array([0.5, 1.0, 2.0]), np.array([2.0, -1.0, 1.0])
    modes = theory.Modes.from_matrices(np.diag(values), np.diag(values), 1.0, start, independent=True)
    errors = independent_ensemble(np.random.default_rng(0), values, start, [step] * 500, momentum, 3000)
    curve = modes.learning_curve(range(501), step, momentum)
    np.testing.assert_allclose(1 + curve, 1 + np.mean(errors**2 @ values, axis=1), rtol=0.04)
    assert curve[-1] == pytest.approx(np.mean(errors[-100:] ** 2 @ values), rel=0.06)
    assert modes.learning_curve(1e9, step, momentum) == pytest.approx(modes.misadjustment(step, momentum))


def test_an_unstable_step_predicts_infinity():
    modes = white(8)
    assert modes.misadjustment(0.3) == modes.convergence_time(0.3) == modes.learning_curve(1e6, 0.3) == np.inf


@pytest.mark.parametrize(("noise_pole", "momentum"), [(0.0, 0.0), (0.0, 0.9), (0.0, 0.99), (0.8, 0.9), (-0.8, 0.9)])
def test_the_finite_step_correction_holds_for_a_coloured_delay_line(noise_pole, momentum):
    rng, taps, samples = np.random.default_rng(1), 16, 1_000_000
    r = toeplitz(0.8 ** np.arange(taps))
    noise_spectrum = theory.power_spectrum(np.sqrt(1 - noise_pole**2), [1, -noise_pole])
    s = theory.gradient_covariance_from_spectra(theory.power_spectrum(0.6, [1, -0.8]), noise_spectrum, taps)
    step = 0.2 * theory.mean_square_limit(momentum, trace=taps, largest=np.linalg.eigvalsh(r)[-1], size=taps)
    f = mt.Filter(taps=taps, rule=mt.Momentum(step=step, momentum=momentum), monitor=False)
    signals = [(coloured(rng, 0.8, samples), coloured(rng, noise_pole, samples))]
    weights = theory.simulate(f, signals, range(20_000, samples, 250)).weights[0]
    predicted = theory.Modes.from_matrices(r, s, 1.0, np.zeros(taps)).misadjustment(step, momentum)
    assert predicted == pytest.approx(np.mean(np.sum(weights @ r * weights, axis=1)), rel=0.12)


@pytest.mark.parametrize(("inputs", "complex_valued"), [(1, False), (2, False), (2, True)])
def test_sinusoids_and_merged_modes_predict_what_eigenvectors_do(inputs, complex_valued, monkeypatch):
    rng, samples, taps = np.random.default_rng(2), 50_000, 128
    pole = 0.7j if complex_valued else 0.7
    x = np.stack([coloured(rng, pole, samples, complex_valued) for _ in range(inputs)], axis=1).cumsum(axis=1)
    d = lfilter(coloured(rng, -pole, taps, complex_valued), 1, x[:, -1]) + coloured(rng, 0.5, samples)
    optimum = theory.wiener(x, d, taps)
    rows = regressors(x, taps)[taps - 1 :]
    r, s = rows.conj().T @ rows / samples, theory.gradient_covariance(x, optimum.noise, taps)
    exact = theory.Modes.from_matrices(r, s, optimum.noise_power, -optimum.weights)
    direct = theory.Modes.from_signals(x, optimum)
    monkeypatch.setattr("momentap.formulas.modes._DIRECT", 0)
    spectral = theory.Modes.from_signals(x, optimum)
    for modes, tolerance in (direct, 1e-6), (direct.merged(), 0.02), (spectral, 0.1):
        assert modes.misadjustment(1e-5, 0.9) == pytest.approx(exact.misadjustment(1e-5, 0.9), rel=tolerance)
        assert modes.convergence_time(1e-5, 0.9) == pytest.approx(exact.convergence_time(1e-5, 0.9), rel=tolerance)


@pytest.mark.parametrize("taps", [100, 1100])
def test_huge_weights_in_an_empty_band_do_not_count_as_error(taps):
    rng = np.random.default_rng(3)
    x = resample_poly(rng.standard_normal(5000), 4, 1, window=("kaiser", 14))[200:-200]
    d = np.roll(x, 5) + 0.3 * rng.standard_normal(len(x))
    modes = theory.Modes.from_signals(x, theory.wiener(x, d, taps))
    assert modes.learning_curve(0, 1e-4).item() == pytest.approx(np.mean(x**2), rel=0.1)


def test_a_faint_response_still_takes_time_to_learn():
    modes = theory.Modes.from_matrices(np.eye(4), np.eye(4), 1.0, np.full(4, 0.1))
    assert modes.convergence_time(1e-5) == pytest.approx(np.log(10) / 2e-5, rel=0.01)
