import itertools
import time

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

import momentap as mt
from benchmarks.load import packet
from tests.service.talk import LMS, Talk, code, expected, frames, refusal, signals


@pytest.fixture
def server(shared_server):
    return shared_server


@pytest.fixture
def talk(server, name):
    with Talk(server, name) as talk:
        yield talk


def test_light_heavy_fragmented_and_json_frames_equal_the_library(talk):
    x, d = signals(60_000)
    assert (talk.hello["type"], talk.hello["position"], talk.hello["config"]["taps"]) == ("hello", 0, 8)
    assert talk.hello["limits"]["samples"] == 2**20
    output = talk.run(frames(x[:50], d[:50], 1)) + talk.ask(b"")
    result = talk.ask({"type": "process", "x": x[50:100].tolist(), "d": d[50:100].tolist()})
    output += np.column_stack([result["y"], result["e"]]).tobytes()
    (frame,) = frames(x[100:200], d[100:200])
    output += talk.ask([frame[:7], frame[7:]]) + talk.run(frames(x[200:], d[200:], 40_000))
    assert (output, result["position"]) == (expected(x, d), 100)


def test_a_pipeline_of_mixed_sizes_is_answered_in_order(talk):
    x, d = signals(150_000)
    cuts = np.cumsum(np.random.default_rng(1).choice([1, 3, 160, 12_000], 400, p=[0.4, 0.3, 0.28, 0.02]))
    pieces = np.split(np.column_stack([x, d]), cuts)
    for piece in pieces:
        talk.send(piece.tobytes())
    assert b"".join(talk.answer() for _ in pieces) == expected(x, d)


def test_frames_are_found_however_their_bytes_arrive(server, name):
    x, d = signals(24_000)
    pieces = np.split(np.column_stack([x, d]), np.cumsum([0, 7, 8, 4095, 4096, 4097, 1, 9001, 100]))
    messages = [packet(piece.tobytes()) + Frame(Opcode.PING, b"?").serialize(mask=True) for piece in pieces]
    with Talk(server, name) as talk:
        for message in messages:
            cuts = [0, *range(1, 19), *range(19, len(message), 30_001), len(message)]
            for start, stop in itertools.pairwise(cuts):
                talk.socket.socket.sendall(message[start:stop])
                time.sleep(0.0005)
        assert b"".join(talk.answer() for _ in pieces) == expected(x, d)


@pytest.mark.parametrize("frame", [b"\x82\x00", b"\xc2\x80mask", b"\x80\x80mask", b"\x02\x80mask\x82\x80mask"])
def test_a_frame_that_breaks_the_websocket_rules_closes_the_stream(talk, frame):
    talk.socket.socket.sendall(frame)
    with pytest.raises(ConnectionClosed, match="1002"):
        talk.answer()


def test_long_json_equals_the_library(talk):
    x, d = signals(40_000)
    result = talk.ask({"type": "process", "x": x.tolist(), "d": d.tolist()})
    assert np.column_stack([result["y"], result["e"]]).tobytes() == expected(x, d)


def test_s16_counts_its_clips(server, name):
    pcm = np.array([[32767, 32767]] * 200 + [[32767, -32768]], "<i2")
    _, e = mt.Filter(**LMS).process(*(pcm / 32768).T)
    with Talk(server, name, format="s16", output="e") as talk:
        answer = np.frombuffer(talk.ask(pcm.tobytes()), "<i2")
        talk.ask({"type": "save"})
        assert talk.event("saved")["clipped"] == 1
    assert answer.tolist() == np.clip(np.round(e * 32768), -32768, 32767).tolist()


def test_a_filter_with_no_reference_takes_one_channel(server, name):
    config = {"preset": "enhance"}
    server.http.put(f"/v1/filters/{name}-alone", json=config).raise_for_status()
    d = np.sin(np.arange(600) / 5)
    with Talk(server, f"{name}-alone", output="e") as talk:
        first = np.frombuffer(talk.ask(d[:300].tobytes())).tolist()
        second = talk.ask({"type": "process", "d": d[300:].tolist()})["e"]
    assert first + second == mt.Filter(**config).process(d)[1].tolist()


def test_each_bad_message_gets_one_error_and_the_stream_goes_on(talk):
    x, d = signals(200)
    good = frames(x, d)
    bad = [
        b"odd",
        np.array([1, np.nan]).tobytes(),
        frames(1e3 * x, d, 200)[0],
        "[",
        {"type": "?"},
        {"type": []},
    ]
    for message in [good[0], *bad, good[1]]:
        talk.send(message)
    first, *errors, last = (talk.answer() for _ in range(len(bad) + 2))
    assert first + last == expected(x, d)
    assert [(error["message"], error["position"]) for error in errors] == [(i + 1, 100) for i in range(6)]
    assert [error["code"] for error in errors[:3]] == ["invalid_input", "invalid_input", "diverged"]


def test_halting_leaves_no_gap_in_a_pipeline(server, name):
    x, d = signals(100)
    (frame,) = frames(x, d)
    with Talk(server, name, halt=True) as talk:
        assert [talk.ask(message)["code"] for message in (b"odd", frame)] == ["invalid_input", "skipped"]
        talk.ask({"type": "continue"})
        assert talk.ask(frame) == expected(x, d)


def test_adapt_retune_patch_and_reset_apply_between_frames(server, name, talk):
    x, d = signals(300)
    one, two, three = frames(x, d)
    output = talk.ask(one)
    assert talk.ask({"type": "retune", "step": 0.02})["config"]["rule"]["step"] == 0.02
    output += talk.ask(two)
    assert server.http.patch(f"/v1/filters/{name}", json={"step": 0.01}).json()["position"] == 200
    output += talk.ask(three)
    assert output == expected(x, d, retunes=[(100, {"step": 0.02}), (200, {"step": 0.01})])
    assert talk.event("retuned")["position"] == talk.event("saved", position=200)["position"]

    assert talk.ask({"type": "reset"})["epoch"] != talk.hello["epoch"]
    talk.ask({"type": "adapt", "on": False})
    assert not np.frombuffer(talk.ask(one))[::2].any()


def test_checkpoints_and_reports_come_unasked(talk):
    talk.run(frames(*signals(500)))
    assert talk.event("saved", position=500)["epoch"] == talk.hello["epoch"]
    assert talk.event("report")["position"] > 0


def test_there_is_one_writer_unless_forced(server, name, talk):
    path, samples = f"/v1/filters/{name}", {"x": [1], "d": [1]}
    busy = (409, "writer_attached")
    assert refusal(server, name) == busy
    assert code(server.http.post(f"{path}/process", json=samples)) == busy
    assert code(server.http.post(f"{path}/reset")) == busy
    assert code(server.http.put(f"{path}/snapshot", content=mt.Filter(**LMS).snapshot())) == busy
    assert server.http.post(f"{path}/process?force=true", json={"x": [1]}).status_code == 422
    assert server.http.get(path).json()["streaming"]

    with Talk(server, name, force=True) as second:
        assert talk.event("error", fatal=True)["code"] == "superseded"
        assert not server.http.post(f"{path}/reset?force=true").json()["streaming"]
        assert second.event("error")["code"] == "epoch_changed"
        with pytest.raises(ConnectionClosed, match="4409"):
            second.next()


def test_a_client_can_come_straight_back_after_closing_or_breaking(server, name):
    x, d = signals(2000)
    output = b""
    for turn, frame in enumerate(frames(x, d)):
        with Talk(server, name) as talk:
            assert talk.hello["position"] == 100 * turn
            output += talk.ask(frame)
            if turn % 2:
                talk.cut()
    assert output == expected(x, d)


def test_frames_sent_before_a_close_are_applied(server, name):
    with Talk(server, name) as talk:
        for frame in frames(*signals(5000), 10):
            talk.send(frame)
    assert server.http.get(f"/v1/filters/{name}").json()["position"] == 5000


def test_a_stream_never_creates_and_a_browser_can_read_why(server, name):
    assert refusal(server, f"{name}-not") == (404, "not_found")
    assert refusal(server, name, format="f16") == refusal(server, name, fromat="s16") == (422, "invalid_input")
    with Talk(server, f"{name}-not", {"subprotocols": ["momentap"]}) as talk:
        assert (talk.hello["code"], talk.hello["fatal"]) == ("not_found", True)
