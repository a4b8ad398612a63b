"""Clients that flood, never read or vanish. benchmarks/service_limits.py times the same."""

import psutil
import pytest

from benchmarks.load import flooding, raw_stream
from benchmarks.service_limits import fill, list_all, refusals
from tests.servers import Server, wait_for
from tests.service.talk import LMS, Talk, expected, frames, refusal, signals

X, D = signals(2000)


def test_a_flood_and_a_non_reader_hold_up_neither_a_stream_nor_shutdown(tmp_path):
    with Server(tmp_path, {"MOMENTAP_CLIENT_TIMEOUT_SECONDS": 3600}) as server:
        for name in ("flood", "deaf", "paced"):
            server.http.put(f"/v1/filters/{name}", json=LMS)
        with flooding(server, "flood", bytes(8)), flooding(server, "deaf", bytes(8000), reads=False):
            positions = [-1]

            def stalled():
                positions.append(server.http.get("/v1/filters/deaf").json()["position"])
                return positions[-1] == positions[-2] > 0

            wait_for(stalled, what="the server to stop reading from a client that does not read")
            with Talk(server, "paced") as talk:
                assert talk.run(frames(X, D)) == expected(X, D)
            assert server.stop() == 0
        assert "ERROR" not in server.log


def test_silent_clients_lose_their_filters_but_a_quiet_one_does_not(serve):
    server = serve(client_timeout_seconds=1)
    for name in ("vanished", "deaf", "quiet"):
        server.http.put(f"/v1/filters/{name}", json=LMS)
    with (
        Talk(server, "quiet") as quiet,
        raw_stream(server, "vanished"),
        flooding(server, "deaf", bytes(80_000), reads=False) as cut_off,
    ):
        wait_for(lambda: refusal(server, "vanished") is None and refusal(server, "deaf") is None)
        assert cut_off.wait(30)
        assert quiet.run(frames(X, D)) == expected(X, D)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_DATA"), reason="limits a running process, as only Linux can")
def test_input_past_the_default_limits_is_refused_under_a_memory_cap(shared_server):
    codes = {code for _, code, _ in refusals(shared_server)}
    assert codes == {"too_large", "too_much_work", "filter_too_large", "invalid_name"}


def test_stored_filters_are_listed_without_being_loaded(serve, tmp_path):
    fill(str(tmp_path / "filters.db"), 1100)
    server = serve()
    assert len(set(list_all(server))) == 1100
    assert "momentap_filters_in_memory 0.0" in server.http.get("/metrics").text
