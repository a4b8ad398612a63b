"""The echo preset on generated scenes, and beside speexdsp on recordings."""

import numpy as np
import pytest

import momentap as mt
from tests.filters.echoes import (
    RATE,
    loudest_second,
    ours,
    recording,
    recordings,
    scene,
    scores,
    speech,
    speex,
    turns,
    worst_turn,
)
from tests.filters.signals import db, in_chunks, response, speech_like
from tests.support import needs_data


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100, 48_000])
def test_echo_falls_at_every_rate_within_the_latency(rate):
    x, d, _ = scene(0, 10, rate, delay=0.4)
    assert mt.Filter.preset("echo", rate=rate).latency <= 0.016 * rate
    assert db(d[-3 * rate :], ours(x, d, rate)[-3 * rate :]) > 25


def test_it_beats_speexdsp_and_leaves_the_talker_alone():
    mine, theirs = (scores(cancel, *scene(1)) for cancel in (ours, speex))
    assert (mine[:3] > theirs[:3] + 3).all()
    assert abs(mine[3]) < 0.01


@pytest.mark.parametrize(("of_x", "of_d"), [(1e-3, 1), (1, 1e-3), (3e4, 3e4)])
def test_levels_do_not_matter(of_x, of_d):
    x, d, _ = scene(2, 6)
    assert db(of_d * d, ours(of_x * x, of_d * d)) == pytest.approx(db(d, ours(x, d)), abs=0.5)


def test_it_converges_again_after_the_path_moves_and_is_never_louder():
    (x, d, _), (later_x, later_d, _) = scene(3, 8), scene(4, 8, delay=0.05)
    x, d = np.concatenate([x, later_x]), np.concatenate([d, later_d])
    e = ours(x, d)
    assert db(d[-3 * RATE :], e[-3 * RATE :]) > 25
    assert loudest_second(d, e) < 0.05


def test_chunks_and_snapshots_change_no_bit():
    x, d, talker = scene(5, 4, delay=0.3)
    cuts = np.sort(np.random.default_rng(0).integers(len(d), size=20))
    f, twin = (mt.Filter.preset("echo", rate=RATE) for _ in range(2))
    _, e, _ = in_chunks(f, x, d + talker, cuts, lambda f: mt.Filter.restore(f.snapshot()))
    assert np.array_equal(e, twin.process(x, d + talker)[1])


@pytest.mark.parametrize("mishap", ["the delay wanders", "a turn is not played", "packets are lost"])
def test_what_was_learnt_survives_the_mishaps_of_a_call(mishap):
    rng = np.random.default_rng(0)
    x, d = turns(mishap, speech_like(rng, 12 * RATE), [response(rng, 800)], rng, count=5)
    assert worst_turn(ours, x, d, first=3, seconds=(0.6, 3)) > 30


@pytest.mark.parametrize(
    ("of_x", "of_d"), [(2**15, 1), (1, 2**15), (2**15, 2**15), ("click", 1), (1, "click")], ids=str
)
def test_it_recovers_within_seconds_from_other_units_or_one_huge_sample(of_x, of_d):
    x, d, _ = scene(6, 14)
    for signal, upset in ((x, of_x), (d, of_d)):
        if upset == "click":
            signal[4 * RATE] = 1e8
        else:
            signal[: 4 * RATE] *= upset
    assert db(d[-4 * RATE :], ours(x, d)[-4 * RATE :]) > 20


def test_a_snapshot_holds_no_past_frame_of_d_and_little_of_x():
    x, d = (signal.astype(np.float32) for signal in scene(7, 12)[:2])
    f, stop = mt.Filter.preset("echo", rate=RATE, monitor=False), 90 * 2048 + 1000
    f.process(x[:stop], d[:stop])
    data = f.snapshot()

    def oldest(signal):
        """How many samples ago the first run that the snapshot holds began."""
        return stop - next(at for at in range(stop - 4 * RATE, stop, 50) if signal[at : at + 4].tobytes() in data)

    assert oldest(d) <= 1000 + 64
    assert oldest(x) < 0.4 * RATE
    assert len(data) < 165_000


def test_the_rate_is_required():
    with pytest.raises(mt.InputError, match="needs the rate"):
        mt.Filter.preset("echo")


@needs_data
def test_real_devices_leave_half_the_echo_of_speexdsp():
    pairs, talker = recordings("st_ms").values(), speech()
    gains = np.array([scores(ours, x, d, talker) - scores(speex, x, d, talker) for x, d in pairs])
    assert (gains.mean(axis=0)[:3] > 3).all()
    assert gains.min() > -1


@needs_data
@pytest.mark.parametrize(("name", "least"), [("st_room_carpet", 20), ("st_ms_9mkQ", 14)])
def test_real_delay_and_drift_need_no_hint(name, least):
    assert scores(ours, *recording(name), speech())[1] > least


@needs_data
def test_real_double_talk_gets_no_louder():
    assert max(loudest_second(d, ours(x, d)) for x, d in recordings("dt_").values()) < 0.05
