import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from tests.servers import Server, wait_for
from tests.service.talk import LMS, SYSTEM, Talk, code, expected, frames, refusal, signals

X, D = signals(600)
FRAMES = frames(X, D)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("durable")) as server:
        yield server


def create(server, *names):
    for name in names:
        server.http.put(f"/v1/filters/{name}", json=LMS).raise_for_status()


def test_whatever_was_acknowledged_survives_kill_9(server):
    http = server.http
    create(server, "called", "deleted", "retuned", "closed", "resumed")
    call = {"x": X[:100].tolist(), "d": D[:100].tolist(), "position": 0}
    answer = http.post("/v1/filters/called/process", json=call).json()
    http.delete("/v1/filters/deleted")
    with Talk(server, "retuned") as retuned, Talk(server, "resumed", session="s") as resumed:
        first = retuned.run(FRAMES[:2])
        retuned.ask({"type": "retune", "step": 0.05})
        resumed.run(FRAMES[:3])
        with Talk(server, "closed") as closed:
            closed.run(FRAMES[:4])
        server.restart()

    assert http.post("/v1/filters/called/process", json=call).json() == answer
    positions = {f["name"]: f["position"] for f in http.get("/v1/filters").json()["filters"]}
    assert (positions["called"], positions["closed"], "deleted" in positions) == (100, 400, False)
    with Talk(server, "retuned") as talk:
        assert first + talk.run(FRAMES[2:]) == expected(X, D, retunes=[(200, {"step": 0.05})])

    # The client is away, and holds answers that the server no longer knows of.
    http.patch("/v1/filters/resumed", json={"step": 0.05})
    with Talk(server, "resumed", session="s", received=300, epoch=resumed.hello["epoch"]) as talk:
        assert talk.run(FRAMES) == expected(X, D, retunes=[(300, {"step": 0.05})])


def test_sigterm_saves_everything(server):
    create(server, "stopped")
    with Talk(server, "stopped") as talk, server.http.stream("GET", "/v1/filters/stopped/events") as events:
        talk.run(FRAMES)
        assert server.stop() == 0
        assert events.read().startswith(b"event: report")
        with pytest.raises(ConnectionClosed, match="1012"):
            talk.answer()
    assert "ERROR" not in server.log
    assert server.start().http.get("/v1/filters/stopped").json()["position"] == 600


def test_a_second_server_on_the_same_file_is_refused(server, tmp_path):
    second = subprocess.run(Server(tmp_path, store=server.store).command(), capture_output=True, timeout=120)
    assert second.returncode == 1
    assert b"in use by another server" in second.stderr and b"Traceback" not in second.stderr


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="limits a running process, as only Linux can")
def test_a_full_disk_is_reported_and_nothing_is_called_saved(server):
    http, process = server.http, psutil.Process(server.pid)
    create(server, "full", "other")
    unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
    with Talk(server, "full") as talk:
        process.rlimit(psutil.RLIMIT_FSIZE, (Path(f"{server.store}-wal").stat().st_size, unlimited[1]))
        try:
            output = talk.run(FRAMES[:3])
            assert talk.ask({"type": "retune", "step": 0.05})["code"] == "store_failed"
            failed = (503, "store_failed")
            assert code(http.post("/v1/filters/other/process", json={"x": [1], "d": [1]})) == failed
            assert code(http.put("/v1/filters/new", json=LMS)) == code(http.get("/healthz")) == failed
            assert talk.event("warning")["code"] == "store_failed"
            output += talk.run(FRAMES[3:])
            assert not [event for event in talk.events if event["type"] == "saved"]
        finally:
            process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        talk.event("saved", position=600)
    assert output == expected(X, D)
    assert (http.get("/v1/filters/other").json()["position"], http.get("/v1/filters/new").status_code) == (
        0,
        404,
    )
    wait_for(lambda: http.get("/healthz").status_code == 200)


def test_a_corrupt_row_spoils_only_its_own_filter(serve, tmp_path):
    server = serve()
    create(server, "a", "b", "c", "good")
    snapshot = server.http.get("/v1/filters/good/snapshot").content
    server.stop()
    with closing(sqlite3.connect(tmp_path / "filters.db")) as db, db:
        db.execute("UPDATE filters SET snapshot = substr(snapshot, 1, 999) WHERE name = 'a'")
        db.execute("UPDATE filters SET meta = replace(meta, '\"position\":0', '\"position\":1') WHERE name = 'b'")
        db.execute("UPDATE filters SET meta = 7, snapshot = 'text' WHERE name = 'c'")
    http = (server := serve()).http
    for name in "abc":
        assert code(http.get(f"/v1/filters/{name}")) == refusal(server, name) == (409, "corrupt_filter")
    assert http.get("/v1/filters").json()["damaged"] == ["b", "c"]
    assert (http.get("/healthz").status_code, refusal(server, "good")) == (200, None)
    assert http.put("/v1/filters/a/snapshot", content=snapshot).status_code == 200
    assert http.delete("/v1/filters/b").status_code == 204


def test_a_store_of_format_1_still_opens(serve, tmp_path):
    """The fixture was written by stored/write.py, and is never written again once released."""
    shutil.copy(Path(__file__).parent / "stored" / "format-1.db", tmp_path / "filters.db")
    server = serve()
    assert server.http.put("/v1/filters/called", json=LMS).status_code == 200
    answer = server.http.post("/v1/filters/called/process?format=f64&position=500", content=FRAMES[5])
    np.testing.assert_allclose(np.frombuffer(answer.content), np.frombuffer(expected(X, D))[1000:], atol=1e-9)
    np.testing.assert_allclose(server.http.get("/v1/filters/called/weights").json()["weights"], SYSTEM, atol=0.02)
    with Talk(server, "resumable", session="s", received=100) as talk:
        output = np.frombuffer(talk.run(FRAMES))
    np.testing.assert_allclose(output, np.frombuffer(expected(X, D, retunes=[(200, {"step": 0.05})])), atol=1e-9)
