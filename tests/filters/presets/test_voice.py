"""The voice preset on generated calls and on recordings."""

from functools import partial

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import fftconvolve

import momentap as mt
from tests.filters.echoes import MISHAPS, RATE, recordings, scene, speech, turns, voice, voiced, worst_turn
from tests.filters.signals import db, errors, in_chunks, response, speech_like
from tests.support import needs_data


def call(mishap, seed=0, rate=RATE):
    rng = np.random.default_rng(seed)
    rooms = [response(rng, rate // 10) for _ in range(2)]
    return turns(mishap, speech_like(rng, 12 * rate, rate // 8), rooms, rng, rate=rate)


@pytest.mark.parametrize("mishap", MISHAPS)
def test_no_turn_starts_with_echo(mishap):
    assert worst_turn(voice, *call(mishap)) > 25


@pytest.mark.parametrize("rate", [8000, 24_000, 44_100, 48_000])
def test_it_works_at_every_rate_within_the_latency(rate):
    assert mt.Filter.preset("voice", rate=rate).latency <= 0.032 * rate
    assert worst_turn(partial(voice, rate=rate), *call("the room changes", 1, rate), seconds=(0, 3.5)) > 25


def test_a_room_that_rings_beyond_the_tail_lets_little_through():
    rng = np.random.default_rng(0)
    x = 0.1 * speech_like(rng, 8 * RATE)
    d = fftconvolve(x, response(rng, 10_000))[: len(x)] + 1e-4 * rng.standard_normal(len(x))
    assert db(d, voice(x, d)) > 25


def test_a_path_that_moves_inside_a_turn_lets_little_through():
    x, d, _ = scene(1, 8)
    d[5 * RATE :] = scene(1, 8, delay=0.045)[1][5 * RATE :]
    assert db(d[5 * RATE : 6 * RATE], voice(x, d)[5 * RATE : 6 * RATE]) > 20


@pytest.mark.parametrize(("of_x", "of_d"), [(1, 1), (1, 1e-3), (3e4, 3e4)])
def test_a_talker_is_heard_over_echo_at_any_level(of_x, of_d):
    x, d, talker = scene(2, 9)
    talks = slice(4 * RATE, 7 * RATE)
    near = np.pad(0.5 * talker[talks], (4 * RATE, 2 * RATE))
    e = voice(of_x * x, of_d * (d + near)) / of_d
    assert db(near[talks], (e - near)[talks]) > 12
    assert min(db(d[: 4 * RATE], e[: 4 * RATE]), db(d[-RATE:], e[-RATE:])) > 35


@pytest.mark.parametrize("seed", range(3))
def test_a_talker_is_heard_on_a_line_that_is_narrower_than_x(seed):
    rate = 24_000
    x, d, talker = scene(seed, 7, rate)
    near = 0.5 * talker * (np.arange(len(x)) >= 5 * rate)
    d, near = (soxr.resample(soxr.resample(sound, rate, 8000), 8000, rate) for sound in (d, near))
    e, talks = voice(x, d + near, rate=rate), slice(5 * rate, 6 * rate)
    assert db(near[talks], (e - near)[talks]) > 10
    assert db(d[: 4 * rate], e[: 4 * rate]) > 35


def test_with_no_echo_the_talker_is_untouched():
    x, _, talker = scene(3, 6)
    assert_allclose(voice(0 * x, talker), talker, atol=1e-6)
    assert_allclose(voice(x, talker)[2 * RATE :], talker[2 * RATE :], atol=1e-6)


def test_after_a_turn_the_talker_is_untouched():
    x, d, talker = scene(4, 4)
    e = voice(np.r_[x, 0 * x], np.r_[d, talker])
    assert db(talker[RATE // 2 :], (e[len(x) :] - talker)[RATE // 2 :]) > 40


def test_one_huge_sample_is_forgotten():
    x, d, talker = scene(6, 16)
    x[4 * RATE], near = 1e8, 0.5 * talker * (np.arange(len(x)) >= 14 * RATE)
    e = voice(x, d + near)
    assert db(d[12 * RATE : 14 * RATE], e[12 * RATE : 14 * RATE]) > 35
    assert db(near, (e - near)[14 * RATE :]) > 12


@pytest.mark.parametrize("settings", [{}, {"center": True, "inputs": 2, "outputs": 2}], ids=str)
def test_chunks_and_snapshots_change_no_bit_and_y_plus_e_is_d(settings):
    x, d, talker = scene(5, 4, delay=0.3)
    d[2 * RATE :] += talker[2 * RATE :]
    if settings:
        x, d = np.column_stack([x, -x]), np.column_stack([d, 0.1 + talker])
    cuts = np.sort([*np.random.default_rng(0).integers(len(d), size=20), 40_959, 40_960])
    f, twin = (mt.Filter.preset("voice", rate=RATE, **settings) for _ in range(2))
    y, e, _ = in_chunks(f, x, d, cuts, lambda f: mt.Filter.restore(f.snapshot()))
    assert_array_equal(e, twin.process(x, d)[1])
    assert_allclose((y + e)[f.latency :], d[: -f.latency], atol=1e-6)


def test_the_suppressor_needs_a_block_rule_but_no_alignment():
    x, d, _ = scene(7, 6, delay=0.005)
    assert (
        db(d[-RATE:], errors(mt.Filter(2048, "pbfdaf", suppress=True, monitor=False, dtype="float32"), x, d)[-RATE:])
        > 45
    )
    with pytest.raises(mt.InputError, match="block rule"):
        mt.Filter(64, "nlms", suppress=True)


@needs_data
def test_real_devices_leave_little_echo():
    removed = [db(voiced(d), voiced(voice(x, d))) for x, d in recordings("st_ms").values()]
    assert min(removed) > 20
    assert np.mean(np.minimum(removed, 40)) > 30


@needs_data
def test_real_speech_on_a_headset_is_untouched():
    far, near = (np.resize(speech(speaker), 8 * RATE) for speaker in ("aew", "axb"))
    assert_allclose(voice(far, near)[24_000:], near[24_000:], atol=1e-6)
