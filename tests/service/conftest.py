"""Servers for the service's tests. Those that need no process get a thread, which starts sooner."""

import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from momentap_service.server import running
from momentap_service.settings import Settings
from tests.servers import Server
from tests.service.talk import LMS


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service")) as server:
        yield server
        assert "Traceback" not in server.log


@pytest.fixture
def name(shared_server):
    """A new LMS filter on the shared server."""
    name = uuid.uuid4().hex
    shared_server.http.put(f"/v1/filters/{name}", json=LMS).raise_for_status()
    return name


@pytest.fixture
def serve(tmp_path):
    """Start a server in a thread, with these settings."""
    with ExitStack() as stack:

        def start(**settings):
            own = stack.enter_context(ExitStack())
            settings = {"port": 0, "store": str(tmp_path / "filters.db")} | settings
            url = own.enter_context(running(Settings(**settings))).replace("0.0.0.0", "127.0.0.1")
            headers = {"Authorization": f"Bearer {settings['token']}"} if "token" in settings else {}
            http = httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)
            own.enter_context(http)
            ws_url, port = url.replace("http", "ws"), http.base_url.port
            return SimpleNamespace(url=url, ws_url=ws_url, port=port, http=http, headers=headers, stop=own.close)

        yield start
