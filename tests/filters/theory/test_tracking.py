"""Tracking theory against real filters on systems that move as a random walk."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import toeplitz

import momentap as mt
from momentap import theory
from tests.filters.theory.oracles import coloured, regressors

TAPS, SAMPLES, NOISE, POLE = 8, 300_000, 1e-2, 0.6
R = toeplitz(POLE ** np.arange(TAPS))
Q = np.diag(1e-7 * 0.7 ** np.arange(TAPS))
MODES = theory.Modes.from_matrices(R, NOISE * R, NOISE, np.zeros(TAPS), q=Q)


@pytest.fixture(scope="module")
def excess():
    """The excess error that a rule leaves, with the noise or without it."""
    rng = np.random.default_rng(0)
    x, noise = coloured(rng, POLE, SAMPLES), np.sqrt(NOISE) * rng.standard_normal(SAMPLES)
    clean = np.sum(regressors(x, TAPS) * np.cumsum(rng.standard_normal((SAMPLES, TAPS)) @ np.sqrt(Q), axis=0), axis=1)

    def measured(rule, noisy=True):
        y, _ = mt.Filter(TAPS, rule, monitor=False).process(x, clean + noisy * noise)
        return np.mean((y - clean)[SAMPLES // 10 :] ** 2)

    return measured


@pytest.mark.parametrize(("step", "momentum"), [(0.002, 0), (0.02, 0), (2e-4, 0.9), (4e-6, 0.998)])
def test_the_lag_is_the_error_left_without_noise(excess, step, momentum):
    measured = excess(mt.Momentum(step=step, momentum=momentum), noisy=False)
    assert measured == pytest.approx(NOISE * MODES.lag(step, momentum), rel=0.1)
    assert measured == pytest.approx(theory.lag(R, Q, step, momentum), rel=0.2)


def test_the_best_step_beats_its_neighbours_and_momentum(excess):
    best, heavy = theory.tracking_setting(MODES), theory.tracking_setting(MODES, momentum=0.998)
    least = excess(mt.LMS(step=best.step))
    assert best.step == pytest.approx(theory.best_step(R, NOISE * R, Q), rel=0.03)
    assert least == pytest.approx(NOISE * (best.misadjustment + best.lag), rel=0.1)
    others = mt.LMS(step=best.step / 2), mt.LMS(step=2 * best.step), mt.Momentum(step=heavy.step, momentum=0.998)
    assert min(map(excess, others)) > 1.1 * least


@pytest.mark.parametrize(
    "rule",
    [
        lambda memory: mt.RLS(forgetting=1 - 1 / memory, delta=1),
        lambda memory: mt.AdaptiveMomentum(step=0.02, memory=memory),
    ],
    ids=["rls", "adaptive_momentum"],
)
def test_the_best_memory_beats_its_neighbours(excess, rule):
    best = theory.best_memory(R, NOISE * R, Q)
    memories = best / 2, best, 2 * best
    measured = [excess(rule(memory)) for memory in memories]
    assert measured == pytest.approx([sum(theory.memory_excess(R, NOISE * R, Q, each)) for each in memories], rel=0.2)
    assert np.argmin(measured) == 1


@pytest.mark.parametrize(("step", "momentum"), [(0.02, 0), (1e-4, 0.99)])
def test_the_learning_curve_ends_at_jitter_plus_lag(step, momentum):
    steady = NOISE * (MODES.misadjustment(step, momentum) + MODES.lag(step, momentum))
    assert MODES.merged().learning_curve(1e6, step, momentum) == pytest.approx(steady, rel=0.02)


def test_a_direction_that_is_never_excited_adds_no_lag():
    assert theory.lag(np.diag([1.0, 0.0]), 1e-6, 0.01) == theory.lag(1.0, 1e-6, 0.01)


def test_a_still_system_has_no_best_step_or_memory():
    assert theory.best_memory(R, NOISE * R, 0) == np.inf
    with pytest.raises(mt.InputError, match="moves"):
        theory.tracking_setting(replace(MODES, drift=0.0))
    with pytest.raises(mt.InputError, match="Q is not a covariance"):
        theory.lag(R, -1, 0.01)
