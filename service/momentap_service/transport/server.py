"""uvicorn's server, set up with this package's connections."""

import math
import socket
import ssl
import sys
import threading
from asyncio import Event

import uvicorn
from starlette.types import ASGIApp

from momentap.errors import MomentapError
from momentap_service.settings import Settings
from momentap_service.transport.http import HttpConnection
from momentap_service.transport.websocket import Connection
from momentap_service.workers import log

GRACE_SECONDS = 2
"""How long calls in progress may take once the server is told to stop."""


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, settings: Settings, listener: socket.socket, store: str, stopping: Event) -> None:
        self.listener, self._store, self._stopping = listener, store, stopping
        self.settled = threading.Event()
        """It has started, or failed to."""
        host, port = listener.getsockname()[:2]
        self.url = f"http{'s' if settings.tls_certificate else ''}://{f'[{host}]' if ':' in host else host}:{port}"
        config = uvicorn.Config(
            app,
            workers=1,  # Left out, WEB_CONCURRENCY would split the filters between processes.
            lifespan="on",
            http=HttpConnection,
            timeout_keep_alive=math.ceil(settings.client_timeout_seconds),
            ws=Connection,
            ws_max_size=settings.max_message_bytes,
            ws_per_message_deflate=False,  # It would cost more than the filtering, and gain little.
            ws_ping_timeout=settings.client_timeout_seconds,
            timeout_graceful_shutdown=GRACE_SECONDS,
            proxy_headers=False,
            server_header=False,
            log_config=None,
            log_level="warning",  # At debug, websockets would log the headers, and so the token.
            access_log=False,
            ssl_certfile=settings.tls_certificate,
            ssl_keyfile=settings.tls_key,
        )
        try:
            config.load()
        except (ssl.SSLError, FileNotFoundError) as error:
            raise MomentapError(f"the TLS certificate or its key cannot be used: {error}") from None
        super().__init__(config)

    def run_until_stopped(self) -> None:
        try:
            self.run([self.listener])
        finally:
            self.settled.set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        log.info("serving %s from the store %s", self.url, self._store)
        self.settled.set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("stopping")
        self._stopping.set()
        await super().shutdown(sockets)


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise MomentapError(f"cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
    if sys.platform == "linux":  # Accepted sockets inherit this, which ends an HTTP client that takes no data.
        milliseconds = round(1000 * settings.client_timeout_seconds)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener
