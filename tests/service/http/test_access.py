import asyncio
import os
import socket
import ssl
import sys

import httpx
import pytest
from websockets.asyncio.client import connect

from momentap_client.cli import main
from tests.servers import Server, self_signed
from tests.service.talk import LMS, Talk, code, refusal

TOKEN = "correct-horse/battery="


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example", "evil.example@localhost", "[::"])
def test_a_foreign_host_is_refused(shared_server, host):
    for path in ("/v1/filters", "/", "/healthz"):
        assert code(shared_server.http.get(path, headers={"Host": host})) == (403, "forbidden_host")


@pytest.mark.parametrize("origin", ["http://evil.example", "null", "http://localhost:1", "http://127.0.0.1"])
def test_a_foreign_origin_is_refused(shared_server, name, origin):
    refused = shared_server.http.post(f"/v1/filters/{name}/reset", headers={"Origin": origin})
    assert code(refused) == refusal(shared_server, name, {"origin": origin}) == (403, "forbidden_origin")


def test_a_stream_checks_its_host(shared_server, name):
    handshake = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    handshake |= {"Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==", "Host": "evil.example"}
    assert code(shared_server.http.get(f"/v1/filters/{name}/stream", headers=handshake))[1] == "forbidden_host"


def test_the_server_s_own_pages_are_let_in(shared_server, name):
    own = {"Host": f"localhost:{shared_server.port}", "Origin": f"http://localhost:{shared_server.port}"}
    assert shared_server.http.get("/v1/filters", headers=own).status_code == 200
    assert refusal(shared_server, name, {"origin": shared_server.url}) is None


def test_more_hosts_and_origins_can_be_allowed(serve):
    http = serve(allowed_hosts="dsp.example, b.example", allowed_origins="https://app.example", token=TOKEN).http
    page = {"Host": "dsp.example:443", "Origin": "https://app.example"}
    assert http.get("/v1/filters", headers=page).headers["access-control-allow-origin"] == page["Origin"]
    asking = page | {"Access-Control-Request-Method": "PUT", "Authorization": ""}
    assert http.options("/v1/filters/a", headers=asking).status_code == 200
    assert http.get("/v1/filters", headers=page | {"Origin": "https://other.example"}).status_code == 403


def test_the_network_needs_a_token(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MOMENTAP_TOKEN", "")
    assert main(["serve", "--host", "0.0.0.0", "--store", str(tmp_path / "filters.db")]) == 1
    assert "MOMENTAP_TOKEN" in capsys.readouterr().err


def test_the_token_guards_all_but_health_and_pages_and_is_never_logged(tmp_path):
    with Server(tmp_path, {"MOMENTAP_TOKEN": TOKEN, "MOMENTAP_LOG_LEVEL": "debug"}) as server:
        assert server.http.put("/v1/filters/a", json=LMS).status_code == 201
        with httpx.Client(base_url=server.url, trust_env=False) as stranger:
            paths = [path.format(name="a") for path in server.http.get("/openapi.json").json()["paths"]]
            for path in {*paths, "/openapi.json", "/unknown"} - {"/healthz", "/", "/docs"}:
                assert code(stranger.get(path, params={"token": TOKEN})) == (401, "unauthorized")
            assert stranger.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
            assert stranger.get("/static/%2e%2e/v1/filters").status_code == 404
            assert [stranger.get(path).status_code for path in ("/healthz", "/", "/docs")] == [200] * 3

        def browser(token):
            return {"additional_headers": {}, "subprotocols": ["momentap", f"momentap.token.{token}"]}

        assert refusal(server, "a", browser("00")) == refusal(server, "a", browser("z")) == (401, "unauthorized")
        assert refusal(server, "a") is None
        with Talk(server, "a", browser(TOKEN.encode().hex())) as talk:
            assert (talk.hello["type"], talk.socket.subprotocol) == ("hello", "momentap")
        assert server.stop() == 0
    assert "horse" not in server.log and TOKEN.encode().hex() not in server.log
    assert "ERROR" not in server.log


def test_tls(serve, tmp_path):
    certificate, key = self_signed(tmp_path)
    server = serve(tls_certificate=certificate, tls_key=key)
    server.http.put("/v1/filters/a", json=LMS)

    async def talk():  # The threaded client shares a TLS socket between two threads, and now and then hangs.
        context = ssl.create_default_context(cafile=certificate)
        async with connect(f"{server.ws_url}/v1/filters/a/stream", ssl=context, proxy=None) as stream:
            await stream.send(bytes(160_000))
            return await anext(message async for message in stream if isinstance(message, bytes))

    assert asyncio.run(talk()) == bytes(160_000)


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via"])
def test_a_forwarded_request_needs_a_server_with_a_token(shared_server, name, serve, header):
    proxied = {header: "proxy"}
    refused = shared_server.http.get(f"/v1/filters/{name}/snapshot", headers=proxied | {"Host": "localhost"})
    assert code(refused) == refusal(shared_server, name, {"additional_headers": proxied}) == (403, "forbidden_proxy")
    assert "MOMENTAP_TOKEN" in refused.json()["detail"]
    assert serve(token=TOKEN).http.get("/v1/filters", headers=proxied).status_code == 200


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who owns a connection")
def test_without_a_token_other_users_are_kept_out(serve, monkeypatch):
    def as_a_stranger(server, path):
        """Root can open a socket in another user's name. Anyone else tells the server that it is another user."""
        user = os.geteuid()
        monkeypatch.setattr(os, "geteuid", lambda: user + 1) if user else os.seteuid(65534)
        try:
            client = socket.socket()
        finally:
            os.seteuid(user)
        with client:
            client.connect(("127.0.0.1", server.port))
            client.sendall(f"GET {path} HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode())
            answer = client.makefile("rb").read()
        monkeypatch.undo()
        return answer

    server = serve()
    assert b'"code":"forbidden_user"' in as_a_stranger(server, "/v1/filters")
    assert as_a_stranger(server, "/healthz").startswith(b"HTTP/1.1 200")
    assert server.http.get("/v1/filters").status_code == 200
    server.stop()
    assert as_a_stranger(serve(token=TOKEN), "/v1/filters").startswith(b"HTTP/1.1 200")
