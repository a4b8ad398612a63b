"""Signals that come in bursts and systems that move: the figures and the advice against what really happened."""

import numpy as np
import pytest
from pytest import approx
from scipy.signal import butter, chirp, sosfilt

import momentap as mt
from tests.filters.monitor.streams import advised, feed, gliding, judged, late_db, response, syllables, through, walking


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ratios(seen, figure):
    return np.array([getattr(report.misadjustment, figure) / truth for report, truth in seen])


def coverage(seen):
    return np.mean([report.misadjustment.low <= truth <= report.misadjustment.high for report, truth in seen])


SHORT_WINDOW = pytest.mark.xfail(strict=True, reason="a window that was just renewed reads up to 2.5 times too high")


@pytest.mark.parametrize(
    "rule", [mt.NLMS(step=0.3, eps=0.64), pytest.param(mt.RLS(), marks=SHORT_WINDOW), None], ids=repr
)
def test_both_figures_hold_on_bursts(rng, rule):
    x = syllables(rng, 320_000)
    seen = judged(mt.Filter(64, rule), x, through(response(rng, 64), x), 0.03 * rng.standard_normal(len(x)))
    assert coverage(seen) >= 0.85
    for figure in ("measured", "predicted"):
        assert np.mean(abs(np.log(ratios(seen, figure))) < np.log(1.4)) >= 0.8, figure


def test_a_band_that_is_still_unlearnt_is_measured(rng):
    """The mean of the weights lacks the faint band as much as they do, so their spread alone would miss it."""
    low = sosfilt(butter(6, 0.2, output="sos"), rng.standard_normal(240_000))
    x = (low / low.std() + 0.05 * rng.standard_normal(len(low))) * (1.1 + np.sin(np.arange(len(low)) / 700))
    f = mt.Filter(128, mt.NLMS(step=0.05, eps=1.0))
    seen = judged(f, x, through(response(rng, 128), x), 0.02 * rng.standard_normal(len(x)))
    assert min(truth for _, truth in seen) > 10 * f.report().misadjustment.small_step
    assert np.median(ratios(seen, "measured")) == approx(1, abs=0.25)
    assert f.report().state == "converging"


@pytest.mark.parametrize("step", [0.004, 0.01, 0.025])
def test_a_random_walk_splits_into_jitter_and_lag(rng, step):
    x = rng.standard_normal(240_000)
    seen = judged(mt.Filter(16, mt.LMS(step=step)), x, walking(rng, x, 16, 1e-3), 0.1 * rng.standard_normal(len(x)))
    assert {report.state for report, _ in seen} == {"tracking"}
    assert coverage(seen) >= 0.85
    # Widrow and others (1976): the jitter is μ tr R/2 and the lag tr Q/(2μσ²), and feedback raises both alike.
    jitter, lag = np.array([8 * step, 16e-6 / (2 * step * 0.01)]) / (1 - 9 * step)
    assert np.median([report.misadjustment.predicted for report, _ in seen]) == approx(jitter, rel=0.25)
    assert np.median([report.misadjustment.lag for report, _ in seen]) == approx(lag, rel=0.5)


@pytest.mark.parametrize(("reach", "start"), [(0, 0.8), (0.5, 0.02), (0.5, 0.2), (0.05, 0.8)])
def test_taking_every_suggestion_ends_near_the_best_step(rng, reach, start):
    x = rng.standard_normal(480_000)
    d = gliding(rng, x, 128, reach) + 0.03 * rng.standard_normal(len(x))
    fixed = {
        s: late_db(mt.Filter(128, mt.NLMS(step=s), monitor=False).process(x, d)[1]) for s in (0.02, 0.06, 0.2, 0.8)
    }
    assert advised(mt.Filter(128, mt.NLMS(step=start)), x, d) < min(min(fixed.values()) + 0.5, fixed[start] + 0.1)


def test_a_faster_step_is_not_suggested_for_cancelling_the_wanted_signal(rng):
    time = np.arange(200_000)
    x, wanted = (
        np.sin(0.5 * time),
        sosfilt(butter(2, [0.14, 0.18], "bandpass", output="sos"), rng.standard_normal(len(time))),
    )
    d, f = 0.5 * np.roll(x, 3) + wanted, mt.Filter(32, mt.NLMS(step=0.1))
    slow, fast = (late_db(mt.Filter(32, mt.NLMS(step=step)).process(x, d)[1]) for step in (0.1, 0.3))
    assert fast < slow - 0.3
    assert not [s for _ in feed(f, x, d, 8192) if (s := f.report().suggestion) and s.changes["step"] > 0.1]


def test_a_sweep_is_not_taken_for_a_steady_filter(rng):
    x = chirp(np.arange(80_000), 0.003, 80_000, 0.48, method="log")
    f = mt.Filter(256, mt.NLMS(step=0.5))
    f.process(x, through(response(rng, 256), x) + 0.01 * rng.standard_normal(len(x)))
    assert f.report().state == "converging"
    assert "not the response" in f.report().advice[0]


def test_a_goal_that_is_missed_is_said_to_be(rng):
    x, f = rng.standard_normal(300_000), mt.Filter(256, misadjustment=0.05)
    f.process(x, gliding(rng, x, 256, 0.5) + 0.03 * rng.standard_normal(len(x)))
    assert "0.05 that was asked for is not met" in " ".join(f.report().advice)


@pytest.mark.parametrize(
    "settings",
    [
        {"rule": mt.NLMS(step=0.5)},
        {"rule": mt.PBFDAF(step=0.3)},
        {"dtype": "complex64"},
        {"inputs": 2},
        {"rule": "kalman"},
    ],
    ids=str,
)
def test_the_twin_and_the_trial_carry_on_to_the_bit(rng, settings):
    x = np.squeeze(np.column_stack([syllables(rng, 120_000) for _ in range(settings.get("inputs", 1))]))
    d = through(response(rng, 40), x.reshape(len(x), -1)[:, 0]) + 0.03 * rng.standard_normal(len(x))
    whole, f, longest = mt.Filter(40, **settings), mt.Filter(40, **settings), 0
    whole.process(x, d)
    for index, start in enumerate(range(0, len(d), 4099)):
        with pytest.raises(mt.InputError):  # The call is undone.
            f.process(x[:9000], np.r_[d[:8999], np.nan])
        f.process(x[start : start + 4099], d[start : start + 4099])
        longest = max(longest, len(mt.snapshot.unpack(f.snapshot()).state))
        f = mt.Filter.restore(f.snapshot()) if index % 2 else f.copy()
    assert longest > len(mt.snapshot.unpack(mt.Filter(40, **settings).snapshot()).state)
    assert f.snapshot() == whole.snapshot()
    assert f.report() == whole.report()
