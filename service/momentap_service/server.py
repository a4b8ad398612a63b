"""Running the service: in the foreground until a signal, or in a thread for the length of a block."""

import gc
import logging
import math
import signal
import socket
import ssl
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import uvicorn
from fastapi import APIRouter

from momentap.errors import MomentapError
from momentap.filter import Filter
from momentap_service.http.app import create_app
from momentap_service.service import Service
from momentap_service.settings import Settings
from momentap_service.stores import open_store
from momentap_service.transport.http import HttpConnection
from momentap_service.transport.websocket import Connection

log = logging.getLogger("momentap")

GRACE_SECONDS = 2
"""How long calls in progress may take once the server is told to stop."""


class Server(uvicorn.Server):
    def __init__(self, service: Service, routers: Sequence[APIRouter], listener: socket.socket) -> None:
        self.service, self.listener, settings = service, listener, service.settings
        self.settled = threading.Event()
        """It has started, or failed to."""
        host, port = listener.getsockname()[:2]
        self.url = f"http{'s' if settings.tls_certificate else ''}://{f'[{host}]' if ':' in host else host}:{port}"
        config = uvicorn.Config(
            create_app(service, routers),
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
        log.info("serving %s from the store %s", self.url, self.service.storage.store.description)
        self.settled.set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("stopping")
        self.service.stopping.set()
        await super().shutdown(sockets)


def serve(settings: Settings, routers: Sequence[APIRouter] = ()) -> None:
    """Serve until SIGINT or SIGTERM, and then save everything."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(settings.log_level.upper())
    _allow_many_sockets()
    # A thread that is busy in Python must give the event loop its turn well within a frame's time.
    sys.setswitchinterval(0.0005)
    with _opened(settings, routers) as server:
        # uvicorn raises its signal again once it has stopped; these handlers keep the exit orderly.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        if server.service.registry.lease.store:
            Filter(taps=64).report()  # A replica loads its kernels before it is healthy, and not during a failover.
        gc.freeze()  # A full collection would otherwise walk every imported library, and stall each stream.
        server.run_until_stopped()
    if not server.service.saved_everything:
        raise MomentapError("stopped, but the store failed, so the newest samples were not saved")


@contextmanager
def running(settings: Settings, routers: Sequence[APIRouter] = ()) -> Iterator[str]:
    """Serve from a thread, and give the URL. Port 0 takes any free port."""
    with _opened(settings, routers) as server:
        thread = threading.Thread(target=server.run_until_stopped, name="momentap-server", daemon=True)
        thread.start()
        try:
            server.settled.wait()
            if not server.started:
                raise MomentapError("the server did not start")
            yield server.url
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def _opened(settings: Settings, routers: Sequence[APIRouter]) -> Iterator[Server]:
    with closing(open_store(settings.store, settings.lease_seconds)) as store, _listen(settings) as listener:
        for warning in store.warnings:
            log.warning("%s", warning)
        yield Server(Service(settings, store), routers, listener)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise MomentapError(f"cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
    if sys.platform == "linux":  # Accepted sockets inherit this, which ends an HTTP client that takes no data.
        patience = round(1000 * settings.client_timeout_seconds)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, patience)
    return listener


def _allow_many_sockets() -> None:
    """The usual soft limit of 1,024 descriptors is below the default limits on streams and viewers."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
