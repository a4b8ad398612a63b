"""The state and the advice in situations whose right answer is known."""

import numpy as np
import pytest

import momentap as mt
from tests.filters.monitor.scenarios import SCENARIOS, Setting
from tests.filters.monitor.streams import Case, ar, response, through


@pytest.mark.parametrize("setting", [Setting(16), Setting(16, 0.5, 0.9), Setting(64, load=None)], ids=repr)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_state_is_right(scenario, setting):
    assert scenario(setting, np.random.default_rng(0))


def advice(x, d, taps=32, **settings):
    f = mt.Filter(taps, **settings)
    f.process(x, d + 0.01 * np.random.default_rng(9).standard_normal(len(d)))
    return " ".join(f.report().advice)


@pytest.fixture
def x():
    return ar(np.random.default_rng(0), 100_000, 0)


def test_a_filter_that_does_well_gets_no_advice(x):
    assert advice(x, through(response(np.random.default_rng(1), 32), x), misadjustment=0.02) == ""


@pytest.mark.parametrize(
    ("make_d", "said"),
    [
        (lambda x: through(0.98 ** np.arange(200), x), "longer than the filter"),
        (lambda x: through([1, 0.5], x), "ends by tap 2 of 32"),
        (lambda x: x + 0.2, "Turn on center"),
        (lambda x: np.roll(x, 900), "delay of 900 samples"),
        (lambda x: np.roll(x, -50), "x arrives 50 samples after"),
    ],
)
def test_advice_names_the_fault(x, make_d, said):
    assert said in advice(x, make_d(x), rule=mt.LMS(step=1e-3))


def test_the_suggested_step_gains_what_it_says():
    case = Case(16)
    f, before, _ = case.run(0, 100_000, mt.LMS(step=0.015))
    suggestion = f.report().suggestion
    after = case.run(0, 100_000, mt.LMS(**suggestion.changes))[1]
    assert suggestion.gain_db == pytest.approx(10 * np.log10((1 + before) / (1 + after)), abs=0.1)
    assert suggestion.gain_db > 0.3
    assert f"step={suggestion.changes['step']}" in f.report().advice[0]
