"""The state and the advice in situations whose right answer is known."""

import numpy as np
import pytest

import momentap as mt
from tests.filters.monitor.scenarios import SCENARIOS, Setting, states
from tests.filters.monitor.streams import Case, ar, feed, response, through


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


def test_after_a_divergence_the_advice_works_and_holds_still(x):
    d, f = x + 0.1 * np.roll(x, 5000), mt.Filter(32, mt.LMS(step=1e-3))
    f.process(x, d)
    f.retune(step=0.5)
    said = set()
    for start in range(0, 40_000, 8000):
        with pytest.raises(mt.DivergenceError):
            f.process(x[start : start + 8000], d[start : start + 8000])
        said.add((f.report().state, *f.report().advice))
    ((state, sentence),), suggestion = said, f.report().suggestion
    assert state == "diverged"
    assert f"Lower the step to {suggestion.changes['step']}" in sentence
    f.retune(**suggestion.changes)
    f.process(x, d)
    assert f.report().state == "steady"


def test_weights_that_ran_away_need_a_reset_and_no_smaller_step(x):
    f = mt.Filter(32, mt.LMS(step=0.1))
    f.process(x[:1500], x[:1500])
    assert f.report().state == "diverging"
    f.retune(step=1e-3)
    for _ in feed(f, x[:3000], x[:3000], 500):
        report = f.report()
        assert (report.state, report.suggestion) == ("converging", None)
        assert "reset the filter" in report.advice[0]


def test_a_new_room_is_never_unrelated_to_a_slow_filter():
    rng, f = np.random.default_rng(0), mt.Filter(128, mt.AdaptiveMomentum(step=8e-4, offset=1500, memory=5000))
    x = ar(rng, 200_000, 0.6)
    d = np.concatenate([through(response(rng, 128), x)[i : i + 50_000] for i in range(0, len(x), 50_000)])
    assert set(states(f, x, d + 0.05 * rng.standard_normal(len(x)), 200)) <= {"converging", "changed", "steady"}


def test_a_late_reference_is_named_under_alignment_and_after_a_restore(x):
    f = mt.Filter.preset("echo", rate=16_000)
    f.process(x[:-480], x[480:])
    assert f.report().state == "unrelated"
    assert "480 samples (30 ms) after" in f.report().advice[0]
    assert mt.Filter.restore(f.snapshot()).report() == f.report()


def test_a_hum_filter_says_what_it_removes(x):
    f = mt.Filter.preset("hum", rate=500)
    f.process(
        np.cumsum(x[:30_000]) / 100 + 0.01 * x[-30_000:] + 0.07 * np.sin(2 * np.pi * 50.2 / 500 * np.arange(30_000))
    )
    assert f.report().state == "steady"
    assert "hum at 50.2 Hz" in f.report().advice[0]
    assert "RMS of about 0.05" in f.report().advice[0]


def test_a_short_recording_is_said_to_be(x):
    assert "too few samples" in advice(x[:2000], x[:2000], rule=mt.LMS(step=1e-4))


def test_a_report_reads_well(x):
    f = mt.Filter(32, mt.LMS(step=1e-3))
    f.process(x, x + 0.1 * np.roll(x, 5000))
    report = f.report().model_copy(update={"advice": ["<b>"]})
    assert str(report).splitlines()[:2] == [
        "State           steady after 100,000 samples: the weights have settled",
        f"Reduction       {report.reduction_db:.1f} dB at present",
    ]
    assert "&lt;b&gt;" in report._repr_html_()
