import numpy as np
import pytest
from scipy.signal import lfilter

import momentap as mt
from momentap_client.audio.measurement import Measurement
from tests.clients.rooms import OTHER_ROOM, ROOM, misalignment

RATE = 16_000
PLAYED, NOISE = 0.05 * np.random.default_rng(0).standard_normal((2, 8 * RATE))


def heard(room, delay=0, noise=0.003):
    return np.pad(lfilter(room, 1, PLAYED), (delay, 0))[: len(PLAYED)] + noise * NOISE


def measure(sound, rule=None):
    f = mt.Filter(1024, rule, rate=RATE, align=True)
    measurement = Measurement(f, RATE)
    for start in range(0, len(sound), 1600):
        measurement.feed(PLAYED[start : start + 1600], sound[start : start + 1600])
    measurement.finish()
    return measurement, f


def test_averaging_beats_the_last_weights_in_a_noisy_room():
    measurement, f = measure(heard(ROOM, 3000, noise=0.03), "nlms")  # The default rule leaves no jitter to average.
    assert misalignment(measurement.response(), ROOM)[0] < misalignment(f.weights, ROOM)[0] - 6
    assert measurement.round_trip == 3000 + np.abs(ROOM).argmax()
    assert not measurement.warnings()


@pytest.mark.parametrize(("room", "delay"), [(OTHER_ROOM, 3000), (ROOM, 5079), (ROOM, 2840)])
def test_the_response_is_that_after_the_last_change(room, delay):
    measurement, _ = measure(np.r_[heard(ROOM, 3000)[: 4 * RATE], heard(room, delay)[4 * RATE :]])
    assert misalignment(measurement.response(), room)[0] < -40
    assert measurement.round_trip == delay + np.abs(room).argmax()


def test_a_cough_at_the_end_is_passed_over():
    sound = heard(ROOM)
    sound[-5000:] += NOISE[:5000]
    assert misalignment(measure(sound)[0].response(), ROOM)[0] < -40


@pytest.mark.parametrize(
    ("sound", "warning"),
    [
        (np.zeros(RATE), "microphone is silent"),
        (np.clip(30 * heard(ROOM)[:RATE], -1, 1), "microphone is clipping"),
        (np.r_[heard(ROOM)[: RATE - 2], np.nan, np.inf], "2 samples that are not finite"),
    ],
)
def test_a_faulty_microphone_heads_the_advice(sound, warning):
    assert warning in measure(sound)[0].report.advice[0]
