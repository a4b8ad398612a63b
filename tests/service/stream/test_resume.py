"""Resumable mode over real sockets. live/test_replay.py explores its orderings at random."""

from tests.servers import wait_for
from tests.service.talk import Talk, expected, frames, refusal, signals

X, D = signals(600)
FRAMES = frames(X, D)
BYTES = len(FRAMES[0])


def test_nothing_is_called_saved_before_it_is_acknowledged(shared_server, name):
    with Talk(shared_server, name, session="s") as talk:
        talk.run(FRAMES[:2])
        assert talk.event("confirm")["position"] > 0
        assert talk.event("saved")["position"] == 0
        talk.send({"type": "ack", "position": 200})
        talk.event("saved", position=200)


def test_a_reconnect_evicts_its_own_socket_and_rewinds(shared_server, name):
    with Talk(shared_server, name, session="s") as old:
        output = old.run(FRAMES[:1])
        old.send({"type": "ack", "position": 100})
        old.ask({"type": "save"})
        output += old.run(FRAMES[1:2])
        old.run(FRAMES[2:4])  # These answers are lost.
        assert shared_server.http.patch(f"/v1/filters/{name}", json={"step": 0.05}).json()["position"] == 400
        assert refusal(shared_server, name, session="other") == (409, "writer_attached")
        assert refusal(shared_server, name, session="s", received=50) == (409, "position_conflict")
        with Talk(shared_server, name, session="s", received=200, epoch=old.hello["epoch"]) as new:
            assert (new.hello["position"], new.hello["config"]["rule"]["step"]) == (100, 0.05)
            replayed = new.run(frames(X[100:], D[100:], 70))
        assert old.event("error")["fatal"]
    assert replayed[:BYTES] == output[BYTES:]
    assert output + replayed[BYTES:] == expected(X, D, retunes=[(400, {"step": 0.05})])


def test_a_session_learns_of_changes_that_it_did_not_make(shared_server, name):
    http, path = shared_server.http, f"/v1/filters/{name}"
    with Talk(shared_server, name, session="s") as talk:
        talk.run(FRAMES[:1])
        talk.cut()
    resume = {"session": "s", "received": 100, "epoch": talk.hello["epoch"]}
    wait_for(lambda: not http.get(path).json()["streaming"])
    http.post(f"{path}/process", json={"x": [1], "d": [1]})
    assert refusal(shared_server, name, **resume) == (409, "superseded")
    http.post(f"{path}/reset")
    assert refusal(shared_server, name, **resume) == (409, "epoch_changed")
    http.delete(path)
    assert refusal(shared_server, name, **resume) == (404, "not_found")


def test_a_reset_waits_for_acknowledgement_and_the_session_goes_on(shared_server, name):
    with Talk(shared_server, name, session="s") as talk:
        talk.run(FRAMES[:1])
        assert talk.ask({"type": "reset"})["code"] == "unacknowledged"
        talk.send({"type": "ack", "position": 100})
        assert talk.ask({"type": "reset", "new_epoch": "next"})["epoch"] == "next"
        talk.run(FRAMES[:2])
        talk.cut()
    with Talk(shared_server, name, session="s", received=100, epoch="next") as talk:
        assert talk.run(FRAMES) == expected(X, D)
        talk.send({"type": "ack", "position": 601})
        assert talk.answer()["fatal"]
