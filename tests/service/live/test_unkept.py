"""Filters that live in memory alone."""

import time

import numpy as np
import pytest

import momentap as mt
from momentap_client import connect
from tests.relay import Relay
from tests.servers import Redis, wait_for
from tests.service.talk import LMS, Talk, code, expected, frames, signals

X, D = signals(600)


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "filters.db")
    else:
        with Redis(tmp_path) as redis:
            yield redis.url


def test_no_call_writes_to_the_store(serve, store, tmp_path):
    server = serve(store=store)
    http, call = server.http, "/v1/filters/call"
    assert http.put(f"{call}?keep=false", json=LMS).json()["keep"] is False
    with Talk(server, "call", session="s") as talk:
        assert talk.run(frames(X, D)) == expected(X, D)
        talk.ask({"type": "retune", "step": 0.02})
        talk.send({"type": "ack", "position": 600})
        talk.event("saved", position=600)
    assert http.post(f"{call}/process", json={"x": [1], "d": [1], "position": 600}).is_success
    assert http.put(f"{call}/snapshot", content=http.get(f"{call}/snapshot").content).json()["keep"] is False
    assert http.post(f"{call}/reset").is_success
    assert "momentap_checkpoints_total 0.0" in http.get("/metrics").text
    server.stop()
    assert not any(b"MOMENTAP" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert serve(store=store).http.get(call).status_code == 404


def test_it_is_listed_and_is_never_taken_for_a_stored_one(serve):
    http = serve().http
    for name, keep in zip("abcd", [True, False, True, False], strict=True):
        assert http.put(f"/v1/filters/{name}", params={"keep": keep}, json=LMS).status_code == 201
        assert http.put(f"/v1/filters/{name}", params={"keep": keep}, json=LMS).status_code == 200
        assert code(http.put(f"/v1/filters/{name}", params={"keep": not keep}, json=LMS)) == (409, "config_conflict")
    assert code(http.put("/v1/filters/a/snapshot?keep=false", content=mt.Filter(**LMS).snapshot()))[0] == 409
    page = http.get("/v1/filters?after=a&limit=2").json()
    assert [(f["name"], f["keep"]) for f in page["filters"]] == [("b", False), ("c", True)]
    assert (page["next"], page["total"]) == ("c", 4)
    assert [http.delete("/v1/filters/b").status_code for _ in range(2)] == [204, 404]


def test_it_outlasts_idleness_and_breaks_while_its_client_is_open_and_then_goes(serve):
    server = serve(unkept_seconds=0.6, idle_seconds=0.05)
    with Relay(server.port) as relay, connect(relay.url, "call", keep=False, **LMS) as f:
        time.sleep(0.8)
        first = f.process(X[:300], D[:300])
        relay.cut()
        output = np.hstack([first, f.process(X[300:], D[300:])])
        assert f.is_new and output.T.tobytes() == expected(X, D)
    assert server.http.get("/v1/filters/call").json()["position"] == 600
    wait_for(lambda: server.http.get("/v1/filters/call").status_code == 404)
    assert "momentap_memory_bytes 0.0" in server.http.get("/metrics").text


def test_a_client_that_asks_for_no_storage_never_feeds_a_stored_filter(serve):
    server = serve()
    server.http.put("/v1/filters/a", json=LMS)
    for settings in (LMS, {}, {"snapshot": mt.Filter(**LMS).snapshot()}):
        with pytest.raises(mt.MomentapError, match="keep="):
            connect(server.url, "a", keep=False, **settings)
