import threading

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import fftconvolve

import momentap as mt
from tests.filters.echoes import RATE, scene
from tests.filters.signals import db, response, speech_like


class Wire:
    """A filter whose e is its x, so that a capture shows the reference."""

    config = mt.Config.parse({"taps": 1, "rate": RATE})

    def __init__(self):
        self.held = []

    def process(self, x, d, adapt=True):
        if not adapt:
            self.held.append(x)
        return d - x, x


def pcm(signal):
    return np.rint(32768 * signal).astype("<i2")


def echo_call(**options):
    return mt.Duplex(mt.Filter.preset("echo", rate=RATE), **options)


def reference(call, count):
    return call.capture(np.zeros(count, np.int16)).tolist()


STEPS = st.tuples(
    st.sampled_from(["play", "play", "announce", "capture", "capture", "clear", "pause", "resume", "drop", "skip"]),
    st.integers(0, 50),
)


@given(st.lists(STEPS, max_size=40))
def test_the_reference_is_what_a_loudspeaker_would_play(steps):
    call, queue, paused, counter = mt.Duplex(Wire()), [], False, 1
    for step, count in [*steps, ("resume", 0), ("capture", 2000)]:
        if step in ("play", "announce"):
            call.play(np.arange(counter, counter + count, dtype=np.int16), interruptible=step == "play")
            queue += [(value, step) for value in range(counter, counter + count)]
            counter += count
        elif step == "capture":
            played = [] if paused else [queue.pop(0)[0] for _ in queue[:count]]
            assert reference(call, count) == played + [0] * (count - len(played))
        elif step in ("drop", "skip"):
            getattr(call, step)(count / RATE)
            del queue[: 0 if paused and step == "skip" else count]
        else:
            getattr(call, step)()
            paused = {"pause": True, "resume": False}.get(step, paused)
            queue = [entry for entry in queue if step != "clear" or entry[1] == "announce"]
        assert call.queued == len(queue) / RATE


def test_at_one_rate_it_equals_the_filter():
    x, d, _ = scene(0, 2)
    call = echo_call()
    call.play(x)
    clean = np.concatenate([call.capture(frame) for frame in np.array_split(d, 77)])
    assert np.array_equal(clean, mt.Filter.preset("echo", rate=RATE).process(x, d)[1])


@pytest.mark.parametrize("play_rate", [8000, 22_050, 24_000, 48_000])
@pytest.mark.parametrize("ahead", [1, 50], ids=["just in time", "in bursts"])
def test_across_rates_and_turns_it_does_as_well_as_a_filter_given_the_exact_reference(play_rate, ahead):
    rng = np.random.default_rng(1)
    turns = np.pad(0.05 * speech_like(rng, 6 * play_rate, play_rate // 8).reshape(3, -1), [(0, 0), (0, play_rate)])
    exact = soxr.resample(turns.ravel(), play_rate, RATE)
    mic = fftconvolve(exact, np.pad(0.5 * response(rng, 600), (80, 0)))
    mic = pcm(mic[: 9 * RATE] + 1e-4 * rng.standard_normal(9 * RATE))
    call, clean = echo_call(play_rate=play_rate), b""
    for burst, frames in zip(pcm(turns).reshape(-1, ahead * play_rate // 50), mic.reshape(-1, ahead, 320), strict=True):
        if burst.any():
            call.play(burst.tobytes())
        clean += b"".join(call.capture(frame.tobytes()) for frame in frames)
    best = 32768 * mt.Filter.preset("echo", rate=RATE).process(exact, mic / 32768)[1][-3 * RATE :]
    assert db(mic[-3 * RATE :], best) > 25
    assert db(np.frombuffer(clean, "<i2")[-3 * RATE :], best) < 1.5


def test_the_end_of_a_turn_is_not_kept_for_the_next():
    call = mt.Duplex(Wire(), play_rate=24_000)
    call.play(np.full(480, 0.5))
    assert sum(reference(call, 1000)) == pytest.approx(320 * 16384, rel=1e-3)
    call.play(np.zeros(480))
    assert not any(reference(call, 1000))


def test_a_burst_may_have_its_own_rate():
    call = mt.Duplex(Wire(), play_rate=24_000)
    call.play(np.full(12_000, 0.5))
    call.play(np.full(2000, -0.5), 8000)
    call.drop(0.25)
    assert call.queued == 0.5
    played = np.concatenate([call.capture(np.zeros(333)) for _ in range(30)])
    assert played[[100, 3990, 4100, 7990, 8200]] == pytest.approx([0.5, 0.5, -0.5, -0.5, 0], abs=1e-3)
    assert call.queued == 0


def test_after_a_gap_in_the_capture_the_echo_of_what_was_skipped_is_removed():
    x, d, _ = scene(2, 10, delay=0.2)
    call = echo_call()
    call.play(x)
    call.capture(d[: 6 * RATE])
    call.skip(3)
    assert db(d[9 * RATE :], call.capture(d[9 * RATE :])[call.filter.latency :]) > 25


def test_a_long_gap_costs_no_more_than_a_short_one():
    call = mt.Duplex(Wire())
    call.skip(1e9)
    call.skip(1e9)
    call.capture(b"")
    assert [len(x) for x in call.filter.held] == [2 * RATE]


@pytest.mark.parametrize(
    "form",
    [bytes, bytearray, lambda s: memoryview(bytes(s)), np.array, lambda s: s.astype(">i2"), lambda s: s[:, None]],
)
def test_integers_come_back_in_their_form_and_saturate(form):
    call = mt.Duplex(Wire())
    call.play([0.5, -2.0, 2.0])
    given, right = form(np.zeros(4, "<i2")), form(np.array([16384, -32768, 32767, 0], "<i2"))
    clean = call.capture(given)
    if isinstance(given, np.ndarray):
        assert clean.dtype == given.dtype
        assert np.array_equal(clean, right)
    else:
        assert type(clean) is bytes
        assert clean == right


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_come_back_as_floats_and_the_callers_buffer_is_not_kept(dtype):
    call, buffer = mt.Duplex(Wire()), np.array([0.25, 2], dtype)
    call.play(buffer)
    buffer[:] = 0
    clean = call.capture(buffer)
    assert (clean.dtype, clean.tolist()) == (dtype, [0.25, 2])


def test_nothing_in_gives_nothing_out():
    call = echo_call(play_rate=24_000)
    call.play(b"")
    assert (call.capture(b""), call.capture([]).shape) == (b"", (0,))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"abc", "odd number of bytes"),
        ("UklGRg==", "not str"),
        (None, "not NoneType"),
        ([1, 2], "not int64"),
        (np.zeros(4, np.uint8), "not uint8"),
        (np.zeros(4, complex), "not complex128"),
        (np.zeros((4, 2)), r"shape \(4, 2\)"),
        (0.5, "shape"),
        ([[0.0], [0.0, 1.0]], "unequal"),
        ([0.0, np.nan], "nan at sample 1"),
        ([1e30], "1e\\+30 at sample 0"),
    ],
)
def test_bad_sound_is_refused_and_changes_nothing(bad, cause):
    call = mt.Duplex(Wire())
    call.play(np.array([1, 2], np.int16))
    for method in (call.play, call.capture):
        with pytest.raises(mt.InputError, match=cause):
            method(bad)
    assert reference(call, 3) == [1, 2, 0]


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: mt.Duplex("voice"), "needs a filter"),
        (lambda: mt.Duplex(mt.Filter(64)), "no rate"),
        (lambda: mt.Duplex(mt.Filter(64, rate=250)), "the filter's rate"),
        (lambda: mt.Duplex(mt.Filter.preset("echo", rate=RATE, inputs=2)), "one input"),
        (lambda: mt.Duplex(Wire(), play_rate=24), "play_rate"),
        (lambda: mt.Duplex(Wire(), play_rate=24_000.5), "whole number"),
        (lambda: mt.Duplex(Wire(), play_rate="24000"), "play_rate"),
        (lambda: mt.Duplex(Wire(), max_queued=np.nan), "max_queued"),
        (lambda: mt.Duplex(Wire()).play(b"", 0), "rate"),
        (lambda: mt.Duplex(Wire()).skip(-1), "seconds"),
        (lambda: mt.Duplex(Wire()).drop(np.inf), "seconds"),
    ],
)
def test_bad_settings_are_refused(attempt, cause):
    with pytest.raises(mt.InputError, match=cause):
        attempt()


def test_the_queue_is_bounded_and_keeps_what_it_had():
    call = mt.Duplex(Wire(), play_rate=8000, max_queued=1)
    call.play(np.zeros(6000))
    with pytest.raises(mt.InputError, match=r"1\.5 s of sound, and max_queued is 1"):
        call.play(np.zeros(6000))
    assert call.queued == 0.75
    call.capture(np.zeros(RATE // 2))
    call.play(np.zeros(6000))


def test_one_thread_plays_while_another_captures():
    call, sent, heard = mt.Duplex(Wire()), np.arange(1, 30_001, dtype=np.int16), []
    player = threading.Thread(target=lambda: [call.play(burst) for burst in np.split(sent, 3000)])
    player.start()
    while player.is_alive() or call.queued:
        heard += filter(None, reference(call, 7))
    assert heard == sent.tolist()
