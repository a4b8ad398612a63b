import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import minimize_scalar

from momentap import theory
from tests.filters.theory.oracles import independent_ensemble


@pytest.mark.parametrize("step", [0.2, 0.5, 0.5 + 1e-13, 1.25, 3.0])
def test_equation_9_solves_the_papers_differential_equation(step):
    values, diffusion, initial = np.array([0.4, 1.0]), np.array([0.3, 2.0]), np.array([0.5, 0.1])
    times = np.geomspace(10, 1e4, 6)

    def slope(t, variances):
        return -2 * step / t * values * variances + (step / t) ** 2 * diffusion

    solved = solve_ivp(slope, (10, 1e4), initial, t_eval=times, rtol=1e-10, atol=1e-14).y.T
    predicted = theory.annealed_variances(times, values, diffusion, step, start=10, initial=initial)
    np.testing.assert_allclose(predicted, solved, rtol=1e-6)


@pytest.mark.parametrize("momentum", [0.0, 0.5, 0.8])
def test_equation_19_follows_a_simulation(momentum):
    steps = 0.2 / np.arange(1, 1001)
    errors = independent_ensemble(np.random.default_rng(0), [1.0], [1.0], steps, momentum, 3000)
    squared = np.mean(errors[..., 0] ** 2, axis=1)
    predicted = theory.annealed_variances(1000, [1], [1], 0.2, momentum, start=100, initial=squared[100])
    assert predicted.sum() == pytest.approx(squared[1000], rel=0.1)


@pytest.mark.parametrize("effective", [0.3, 1.0, 2.0, 5.0])
def test_exponent_and_level_are_the_limits_of_the_curve(effective):
    values = diffusion = np.array([0.4, 4.0])
    early, late = theory.annealed_variances([1e30, 1e31], values, diffusion, effective / 2, 0.5).sum(axis=1)
    assert np.log10(early / late) == pytest.approx(theory.annealed_exponent(0.4, effective / 2, 0.5), rel=1e-3)
    expected = pytest.approx(late * 1e31) if effective > theory.critical_step(0.4) else np.inf
    assert theory.annealed_level(values, diffusion, effective / 2, 0.5) == expected


def test_the_best_momentum_reaches_least_squares_in_one_dimension():
    found = minimize_scalar(lambda momentum: theory.annealed_level([2], [3], 0.1, momentum), bounds=(0.61, 0.99))
    assert theory.best_momentum(2, 0.1) == pytest.approx(found.x, abs=1e-4)
    assert theory.least_squares_level([2], [3]) == pytest.approx(found.fun)
    assert theory.best_momentum(2, 0.9) == 0
