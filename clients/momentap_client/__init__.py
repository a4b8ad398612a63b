"""Filters that live in a momentap service, and the command line.

    with connect("http://127.0.0.1:8000", "room", taps=64) as f:
        y, e = f.process(x, d)

Names load on first use, so that `momentap --help` pays for none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from momentap.wire import ServiceError
    from momentap_client.remote.asynchronous import AsyncRemoteFilter, connect_async
    from momentap_client.remote.blocking import RemoteFilter, connect

__all__ = ["AsyncRemoteFilter", "RemoteFilter", "ServiceError", "connect", "connect_async"]

_HOMES = {
    "AsyncRemoteFilter": "momentap_client.remote.asynchronous",
    "connect_async": "momentap_client.remote.asynchronous",
    "RemoteFilter": "momentap_client.remote.blocking",
    "connect": "momentap_client.remote.blocking",
    "ServiceError": "momentap.wire",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'momentap_client' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
