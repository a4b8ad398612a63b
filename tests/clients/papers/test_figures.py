"""Each figure at a fraction of its ensemble, so the tolerances are those of few runs."""

import numpy as np
import pytest

from momentap_client.papers import annealing, convergence, covariance
from momentap_client.papers.lab import DelayLine, Lab, constant


@pytest.fixture
def draw(tmp_path):
    def findings(figure, scale):
        found = figure(Lab(scale=scale), tmp_path / "figure.svg")
        assert (tmp_path / "figure.svg").stat().st_size > 10_000
        return {finding.quantity: finding for finding in found}

    return findings


def assert_agree(findings, word, **tolerance):
    chosen = [finding for name, finding in findings.items() if word in name]
    assert [each.simulated for each in chosen] == pytest.approx([each.theory for each in chosen], **tolerance)
    assert chosen


@pytest.mark.parametrize(
    ("figure", "slowest"), [(annealing.figure_1, "μ0 = 0.2: exponent"), (annealing.figure_2, "γ = 0.0: exponent")]
)
def test_annealing_follows_equations_9_and_19(draw, figure, slowest):
    findings = draw(figure, 0.1)
    assert_agree(findings, "exponent", abs=0.15)
    assert_agree(findings, "t·error", rel=0.3)
    assert findings[slowest].simulated == pytest.approx(0.4, abs=0.02)


def test_adaptive_momentum_has_one_rate_but_not_one_level(draw):
    findings = draw(annealing.figure_3, 0.2)
    assert_agree(findings, "exponent", abs=0.15)
    assert_agree(findings, "t·error", rel=0.2)
    assert findings["μ0 = 1.5, adaptive: t·error"].simulated > 2.5 * findings["μ0 = 0.1, adaptive: t·error"].simulated


def test_the_spread_tends_to_that_of_the_sde(draw):
    assert_agree(draw(convergence.theorems_1_and_2, 0.25), "= 0.002", rel=0.1)


def test_the_covariance_tends_to_cp0(draw):
    assert_agree(draw(covariance.theorem_3, 0.25), "= 0.002", rel=0.1)


def test_the_lyapunov_equation_holds_where_the_lemma_fails(draw):
    claimed, solved = draw(covariance.lemma, 0.5).values()
    assert solved.simulated == pytest.approx(solved.theory, abs=0.03)
    assert claimed.simulated < 0.6 * claimed.theory


def test_convergence_times_are_predicted(draw):
    assert_agree(draw(convergence.speed, 0.25), "samples", rel=0.1)


def test_the_seed_fixes_the_runs():
    line, trials = DelayLine((1.0, 0.5)), [(constant(0.01, 0.5, taps=2), np.array([100]))]
    first, again, other = (Lab(seed).weights(line, trials, 4)[0] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()
