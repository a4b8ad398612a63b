import socket

import pytest
from websockets.exceptions import ConnectionClosed

import momentap as mt
from momentap_service.transport.http import MAX_HEAD_BYTES
from tests.servers import wait_for
from tests.service.talk import LMS, Talk, code, expected, frames, refusal, signals


def gauge(server, name):
    (line,) = (line for line in server.http.get("/metrics").text.splitlines() if line.startswith(name))
    return float(line.split()[1])


def test_sizes_and_work(serve):
    server = serve(max_message_bytes=4096, max_snapshot_bytes=100, max_work=100 * mt.Config(**LMS).work)
    http, process = server.http, "/v1/filters/a/process"
    http.put("/v1/filters/a", json=LMS)
    too_large = (413, "too_large")
    assert code(http.post(f"{process}?format=f64", content=bytes(4112))) == too_large
    assert code(http.post(f"{process}?format=f64", content=iter([bytes(1024)] * 5))) == too_large
    assert code(http.post(process, content='{"x":[' + "0," * 600 + "0]}")) == too_large
    assert code(http.put("/v1/filters/a/snapshot", content=bytes(101))) == too_large
    assert code(http.put("/v1/filters/b", content=bytes(5000))) == too_large
    assert code(http.post(process, json={"x": [0] * 101, "d": [0] * 101})) == (413, "too_much_work")
    with Talk(server, "a") as talk:
        assert talk.hello["limits"]["samples"] == 100
        assert talk.ask(bytes(16 * 101))["code"] == "too_much_work"
        assert talk.ask(bytes(16 * 100)) == bytes(16 * 100)
        assert talk.ask(bytes(1 << 20))["code"] == "too_large"
        with pytest.raises(ConnectionClosed, match="1009"):
            talk.next()
    assert http.get("/v1/filters/a").json()["position"] == 100


def test_counts(serve):
    server = serve(max_taps=16, max_name_length=4, max_filters=2, max_streams=1, max_viewers=1)
    http = server.http
    assert http.get("/v1/limits").json()["max_taps"] == 16
    assert code(http.put("/v1/filters/abcde", json=LMS)) == (422, "invalid_name")
    assert code(http.put("/v1/filters/a", json=LMS | {"inputs": 3})) == (422, "filter_too_large")
    assert code(http.put("/v1/filters/a/snapshot", content=mt.Filter(17).snapshot()))[1] == "filter_too_large"
    assert [http.put(f"/v1/filters/{name}", json=LMS).status_code for name in "aba"] == [201, 201, 200]
    assert code(http.put("/v1/filters/c", json=LMS)) == (409, "too_many_filters")
    assert code(http.put("/v1/filters/c/snapshot", content=mt.Filter(8).snapshot()))[1] == "too_many_filters"
    with Talk(server, "a", session="s"), http.stream("GET", "/v1/filters/a/events"):
        assert refusal(server, "b") == (429, "too_many_streams")
        assert code(http.get("/v1/filters/b/events")) == (429, "too_many_viewers")
        assert refusal(server, "a", session="s", received=0) is None
    wait_for(lambda: gauge(server, "momentap_viewers") == gauge(server, "momentap_streams") == 0)


def test_memory_is_found_by_letting_idle_filters_go(serve):
    each = mt.Config(**LMS).nbytes + 2 * len(mt.Filter(**LMS).snapshot())
    server = serve(max_memory_bytes=int(2.5 * each))
    for name in "abcd":
        assert server.http.put(f"/v1/filters/{name}", json=LMS).status_code == 201
    assert code(server.http.put("/v1/filters/e", json={"taps": 100_000})) == (422, "filter_too_large")
    with Talk(server, "a"), Talk(server, "b"):
        assert refusal(server, "c") == (429, "memory_full")
        assert code(server.http.post("/v1/filters/d/process", content=bytes(1 << 20))) == (429, "memory_full")
        assert server.http.get("/v1/filters/c").status_code == 200
        assert code(server.http.delete("/v1/filters/d?epoch=other")) == (409, "epoch_changed")
        assert [server.http.delete("/v1/filters/d").status_code for _ in range(2)] == [204, 404]
    assert refusal(server, "c") is None
    with Talk(server, "a") as talk:
        assert talk.ask(bytes(1 << 17)) == talk.ask(bytes(1 << 17)) == bytes(1 << 17)
        assert talk.ask(bytes(1 << 20))["code"] == "memory_full"


def test_an_idle_filter_leaves_memory_and_comes_back(serve):
    server, (x, d) = serve(idle_seconds=0.05), signals(200)
    server.http.put("/v1/filters/a", json=LMS)
    output = b""
    for frame in frames(x, d):
        with Talk(server, "a") as talk:
            output += talk.ask(frame)
        wait_for(lambda: gauge(server, "momentap_filters_in_memory") == 0)
    assert (output, gauge(server, "momentap_memory_bytes")) == (expected(x, d), 0)


def exchange(server, request):
    """All that the server sends for these bytes, until it closes."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as client:
        client.sendall(request)
        return client.makefile("rb").read()


def test_a_request_that_stops_arriving_is_given_up(serve):
    server, head = serve(client_timeout_seconds=0.2), b"PUT /v1/filters/a HTTP/1.1\r\nHost: localhost\r\n"
    assert exchange(server, head + b"Connection: close\r\nContent-Length: 9\r\n\r\n{").startswith(b"HTTP/1.1 408")
    assert exchange(server, head) == b""


def test_headers_and_pipelines_have_limits(shared_server):
    head = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
    assert b'"code":"too_large"' in exchange(shared_server, (head + b"Cookie: ").ljust(MAX_HEAD_BYTES + 1, b"a"))
    assert b'"code":"bad_request"' in exchange(shared_server, (head + b"\r\n") * 300)
