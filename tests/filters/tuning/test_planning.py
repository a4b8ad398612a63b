"""What `run` chooses, judged against the wanted signal and never by its own error."""

import numpy as np
import pytest
from scipy.signal import lfilter

import momentap as mt
from tests.filters.signals import db, noise
from tests.filters.tuning.scenes import RATE, ROOM, hiss, hum, late, pulse_under_movement, speech, through
from tests.support import DATA, needs_data


def spared_db(wanted, e):
    return db(late(wanted), late(e - wanted))


@pytest.mark.parametrize(("seed", "settings"), [(0, {}), (1, {}), (2, {}), (3, {"taps": 8})])
def test_a_pulse_is_not_cancelled_with_the_movement(seed, settings):
    x, d, pulse = pulse_under_movement(seed)
    assert spared_db(pulse, mt.run(x, d, **settings).e) > 15


@pytest.mark.parametrize(("level", "offset"), [(3, 0), (0.1, 0.5)])
def test_speech_is_not_cancelled_with_the_hum(level, offset):
    talk = speech(0, 8)
    x, d = hum(len(talk), [0, 1, 2, 3]) + hiss(len(talk)), talk + level * hum(len(talk), [2, 0, 1, 1])
    result = mt.run(x + offset, d - offset, RATE)
    assert spared_db(talk, result.e) > 35
    assert "steady tones" in result.notes[-1]


def test_hum_whose_level_changes_is_followed():
    talk = speech(0, 8)
    level = 3 + np.sin(2 * np.pi * 0.1 * np.arange(len(talk)) / RATE)
    noisy = level * hum(len(talk), [2])
    assert db(late(noisy), late(mt.run(hum(len(talk), [0]), talk + noisy, RATE).e - talk)) > 25


@pytest.mark.parametrize(("samples", "cycles"), [(4000, 1e-4), (30_000, 5e-5)])
def test_an_equaliser_follows_a_carrier_offset(samples, cycles):
    rng = np.random.default_rng(0)
    symbols = 1j ** rng.integers(4, size=samples)
    heard = lfilter([1, -0.4, 0.2j], 1, symbols) * np.exp(2j * np.pi * cycles * np.arange(samples))
    e = mt.run(heard + 0.03 * noise(rng, samples, "complex128"), symbols).e
    assert db(late(symbols), late(e)) > 22


def conversation():
    far, turn = speech(0, 12), np.arange(12 * RATE) // RATE % 4
    return far * (turn < 3), through(ROOM, far * (turn < 3)) + speech(1, 12) * (turn >= 2) + hiss(len(far))


def test_a_microphone_given_as_the_reference_is_refused_unless_the_user_insists():
    far, microphone = conversation()
    with pytest.raises(mt.InputError, match="swapped"):
        mt.run(microphone, far, RATE)
    assert mt.run(microphone, far, RATE, shift=0).shift == 0


def test_a_late_reference_under_talk_is_not_taken_for_a_swap():
    far, microphone = conversation()
    assert mt.run(np.r_[np.zeros(2000), far[:-2000]], microphone, RATE).shift < -1900


@pytest.mark.parametrize("difference", [0, 1])
def test_equal_signals_are_refused_unless_the_user_insists(difference):
    x = speech(0, 2)
    d = x + 0.1 * difference * hiss(len(x))
    with pytest.raises(mt.InputError, match="same signal"):
        mt.run(x, d, RATE)
    assert mt.run(x, d, RATE, taps=4, shift=0).weights[0] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("lag", [-9000, 9000])
def test_logs_that_start_far_apart_are_lined_up(lag):
    x = np.random.default_rng(0).standard_normal(40_000)
    d = np.roll(lfilter([1, 0.5, -0.3], 1, x), lag) + hiss(len(x))
    assert db(d[20_000:30_000], mt.run(x, d).e[20_000:30_000]) > 60


@needs_data
def test_the_mothers_beats_are_taken_out_of_a_foetal_ecg():
    table = np.loadtxt(DATA / "tables" / "foetal_ecg.dat")
    chest, abdomen = table[:, 6:9], table[:, 1]
    beats = late(np.flatnonzero(np.abs(chest[:, 0]) > np.abs(chest[:, 0]).max() / 4))
    assert db(abdomen[beats], mt.run(chest, abdomen).e[beats]) > 15


def test_speech_is_not_cancelled_with_steady_noise():
    talk = speech(0, 10)
    rumble = 0.01 * lfilter([1], [1, -1.9, 0.91], np.random.default_rng(1).standard_normal(len(talk)))
    assert spared_db(talk, mt.run(rumble, talk + through(ROOM[:200], rumble), RATE).e) > 25


def test_an_engine_that_speeds_up_is_not_taken_for_a_swap():
    talk = speech(0, 8)
    angle = 2 * np.pi * np.cumsum(np.linspace(40, 70, len(talk))) / RATE
    x, engine = (sum(0.1 / n * np.sin(n * angle + phase * n * n) for n in range(1, 12)) for phase in (0, 1))
    assert db(late(engine), late(mt.run(x, talk + engine, RATE).e - talk)) > 6


def test_single_precision_and_a_goal_are_kept():
    x, d, _ = pulse_under_movement(0, seconds=30)
    assert mt.run(np.float32(x), np.float32(d), dtype="float32").e.dtype == np.float32
    assert mt.run(x, d, misadjustment=0.05).filter.config.rule.misadjustment == 0.05
