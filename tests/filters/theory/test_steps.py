import doctest
import subprocess
import sys

import numpy as np
import pytest

import momentap as mt
from momentap import theory
from momentap.errors import InputError
from momentap.formulas import steps


@pytest.mark.parametrize(("step", "momentum"), [(1e-3, 0.0), (1e-4, 0.9), (1e-9, 0.999)])
def test_conversions_round_trip(step, momentum):
    effective, c = theory.effective_step(step, momentum), theory.c_value(step, momentum)
    assert c == pytest.approx(step / (1 - momentum) ** 2)
    assert theory.step_and_momentum(effective, c) == pytest.approx((step, momentum))


def test_a_c_below_the_step_is_plain_lms():
    assert theory.step_and_momentum(0.01, 0.0) == (0.01, 0.0)


@pytest.mark.parametrize(
    ("step", "momentum", "cause"),
    [(0.1, 1.0, "momentum"), (0.1, -0.1, "momentum"), (0.0, 0.5, "step"), (float("nan"), 0.5, "step")],
)
def test_impossible_parameters_are_named(step, momentum, cause):
    with pytest.raises(InputError, match=cause):
        theory.effective_step(step, momentum)


def test_the_docstring_example_runs():
    assert doctest.testmod(steps) == (0, 1)


def test_importing_the_theory_loads_neither_scipy_nor_numba():
    code = "import sys, momentap.theory; print({'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_nlms_acts_like_lms_at_its_step():
    x, d = np.random.default_rng(0).standard_normal((2, 400_000)) * [[3], [1]]
    f = mt.Filter(taps=32, rule=mt.NLMS(step=0.05, eps=100), monitor=False)
    y, _ = f.process(x, d)
    step = theory.nlms_step(0.05, trace=32 * 9, eps=100)
    assert np.mean(y**2) == pytest.approx(theory.misadjustment(9 * np.eye(32), 1.0, step), rel=0.08)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: theory.critical_step(0), "smallest eigenvalue"),
        (lambda: theory.misadjustment(1.0, 0.0, 0.1), "noise power"),
        (lambda: theory.step_and_momentum(0, 0), "effective step"),
        (lambda: theory.annealed_variances([0, 10], [1], [1], 1.0), "before the start"),
    ],
)
def test_numbers_with_no_meaning_are_named(call, cause):
    with pytest.raises(mt.InputError, match=cause):
        call()
