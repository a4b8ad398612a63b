"""identify and denoise."""

import numpy as np
import pytest
from scipy.signal import find_peaks, lfilter

import momentap as mt
from tests.filters.signals import db, errors, noise, response, speech_like, system
from tests.support import DATA, needs_data


@pytest.mark.parametrize("name", ["identify", "denoise", "hum", "enhance"])
def test_settings_survive_json_and_yield_to_the_users(name):
    config = mt.Config(preset=name, rate=1000, rule={"name": "lms", "step": 1e-3}, dtype="float32")
    assert (config.rule, config.dtype) == (mt.LMS(step=1e-3), "float32")
    assert mt.Config.model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize("bad", [{"taps": "many"}, {"inputs": 0}, {"rate": [1]}, {"mains": 50}], ids=str)
def test_bad_settings_are_named(bad):
    with pytest.raises(mt.InputError, match=next(iter(bad))):
        mt.Filter.preset("denoise", **bad)


@pytest.mark.parametrize(("taps", "least"), [(32, 48), (600, 35)])
def test_identify_measures_a_response_through_offsets(taps, least):
    x, d, h = system(60_000, taps, colour=0.5, noise_level=0.03)
    f = mt.Filter.preset("identify", taps=taps)
    f.process(x + 5, d - 40)
    assert db(h, f.weights - h) > least


def test_identify_follows_a_new_system():
    f = mt.Filter.preset("identify", taps=32)
    for seed in range(4):
        x, d, h = system(20_000, 32, seed=seed)
        f.process(x, d)
        assert db(h, f.weights - h) > 40


@pytest.mark.parametrize(("taps", "least"), [(32, 25), (400, 12)])
def test_denoise_recovers_speech_from_under_noise(taps, least):
    rng, late = np.random.default_rng(0), slice(40_000, None)
    voice, x = 3 * speech_like(rng, 80_000), lfilter([0.6], [1, -0.8], noise(rng, 80_000))
    heard = lfilter(response(rng, taps), 1, x)
    e = errors(mt.Filter.preset("denoise", taps=taps), x + 2, voice + heard - 9)
    assert db(heard[late], (e - voice)[late]) > least


@needs_data
def test_denoise_takes_the_mothers_beats_out_of_a_foetal_ecg():
    table = np.loadtxt(DATA / "tables" / "foetal_ecg.dat")
    chest, abdomen = table[:, 6:9], table[:, 1]
    beats = find_peaks(np.abs(chest[:, 0]), height=np.abs(chest[:, 0]).max() / 2, distance=100)[0]
    around = (beats[beats > len(table) // 2, None] + np.arange(-10, 11)).ravel()
    e = mt.Filter.preset("denoise", inputs=3).process(chest, abdomen)[1]
    assert db(abdomen[around], e[around]) > 15


@needs_data
def test_denoise_needs_no_offset_removed_from_the_heat_exchanger():
    _, x, d = np.loadtxt(DATA / "tables" / "exchanger.csv", delimiter=",", skiprows=1).T
    e = mt.Filter.preset("denoise").process(x, d)[1]
    by_hand = mt.Filter.preset("denoise", center=False).process(x - x.mean(), d - d.mean())[1]
    assert db(d - d.mean(), e) > 10
    assert db(e[1000:], by_hand[1000:]) < 1


def test_denoise_cancels_rare_loud_artefacts_that_the_background_does_not_predict():
    rng, t = np.random.default_rng(1), np.arange(16_000)
    brain, own = 15 * lfilter([0.4], [1, -0.9], noise(rng, (2, len(t))))
    peaks = np.arange(700, len(t), 1900)
    blinks = 400 * sum(np.exp(-(((t - peak) / 8) ** 2)) for peak in peaks)
    e = mt.Filter.preset("denoise", rate=128).process(blinks + brain + 0.5 * own, 0.25 * blinks + brain)[1]
    assert np.sqrt(np.mean(e[peaks[1:]] ** 2)) < 30  # They were 100.
