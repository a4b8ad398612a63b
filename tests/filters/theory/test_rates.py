import numpy as np
import pytest

from momentap import theory


@pytest.mark.parametrize("momentum", [0.0, 0.5, 0.9, 0.99])
@pytest.mark.parametrize("gain", [1e-5, 1e-3, 0.3, 1.7, 4.5])
def test_rates_are_those_of_the_characteristic_roots(gain, momentum):
    radius = np.abs(np.roots([1, gain - 1 - momentum, momentum])).max()
    assert theory.decay_rates(2.0, gain / 2, momentum) == pytest.approx(-np.log(radius), rel=1e-6)


def test_a_tiny_step_keeps_its_digits():
    assert theory.time_constants(1.0, 1e-20, 0.9) == pytest.approx(1e19, rel=1e-9)


def test_modes_that_do_not_fall_have_no_time_constant():
    assert theory.time_constants([0.0, 1.0, 30.0], 0.1).tolist() == [
        np.inf,
        pytest.approx(9.491, 1e-3),
        np.inf,
    ]


def test_momentum_at_best_halves_the_time_constant():
    effective = 1e-3
    momenta = 1 - np.geomspace(1e-4, 1, 400)
    times = [theory.time_constants(1.0, effective * (1 - momentum), momentum) for momentum in momenta]
    best = theory.critical_momentum(effective, 1.0)
    fastest = theory.time_constants(1.0, effective * (1 - best), best)
    assert fastest <= min(times)
    assert times[-1] / fastest == pytest.approx(2, rel=0.01)
    assert theory.damping(1.0, effective * (1 - best), best) == pytest.approx(1, rel=0.01)
