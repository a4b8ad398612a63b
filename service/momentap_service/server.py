"""Running the service: in the foreground until a signal, or in a thread for the length of a block."""

import gc
import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from fastapi import APIRouter

from momentap.errors import MomentapError
from momentap_service import kernels
from momentap_service.http.app import create_app
from momentap_service.service import Service
from momentap_service.settings import Settings
from momentap_service.stores import open_store
from momentap_service.transport.server import Server, listen
from momentap_service.workers import log

SWITCH_SECONDS = 0.0005
"""A thread that is busy in Python must give the event loop its turn well within a frame's time."""


def serve(settings: Settings, routers: Sequence[APIRouter] = ()) -> None:
    """Serve until SIGINT or SIGTERM, and then save everything."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(settings.log_level.upper())
    _allow_many_sockets()
    sys.setswitchinterval(SWITCH_SECONDS)
    with _opened(settings, routers) as (service, server):
        # uvicorn raises its signal again once it has stopped; these handlers keep the exit orderly.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        if service.registry.lease.store:  # A replica loads its kernels before it is healthy, and not during a failover.
            service.kernels.warm_up(kernels.DEFAULT)
        service.kernels.pending += kernels.USUAL
        gc.freeze()  # A full collection would otherwise walk every imported library, and stall each stream.
        server.run_until_stopped()
    if not service.saved_everything:
        raise MomentapError("stopped, but the store failed, so the newest samples were not saved")


@contextmanager
def running(settings: Settings, routers: Sequence[APIRouter] = ()) -> Iterator[str]:
    """Serve from a thread, and give the URL. Port 0 takes any free port."""
    with _opened(settings, routers) as (_, server):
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
def _opened(settings: Settings, routers: Sequence[APIRouter]) -> Iterator[tuple[Service, Server]]:
    password = settings.store_password.get_secret_value() if settings.store_password else None
    with closing(open_store(settings.store, settings.lease_seconds, password)) as store, listen(settings) as listener:
        for warning in store.warnings:
            log.warning("%s", warning)
        service = Service(settings, store)
        yield service, Server(create_app(service, routers), settings, listener, store.description, service.stopping)


def _allow_many_sockets() -> None:
    """The usual soft limit of 1,024 descriptors is below the default limits on streams and viewers."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
