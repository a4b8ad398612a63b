import numpy as np
import pytest
from scipy.linalg import toeplitz

from momentap import theory
from momentap.errors import InputError


def problem(pole, noise=1e-4, taps=32):
    r = toeplitz(pole ** np.arange(taps))
    return theory.Modes.from_matrices(r, noise * r, noise, np.eye(taps)[3])


def test_the_step_inverts_the_textbook_formula():
    assert theory.setting_for(problem(0.0), 0.1).step == pytest.approx(0.2 / (32 + 0.1 * 34), rel=1e-5)


@pytest.mark.parametrize("c", [0.0, 0.01, 0.25, 4.0])
def test_the_goal_is_met_at_every_c(c):
    setting = theory.setting_for(problem(0.8), 0.02, c)
    assert setting.misadjustment == pytest.approx(0.02, rel=1e-4)
    assert theory.c_value(setting.step, setting.momentum) == pytest.approx(c or setting.step)


def test_stability_and_the_ceiling_come_before_the_goal():
    modes = problem(0.9)
    stable = theory.stable_step(trace=32, largest=modes.eigenvalues.max(), size=32)
    assert theory.setting_for(modes, 50).step == pytest.approx(stable, rel=1e-5)
    assert theory.setting_for(modes, 0.1, ceiling=1e-5).step == pytest.approx(1e-5, rel=1e-5)


def test_momentum_is_chosen_only_where_it_helps():
    fastest, plain = theory.fastest_setting(problem(0.0), 0.02), theory.setting_for(problem(0.0), 0.02)
    assert 1.3 < plain.convergence_time / fastest.convergence_time < 2
    assert theory.fastest_setting(problem(0.9), 0.02).momentum == 0


@pytest.mark.parametrize(("noise", "goal", "cause"), [(0.0, 0.1, "noise"), (1.0, 0.0, "positive")])
def test_impossible_goals_are_named(noise, goal, cause):
    with pytest.raises(InputError, match=cause):
        theory.setting_for(problem(0.0, noise), goal)
