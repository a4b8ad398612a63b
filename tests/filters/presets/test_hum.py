import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import ellip, sosfilt

import momentap as mt
from tests.filters.signals import db, noise, speech_like


def hum(rate, seconds, frequency, drift=0.0):
    t = np.arange(round(rate * seconds)) / rate
    phase = 2 * np.pi * (frequency + drift * t / 2) * t
    lines = {1: 1.2, 2: 0.4, 3: 0.5, 5: 0.2, 7: 0.1}
    return sum(size * np.sin(k * phase + k) for k, size in lines.items() if k * frequency < 0.49 * rate)


def reduction(signal, added, rate, **options):
    """The hum over all that e differs from the clean signal by, from the fourth second on."""
    y, e = mt.Filter.preset("hum", rate=rate, **options).process(signal + added)
    assert_allclose(y + e, signal + added, rtol=1e-5, atol=1e-5 * np.abs(added).max())
    return db(added[3 * rate :], (e - signal)[3 * rate :])


@pytest.mark.parametrize("rate", [128, 360, 1000, 44_100])
@pytest.mark.parametrize("frequency", [49.6, 50, 60, 60.4])
def test_finds_the_mains_at_any_rate(rate, frequency):
    added = hum(rate, 6, frequency)
    assert reduction(0.02 * noise(np.random.default_rng(0), len(added)), added, rate) > 40


@pytest.mark.parametrize(("scale", "dtype"), [(1e-6, "float64"), (3e4, "float64"), (1e-4, "float32")])
def test_keeps_beats_offset_and_wander_at_any_level(scale, dtype):
    t = np.arange(5000) / 500
    signal = 5 * np.exp(-(((t % 0.8 - 0.4) / 0.02) ** 2)) + 5 * np.sin(2 * t) + 300
    assert reduction(scale * signal, scale * hum(500, 10, 50.1), 500, dtype=dtype) > 30


def test_faint_hum_under_a_heartbeat_stays_removed_once_it_is_found():
    rng, t = np.random.default_rng(2), np.arange(60 * 360) / 360
    beats = np.cumsum(rng.uniform(0.75, 0.85, 80))
    signal = np.exp(-(((t[:, None] - beats) / 0.01) ** 2)).sum(axis=1) + 0.01 * noise(rng, len(t))
    added = np.interp(t, [5, 8], [0.03, 0.006]) * np.sin(2 * np.pi * 60 * t)
    e = mt.Filter.preset("hum", rate=360).process(signal + added)[1]
    assert db(added[20 * 360 :], (e - signal)[20 * 360 :]) > 6


def test_under_speech():
    added = hum(16_000, 8, 59.9)
    voice = speech_like(np.random.default_rng(1), len(added))
    assert reduction(voice / voice.std(), added, 16_000) > 24


def test_follows_a_drifting_frequency():
    added = hum(1000, 30, 49.9, drift=0.005)
    assert reduction(0.02 * noise(np.random.default_rng(2), len(added)), added, 1000) > 27


@pytest.mark.parametrize(("frequency", "rate"), [(16.7, 200), (400, 8000)])
def test_other_mains_can_be_named(frequency, rate):
    added = hum(rate, 8, frequency)
    assert reduction(0.02 * noise(np.random.default_rng(3), len(added)), added, rate, mains=frequency) > 35


def test_a_signal_without_hum_passes_untouched():
    d = np.r_[np.zeros(3000), noise(np.random.default_rng(4), 20_000) + 3, np.zeros(5000)]
    assert_array_equal(mt.Filter.preset("hum", rate=1000).process(d)[1], d)


def test_hum_that_starts_late_and_a_click():
    added = np.r_[np.zeros(40_000), hum(8000, 12, 50)]
    signal = 0.01 * noise(np.random.default_rng(5), len(added))
    signal[80_000] = 1e3
    e = mt.Filter.preset("hum", rate=8000).process(signal + added)[1]
    assert db(added[-24_000:], (e - signal)[-24_000:]) > 35


@pytest.mark.parametrize("rate", [500, 16_000])
def test_chunks_and_snapshots_change_no_bit(rate):
    added = hum(rate, 4, 60.1)
    d = np.c_[added, -2 * added] + noise(np.random.default_rng(6), (len(added), 2))
    f, pieces = mt.Filter.preset("hum", rate=rate, outputs=2), []
    expected = f.copy().process(d)[1]
    for chunk in np.split(d, [1, 1, 77, rate + 3, 3 * rate + 1]):
        pieces.append(f.process(chunk)[1])
        f = mt.Filter.restore(f.snapshot())
    assert_array_equal(np.concatenate(pieces), expected)
    assert db(d[rate:], expected[rate:]) > 3


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "needs the rate"),
        ({"rate": 100}, "too low"),
        ({"rate": 1000, "mains": 5}, "mains"),
        ({"rate": 1000, "inputs": 1}, "makes its own x"),
        ({"rate": 1000, "align": True}, "nothing to align"),
        ({"rate": 1000, "dtype": "complex64"}, "real signals"),
    ],
    ids=str,
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(mt.InputError, match=cause):
        mt.Filter.preset("hum", **settings)


def test_the_harmonics_of_a_heartbeat_beside_a_stop_band_are_not_hum():
    t = np.arange(30_000) / 250
    beats = np.exp(-(((t % 0.4723 - 0.2) / 0.006) ** 2)) + 0.02 * noise(np.random.default_rng(7), len(t))
    ecg = sosfilt(ellip(10, 0.5, 70, 64, fs=250, output="sos"), beats)
    assert_array_equal(mt.Filter.preset("hum", rate=250).process(ecg)[1], ecg)


def test_follows_the_mains_when_it_changes_after_a_long_steady_time():
    added = np.r_[hum(360, 30, 60), hum(360, 15, 59.6)]
    signal = 0.02 * noise(np.random.default_rng(8), len(added))
    f = mt.Filter.preset("hum", rate=360)
    expected = f.copy().process(signal + added)[1]
    e = np.concatenate([f.process(chunk)[1] for chunk in np.split(signal + added, [5000, 9001])])
    assert_array_equal(e, expected)
    assert db(added[-2000:], (e - signal)[-2000:]) > 40
