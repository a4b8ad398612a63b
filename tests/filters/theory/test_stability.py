import numpy as np
import pytest
from scipy.linalg import toeplitz

import momentap as mt
from momentap import theory
from tests.filters.theory.oracles import coloured


def second_moment_radius(eigenvalues, step, momentum):
    """Of the exact recursion for independent Gaussian regressors, by Isserlis' theorem."""
    size = len(eigenvalues)
    matrix = np.zeros((size, 4, size, 4))
    for i, value in enumerate(eigenvalues):
        mean = np.array([[1 + momentum - step * value, -momentum], [1, 0]])
        matrix[i, :, i] = np.kron(mean, mean)
        matrix[i, 0, :, 0] += step**2 * value * eigenvalues
        matrix[i, 0, i, 0] += step**2 * value**2
    return np.abs(np.linalg.eigvals(matrix.reshape(4 * size, -1))).max()


@pytest.mark.parametrize("momentum", [0.0, 0.5, 0.95])
@pytest.mark.parametrize("size", [1, 3, 16])
def test_the_mean_square_limit_is_exact_for_white_regressors(size, momentum):
    limit = theory.mean_square_limit(momentum, trace=2.0 * size, largest=2.0, size=size)
    values = np.full(size, 2.0)
    assert second_moment_radius(values, 0.999 * limit, momentum) < 1
    assert second_moment_radius(values, 1.001 * limit, momentum) > 1


@pytest.mark.parametrize("seed", range(10))
def test_the_mean_square_limit_is_safe_for_any_independent_regressors(seed):
    rng = np.random.default_rng(seed)
    values, momentum = rng.lognormal(0, 2, 6), rng.uniform(0, 0.99)
    limit = theory.mean_square_limit(momentum, trace=values.sum(), largest=values.max(), size=6, independent=True)
    assert second_moment_radius(values, limit, momentum) < 1 < second_moment_radius(values, 1.5 * limit, momentum)


@pytest.mark.parametrize("momentum", [0.0, 0.9])
def test_the_mean_limit_is_where_a_root_leaves_the_circle(momentum):
    limit = theory.mean_limit(3.0, momentum)
    assert theory.decay_rates(3.0, 0.99 * limit, momentum) > 0 > theory.decay_rates(3.0, 1.01 * limit, momentum)


def test_there_is_no_factor_beyond_the_limit_and_no_limit_without_input():
    assert theory.finite_step_factor(1.0, 0.21, trace=8.0, size=8) == np.inf
    assert theory.stable_step(0.9, trace=0.0, largest=0.0, size=8) == np.inf


@pytest.mark.parametrize("momentum", [0.0, 0.9, 0.99])
@pytest.mark.parametrize("pole", [0.0, 0.8, 0.95])
@pytest.mark.parametrize("taps", [2, 8, 64])
def test_real_delay_lines_are_calm_at_the_stable_step(taps, pole, momentum):
    rng = np.random.default_rng(taps)
    largest = np.linalg.eigvalsh(toeplitz(pole ** np.arange(taps)))[-1]
    step = theory.stable_step(momentum, trace=taps, largest=largest, size=taps)
    f = mt.Filter(taps=taps, rule=mt.Momentum(step=step, momentum=momentum), monitor=False)
    _, e = f.process(coloured(rng, pole, 200_000), rng.standard_normal(200_000))
    assert 1 < np.mean(e**2) < 2.2
