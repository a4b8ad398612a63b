"""Who may come in: the Host and Origin checks, and the token or else the user, for HTTP and WebSocket alike."""

import hashlib
import hmac
import os
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from momentap.wire import TOKEN_SUBPROTOCOL, ServiceError
from momentap_service.http import peer
from momentap_service.http.problems import problem_response
from momentap_service.settings import Settings, is_loopback

_PUBLIC_PAGES = ("/", "/docs", "/healthz", "/favicon.ico")
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip", "true-client-ip")
"""How the names of the headers begin that reverse proxies and tunnels add."""


class AccessControl:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._token = _digest(settings.token.get_secret_value().encode()) if settings.token else None
        self._knows_users = self._token is None and peer.owners_are_known()
        self._origins = {origin.rstrip("/") for origin in settings.allowed_origins}
        self._hosts = {_split(host)[0] for host in settings.allowed_hosts}
        # A server on the network has names that it cannot know; there the token is what stops a rebound name.
        self._any_host = "*" in self._hosts or not (self._hosts or is_loopback(settings.host))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            connection = HTTPConnection(scope)
            try:
                self._check_place(connection)
                if not _is_public(scope):
                    self._check_token(connection) if self._token else self._check_local(connection)
            except ServiceError as error:
                await problem_response(connection, error)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _check_place(self, connection: HTTPConnection) -> None:
        """Keep other sites' pages out: they can send requests here, but cannot choose these two headers."""
        host, origin = connection.headers.get("host"), connection.headers.get("origin")
        name, port = _split(host or "")
        is_probe = self._token is not None and connection.scope["path"] == "/healthz"
        if not (host is None or self._any_host or is_probe or is_loopback(name) or name in self._hosts):
            detail = f"the Host {host!r:.100} is not this server's: add it to MOMENTAP_ALLOWED_HOSTS"
            raise ServiceError("forbidden_host", detail)
        if origin is None or origin.lower() in self._origins or "*" in self._origins:
            return
        page, page_port = _split(origin.partition("://")[2])
        if not (page and page_port == port and (page == name or (is_loopback(page) and is_loopback(name)))):
            detail = f"pages from {origin!r:.100} may not use this server: add it to MOMENTAP_ALLOWED_ORIGINS"
            raise ServiceError("forbidden_origin", detail)

    def _check_local(self, connection: HTTPConnection) -> None:
        """With no token, all that vouches for a caller is that it is on this machine, and is the server's user."""
        remedy = "and this server has no token: start it with MOMENTAP_TOKEN set to a long secret"
        if any(header.startswith(_PROXY_HEADERS) for header in connection.headers):
            raise ServiceError("forbidden_proxy", f"the request came through a proxy, so from anyone, {remedy}")
        client, server = connection.scope["client"], connection.scope["server"]
        if self._knows_users and not (client and server and peer.owner(client, server) in (0, os.geteuid())):
            raise ServiceError("forbidden_user", f"the request is not from the server's own user, {remedy}")

    def _check_token(self, connection: HTTPConnection) -> None:
        # Digests have one length, so the comparison does not reveal even the token's.
        if not hmac.compare_digest(_digest(_offered_token(connection)), self._token or b""):
            raise ServiceError("unauthorized", "the token is missing or wrong: send Authorization: Bearer TOKEN")


def _is_public(scope: Scope) -> bool:
    path = scope["path"]
    return scope.get("method") in ("GET", "HEAD") and (path in _PUBLIC_PAGES or path.startswith("/static/"))


def _offered_token(connection: HTTPConnection) -> bytes:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip().encode("latin-1")
    for subprotocol in connection.scope.get("subprotocols", ()):
        if subprotocol.startswith(TOKEN_SUBPROTOCOL):
            try:
                return bytes.fromhex(subprotocol.removeprefix(TOKEN_SUBPROTOCOL))
            except ValueError:
                break
    return b""


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()


def _split(authority: str) -> tuple[str, int | None]:
    """The host and port in `host[:port]`. Anything else has no host."""
    try:
        parts = urlsplit(f"//{authority}")
        if parts.netloc == authority and "@" not in authority:
            return parts.hostname or "", parts.port
    except ValueError:
        pass
    return "", None
