"""What other clients and platforms do differently."""

import socket
import subprocess
import sys

import pytest
from websockets.exceptions import ConnectionClosed

from momentap_service.transport.http import HttpConnection
from tests.service.talk import LMS, Talk, expected, frames, signals
from tests.support import program

X, D = signals(20_000)


@pytest.mark.parametrize("flags", [[], ["-H", "Transfer-Encoding: chunked"], ["-H", "Expect: 100-continue"]])
def test_an_offer_of_http_2_is_declined_and_its_body_is_read(shared_server, name, tmp_path, flags):
    url, command = f"{shared_server.url}/v1/filters/{name}/process?format=f64", [program("curl")]
    for index, frame in enumerate(frames(X, D, 19_990)):  # Both go over one connection.
        (tmp_path / str(index)).write_bytes(frame)
        command += ["--next"] * index + ["-s", "--noproxy", "*", "--http2", *flags, "--data-binary", f"@{index}", url]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60).stdout == expected(X, D)


@pytest.mark.parametrize("text", [b'{"type": "\xff"}', b" " * 100_000 + b"\xc3", [b"{\xe2\x82", b"}"]], ids=len)
def test_text_that_is_not_utf_8_fails_the_connection_and_loses_nothing(shared_server, name, text):
    with Talk(shared_server, name) as talk:
        talk.run(frames(X[:100], D[:100]))
        talk.socket.send([b'{"type": "\xe2\x82', b'\xac"}'], text=True)  # A character may span two fragments.
        assert talk.answer()["code"] == "invalid_input"
        talk.socket.send(text, text=True)
        with pytest.raises(ConnectionClosed, match="1007"):
            talk.answer()
    assert shared_server.http.get(f"/v1/filters/{name}").json()["position"] == 100


def test_without_uvloop_it_serves_and_sends_without_delay(serve, monkeypatch):
    seen, made = set(), HttpConnection.connection_made

    def note(connection, transport):
        made(connection, transport)
        no_delay = transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        seen.add((type(transport).__module__.partition(".")[0], bool(no_delay)))

    monkeypatch.setitem(sys.modules, "uvloop", None)
    monkeypatch.setattr(HttpConnection, "connection_made", note)
    server = serve()
    server.http.put("/v1/filters/a", json=LMS)
    with Talk(server, "a", session="s") as talk:
        assert talk.run(frames(X[:500], D[:500]) + frames(X[500:], D[500:], len(X))) == expected(X, D)
    assert seen == {("asyncio", True)}
