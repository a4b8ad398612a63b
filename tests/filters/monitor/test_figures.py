"""The monitor's figures against closed forms, and against the weights' real distance from the truth."""

import numpy as np
import pytest
from pytest import approx

import momentap as mt
from tests.filters.monitor.streams import Case, feed

CASES = [Case(8), Case(16, 0.8, momentum=0.9), Case(16, 0.6, 0.6), Case(32, 0, 0.8, 0.99), Case(64, 0.6, -0.6)]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_blind_figures_match_the_truth(case):
    f, misadjustment, covariance = case.run(0, 100 * case.time_constant)
    report = f.report()
    assert report.state == "steady"
    assert not report.exact
    assert report.misadjustment.predicted == approx(case.misadjustment, rel=0.1)
    assert report.misadjustment.measured == approx(misadjustment, rel=0.15)
    assert report.covariance.measured == approx(covariance, rel=0.2)
    # A prediction is of the mean over runs. One run holds under six time constants of a coloured input's weakest
    # modes, so its own covariance scatters about the closed form by 10% (one standard deviation).
    others = [case.run(seed, 100 * case.time_constant, monitor=False)[2] for seed in range(1, 4)]
    assert report.covariance.predicted == approx(np.mean([covariance, *others]), rel=0.2)
    assert report.covariance.normalised.predicted == approx(report.covariance.predicted / (1 - case.momentum))
    assert report.c == approx(case.rule().step / (1 - case.momentum) ** 2)
    assert report.noise_power == approx(case.noise**2, rel=0.05)


def test_the_interval_covers_the_truth():
    case = Case(8, 0.5)
    runs = [case.run(seed, 100 * case.time_constant) for seed in range(30)]
    figures = [(f.report().misadjustment, truth) for f, truth, _ in runs]
    assert np.mean([m.low <= truth <= m.high for m, truth in figures]) >= 0.9
    assert max(m.high / m.low for m, _ in figures) < 2


@pytest.mark.parametrize("case", CASES[:3], ids=repr)
def test_both_figures_are_there_from_five_time_constants(case):
    m = case.run(1, 5.2 * case.time_constant)[0].report().misadjustment
    assert m.predicted > 0
    assert m.low <= m.measured <= m.high


def test_true_weights_make_the_figures_exact():
    case = Case(16, 0.5)
    count = 100 * case.time_constant
    f, misadjustment, _ = case.run(0, count, true_weights=case.signals(0, count)[2])
    assert f.report().exact
    assert f.report().misadjustment.measured == approx(misadjustment, rel=0.1)


@pytest.mark.parametrize("rule", [mt.NLMS(step=0.05), mt.RLS(forgetting=0.999, delta=1.0)], ids=repr)
def test_other_rules_are_predicted(rule):
    f, misadjustment, _ = Case(16, 0.5).run(0, 200_000, rule)
    m = f.report().misadjustment
    assert (m.measured, m.predicted) == approx((misadjustment, misadjustment), rel=0.15)


@pytest.mark.parametrize("rule", [mt.LMS(step=0.06), mt.SignError(step=2e-4), mt.PBFDAF(step=0.2)], ids=repr)
def test_the_twin_predicts_where_no_formula_does(rule):
    f, misadjustment, _ = Case(16).run(0, 200_000, rule)
    m = f.report().misadjustment
    assert (m.measured, m.predicted) == approx((misadjustment, misadjustment), rel=0.2)
    assert m.small_step == (approx(0.06 * 16 / 2, rel=0.05) if rule.name == "lms" else None)


def test_details_give_each_tap_and_the_matrices():
    case = Case(8, 0.6)
    f, _, covariance = case.run(0, 400 * case.time_constant)
    details = f.details(matrices=True)
    assert details.variance.measured == approx([covariance / 8] * 8, rel=0.3)
    assert details.variance.predicted == approx([case.rule().step * case.noise**2 / 2] * 8, rel=0.1)
    assert np.array(details.matrices.correlation) == approx(case.r, abs=0.05)
    with pytest.raises(mt.InputError, match="up to 32 weights"):
        mt.Filter(64).details(matrices=True)


@pytest.mark.parametrize("settings", [{"misadjustment": 0.01}, {}, {"rule": "pbfdaf"}, {"align": True}], ids=str)
@pytest.mark.parametrize("chunk", [160, 7001])
def test_memory_is_bounded_and_reports_change_nothing(settings, chunk):
    (x, d, _), rng = Case(100).signals(0, 9 * 2**15), np.random.default_rng(0)
    watched, unwatched = mt.Filter(100, **settings), mt.Filter(100, **settings)
    for _ in feed(watched, x, d, chunk):
        if rng.random() < chunk / 20_000:
            watched.report()
            assert len(watched.details().history.position) <= 128
    unwatched.process(x, d)
    assert watched.snapshot() == unwatched.snapshot()
    # The history fills up, and a twin or a trial may be under way.
    assert len(watched.snapshot()) < len(mt.Filter(100, **settings).snapshot()) + 16_000


@pytest.mark.parametrize("rule", [mt.NLMS, mt.LMS, mt.Momentum])
def test_a_requested_misadjustment_is_held_as_the_signals_change(rule):
    before, after = Case(16), Case(16, 0.6, 0.6)
    f, first, _ = before.run(0, 200_000, rule(misadjustment=0.01))
    x, d, truth = after.signals(1, 500_000)
    errors = np.array([f.weights - truth for _ in feed(f, 100 * x, 100 * d, 1000)])[250:]
    second = np.sum(errors @ after.r * errors, axis=1).mean() / after.noise**2
    assert (first, second) == approx((0.01, 0.01), rel=0.25)
