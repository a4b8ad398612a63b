import numpy as np
import pytest
from scipy.linalg import solve_continuous_lyapunov, solve_discrete_lyapunov

from momentap import theory
from momentap.errors import InputError
from tests.filters.theory.oracles import random_covariance


@pytest.fixture(params=[(1, False), (2, False), (6, False), (4, True)], ids=str)
def matrices(request):
    rng = np.random.default_rng(0)
    return random_covariance(rng, *request.param), random_covariance(rng, *request.param)


def test_p0_solves_the_lyapunov_equation(matrices):
    r, s = matrices
    np.testing.assert_allclose(theory.p0(r, s), solve_continuous_lyapunov(r, s), atol=1e-10)


@pytest.mark.parametrize("c", [0.01, 1.0, 30.0])
def test_the_full_solution_is_that_of_the_slides_equation(matrices, c):
    r, s = matrices
    identity = np.eye(len(r))
    drift = np.kron([[0, 0], [0, -1]], identity) + c * np.kron([[-1, 1], [-1, 1]], r)
    transformed = solve_continuous_lyapunov(drift, -(c**2) * np.kron(np.ones((2, 2)), s))
    back = np.hstack([identity, -identity])
    full = theory.lyapunov_covariance(r, s, c)
    np.testing.assert_allclose(full, back @ transformed @ back.T, atol=1e-8 * c)
    assert np.trace(full) == pytest.approx(np.trace(theory.cp0(r, s, c)))


def test_cp0_is_the_full_solution_only_if_r_and_s_commute():
    r, s = np.diag([0.4, 4]), np.ones((2, 2))
    assert theory.cp0(r, s, 1)[0, 1] > 2 * theory.lyapunov_covariance(r, s, 1)[0, 1]
    r = random_covariance(np.random.default_rng(0), 4)
    np.testing.assert_allclose(theory.cp0(r, r @ r, 3), theory.lyapunov_covariance(r, r @ r, 3), atol=1e-12)


@pytest.mark.parametrize(("step", "momentum"), [(1e-4, 0.0), (1e-5, 0.9), (1e-4, 0.99)])
def test_the_raw_covariance_is_that_of_the_discrete_recursion(matrices, step, momentum):
    r, s = matrices
    identity = np.eye(len(r))
    advance = np.block([[identity - step * r, momentum * identity], [-step * r, momentum * identity]])
    expected = solve_discrete_lyapunov(advance, step**2 * np.kron(np.ones((2, 2)), s))[: len(r), : len(r)]
    found = theory.weight_covariance(r, s, step, momentum)
    np.testing.assert_allclose(found, expected, atol=0.005 * np.abs(expected).max())
    assert theory.misadjustment(s, 2.0, step, momentum) == pytest.approx(np.trace(r @ expected).real / 2, rel=0.005)


def test_directions_without_input_have_no_variance():
    np.testing.assert_allclose(theory.p0(np.ones((2, 2)), np.ones((2, 2))), np.full((2, 2), 0.25))


@pytest.mark.parametrize(
    ("r", "cause"), [([[1, 2], [0, 1]], "symmetric"), ([[1, 2], [2, 1]], "eigenvalue"), (np.eye(3), "3 by 3")]
)
def test_bad_matrices_are_named(r, cause):
    with pytest.raises(InputError, match=cause):
        theory.p0(r, np.eye(2))
