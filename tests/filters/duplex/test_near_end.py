import numpy as np
import pytest
from scipy.signal import fftconvolve

import momentap as mt
from momentap.duplex.near_end import NearEndDetector
from tests.filters.echoes import RATE, scene, speech
from tests.filters.signals import response
from tests.support import needs_data

FRAME = RATE // 50
PRESETS = pytest.mark.parametrize("preset", ["echo", "voice"])


def flags(preset, x, d):
    call = mt.Duplex(mt.Filter.preset(preset, rate=RATE))
    call.play(x)
    return np.array([(call.capture(frame), call.talking)[1] for frame in d.reshape(-1, FRAME)])


def check_a_talker_from_8_to_10_seconds(preset, x, echo, talker):
    near = np.pad(talker[: 2 * RATE] * echo.std() / talker[: 2 * RATE].std(), (8 * RATE, 2 * RATE))
    said, loud = flags(preset, x, echo + near), near.reshape(-1, FRAME).std(axis=1) > 0.5 * echo.std()
    assert not said[200:400].any()
    assert not said[520:].any()
    assert said[loud].mean() > 0.8


@PRESETS
@pytest.mark.parametrize("seed", range(3))
def test_a_talker_is_heard_over_the_echo_and_the_echo_is_not(preset, seed):
    check_a_talker_from_8_to_10_seconds(preset, *scene(seed))


@needs_data
@PRESETS
def test_the_same_with_real_speech(preset):
    rng, x = np.random.default_rng(0), 0.5 * np.resize(speech("aew"), 12 * RATE)
    echo = 0.5 * fftconvolve(x, np.pad(response(rng, 2000), (800, 0)))[: len(x)]
    check_a_talker_from_8_to_10_seconds(preset, x, echo + 3e-4 * rng.standard_normal(len(x)), speech("axb"))


@PRESETS
@pytest.mark.parametrize("level", [0, 1e-4, 1e-2])
def test_noise_an_offset_clicks_and_lost_packets_are_not_speech(preset, level):
    d = level * (3 + np.random.default_rng(0).standard_normal(4 * RATE))
    d[RATE::RATE] = 0.9
    d[24_000 : 24_000 + 2 * FRAME] = 0
    assert not flags(preset, 0 * d, d).any()


def test_the_length_of_calls_does_not_matter():
    y, _, e = scene(1, 4)
    fine, coarse, seen = NearEndDetector(RATE), NearEndDetector(RATE), set()
    for pair in np.split(np.array([y, e]), 64, axis=1):
        coarse.observe(*pair)
        for piece in np.array_split(pair, 13, axis=1):
            fine.observe(*piece)
        assert fine.talking == coarse.talking
        seen.add(fine.talking)
    assert seen == {False, True}
