import numpy as np
import pytest
from scipy.linalg import expm

from momentap import theory
from momentap.errors import InputError
from tests.filters.theory.oracles import independent_ensemble, random_covariance


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("momentum", [0.0, 0.9])
def test_the_mean_follows_the_averaged_recursion(momentum, complex_valued):
    rng = np.random.default_rng(0)
    r, start = random_covariance(rng, 3, complex_valued), rng.standard_normal(3)
    errors = [start, start]
    for _ in range(77):
        errors.append(errors[-1] - 0.01 * r @ errors[-1] + momentum * (errors[-1] - errors[-2]))
    np.testing.assert_allclose(theory.mean_error(range(78), r, start, 0.01, momentum), errors[1:], atol=1e-12)


def test_the_mean_tends_to_the_slides_ode():
    r, start, c, gap = random_covariance(np.random.default_rng(1), 2), np.array([1.0, -2.0]), 1.5, 1e-5
    drift = np.kron([[0, 0], [0, -1]], np.eye(2)) + c * np.kron([[-1, 1], [-1, 1]], r)
    state = expm(3 * drift) @ np.concatenate([start, [0, 0]])
    found = theory.mean_error([3 / gap], r, start, c * gap**2, 1 - gap)[0]
    np.testing.assert_allclose(found, state[:2] - state[2:], atol=1e-3)


def test_the_covariance_starts_at_nothing_and_ends_at_the_steady_state():
    rng = np.random.default_rng(2)
    r, s = random_covariance(rng, 3, True), random_covariance(rng, 3, True)
    none, first, last = theory.covariance_path([0, 1, 10**9], r, s, 1e-6, 0.999)
    assert not none.any()
    np.testing.assert_allclose(first, 1e-12 * s)
    np.testing.assert_allclose(last, theory.weight_covariance(r, s, 1e-6, 0.999), rtol=0.005)


@pytest.mark.parametrize(("step", "momentum"), [(0.004, 0.0), (0.0001, 0.98)])
def test_the_covariance_on_the_way_follows_a_simulation(step, momentum):
    values, start, times = np.array([0.5, 2.0]), np.array([3.0, -2.0]), [30, 150, 600]
    r = np.diag(values)

    def s(error):
        return r * (1 + error @ r @ error) + np.outer(r @ error, r @ error)

    errors = independent_ensemble(np.random.default_rng(3), values, start, [step] * 600, momentum, 4000)
    for time, found in zip(times, theory.covariance_path(times, r, s, step, momentum, start), strict=True):
        np.testing.assert_allclose(found, np.cov(errors[time].T), atol=0.08 * found.max())


@pytest.mark.parametrize(
    ("times", "error", "cause"), [([2, 1], [1], "rising"), ([-1], [1], "rising"), ([1], [1, 2], "has 2")]
)
def test_bad_arguments_are_named(times, error, cause):
    with pytest.raises(InputError, match=cause):
        theory.mean_error(times, 1.0, error, 0.1)
