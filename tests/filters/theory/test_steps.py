import doctest
import subprocess
import sys

import pytest

from momentap import theory
from momentap.errors import InputError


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
    assert doctest.testmod(theory.steps) == (0, 1)


def test_importing_the_theory_loads_neither_scipy_nor_numba():
    code = "import sys, momentap.theory; print({'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
