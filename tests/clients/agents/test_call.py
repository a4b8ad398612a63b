import asyncio

import numpy as np
import pytest

import momentap as mt
from momentap_client import connect_async
from momentap_client.agents import call as module
from momentap_service.server import running
from momentap_service.settings import Settings
from tests.filters.duplex.test_call import Wire

RATE = 16_000
FRAME = bytes(320)
RAMP = np.repeat(np.arange(1000, dtype="<i2"), RATE // 100).tobytes()
"""Ten seconds, in which each sample tells its time in hundredths."""


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(module, "monotonic", clock := Clock())
    return clock


def place(call):
    return np.frombuffer(asyncio.run(call.capture(FRAME, RATE)), "<i2")[0]


def test_a_greeting_that_starts_before_the_microphone_stays_in_step(clock):
    call = module.Call(Wire())
    clock.now = 5
    call.play(RAMP, RATE, 1)
    clock.now = 5.7
    assert place(call) == 70


@pytest.mark.parametrize(("gap", "known", "expected"), [(0.5, False, 1), (0.5, True, 51), (3, False, 301)])
def test_late_frames_keep_their_place_and_lost_ones_do_not(clock, gap, known, expected):
    call = module.Call(Wire())
    call.play(RAMP, RATE, 1)
    assert place(call) == 0
    if known:
        call.stop_listening()
    clock.now += gap
    assert place(call) == expected


def test_with_no_microphone_the_queue_does_not_grow(clock):
    call = module.Call(Wire())
    for _ in range(70):
        call.play(RAMP, RATE, 1)
        clock.now += 12
    clock.now -= 8
    assert place(call) == 400


def test_stereo_is_mixed_down_and_a_bad_burst_is_only_logged(clock, caplog):
    call = module.Call(Wire())
    call.play(b"abc", RATE, 1)
    call.play(np.array([30_000, 20_000], "<i2").tobytes(), RATE, 2)
    assert place(call) == 25_000
    assert "odd number of bytes" in caplog.text


@pytest.mark.parametrize(("rate", "channels", "cause"), [(8000, 1, "microphone's is 8000"), (RATE, 2, "2 channels")])
def test_a_microphone_that_does_not_fit_passes_through_with_one_error(rate, channels, cause, caplog):
    call = module.Call(Wire())
    assert [asyncio.run(call.capture(b"abcd", rate, channels)) for _ in range(3)] == [b"abcd"] * 3
    assert [cause in record.message for record in caplog.records] == [True]


def test_its_own_filter_follows_the_microphones_rate():
    call = module.Call(None)
    with pytest.raises(mt.InputError, match="not started"):
        _ = call.duplex
    asyncio.run(call.open(8000))
    asyncio.run(call.capture(FRAME, RATE))
    assert call.duplex.filter.config == mt.Filter.preset("voice", rate=RATE, tail=0.512).config


def test_the_call_goes_on_when_its_remote_filter_fails(tmp_path, caplog):
    async def talk():
        with running(Settings(port=0, store=str(tmp_path / "filters.db"), token=None)) as url:
            f = await connect_async(url, "call", preset="voice", rate=RATE, keep=False)
            call = module.Call(f)
            assert await call.capture(b"abcd", RATE) == bytes(4)  # The filter's latency.
            await f.close()
        return await call.capture(b"abcd", RATE)

    assert asyncio.run(talk()) == b"abcd"
    assert "echo cancellation is off" in caplog.text
