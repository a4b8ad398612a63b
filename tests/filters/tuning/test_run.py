"""`mt.run` is judged against the system that made the signals."""

import tracemalloc

import numpy as np
import pytest

import momentap as mt
from momentap.tuning import source
from momentap.tuning.arrays import ArraySource
from momentap.tuning.filtering import filter_source
from momentap.tuning.planning import plan_new
from tests.filters.signals import db, system


def test_a_system_is_found_with_no_settings():
    x, d, h = system(6000, 12, colour=0.8)
    result = mt.run(x, d)
    np.testing.assert_allclose(result.weights[:12], h, atol=2e-3)
    np.testing.assert_allclose(result.y + result.e, d, atol=1e-12)
    assert (result.notes, result.shift, result.filter.position) == ([], 0, len(d))


def test_a_given_step_is_the_textbook_filter():
    x, d, _ = system(3000, 8)
    rule = mt.LMS(step=0.01)
    np.testing.assert_array_equal(mt.run(x + 1, d, taps=8, rule=rule).e, mt.Filter(8, rule).process(x + 1, d)[1])


def test_the_latency_is_taken_out():
    x, d, _ = system(20_001, 64)
    result = mt.run(x, d, taps=128, rule="pbfdaf")
    assert result.filter.latency > 0
    np.testing.assert_allclose(result.y + result.e, d, atol=1e-9)
    assert db(d[-5000:], result.e[-5000:]) > 30


@pytest.mark.parametrize(("lag", "note"), [(-40, "reference is late"), (700, "x is delayed")])
def test_a_delay_is_mended_and_named(monkeypatch, lag, note):
    monkeypatch.setattr(source, "BLOCK", 1000)
    x, d, _ = system(6000, 6)
    d = np.roll(d, lag)
    result = mt.run(x, d, taps=32)
    assert db(d[3000:-100], result.e[3000:-100]) > 35
    assert note in result.notes[0]


@pytest.mark.parametrize(("x_offset", "d_offset", "is_removed"), [(0, 0, False), (5, -100, True), (0, 0.05, True)])
def test_run_and_design_agree_on_what_an_offset_is(x_offset, d_offset, is_removed):
    """The last is small beside d, but five times the noise."""
    x, d, _ = system(20_000, 8)
    x, d = x + x_offset, d / d.std() + d_offset
    result = mt.run(x, d)
    assert result.filter.config.center == ("center" in mt.design(x, d).config) == is_removed
    assert db(d[10_000:] - d_offset, result.e[10_000:]) > 35


def test_several_complex_outputs_keep_the_shape_of_d():
    x, d, _ = system(4000, 4, dtype="complex128")
    d = np.c_[d, 1j * d]
    result = mt.run(x, d, taps=4)
    assert result.e.shape == d.shape
    assert db(d[2000:], result.e[2000:]) > 35
    assert len(result.plot().axes) == 4


def test_a_preset_with_its_own_reference_takes_one_signal():
    hum = np.sin(2 * np.pi * 50 * np.arange(10_000) / 500)
    wanted = 0.1 * np.random.default_rng(0).standard_normal(len(hum))
    e = mt.run(wanted + hum, preset="hum", rate=500).e
    assert db(hum[5000:], (e - wanted)[5000:]) > 20


def test_the_plot_shows_the_weights():
    result = mt.run(*system(3000, 8)[:2], taps=8)
    (impulse,) = (axes for axes in result.plot().axes if axes.get_title("left") == "Impulse response")
    np.testing.assert_array_equal(impulse.lines[0].get_ydata(), result.weights)


def test_planning_and_filtering_take_no_more_memory_for_a_longer_recording():
    def peak(samples):
        arrays = ArraySource(*system(samples, 4)[:2], None)
        tracemalloc.start()
        plan = plan_new(arrays, {"taps": 4}, None)
        filter_source(mt.Filter.from_config(plan.config), arrays, lambda part: None, plan.shift)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    short = peak(400_000)
    assert peak(2_000_000) < 1.5 * short


ONES = np.ones(100)


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        ((ONES, ONES[1:]), {}, "differ in length"),
        ((ONES, np.r_[ONES[1:], np.nan]), {}, r"d\[99\] is nan"),
        ((np.ones((2, 100)), ONES), {}, r"shape \(2, 100\)"),
        (([], []), {}, "no samples"),
        (("far.wav", ONES), {}, "array of numbers"),
        ((ONES,), {}, "d is missing"),
        ((ONES,), {"preset": "identify", "taps": 4}, "d is missing"),
        ((ONES, ONES), {"preset": "hum", "rate": 500}, "own reference"),
        ((ONES,), {"preset": "hum"}, "give `rate`"),
        ((ONES, ONES), {"rate": -1}, "rate"),
        ((ONES, ONES), {"shift": 100}, "longer than the recording"),
        ((ONES, ONES), {"shift": 1.5}, "whole number"),
        ((ONES, ONES), {"tap": 4}, "tap"),
    ],
)
def test_bad_input_is_named(arguments, settings, cause):
    with pytest.raises(mt.InputError, match=cause):
        mt.run(*arguments, **settings)
