import uuid

import pytest

from momentap_service.server import running
from momentap_service.settings import Settings
from tests.relay import Relay


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    """A service in a thread. Its messages are short, so that modest calls are split."""
    store = tmp_path_factory.mktemp("remote") / "filters.db"
    with running(Settings(port=0, store=str(store), token=None, max_message_bytes=1 << 16)) as url:
        yield url


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def relay(url):
    with Relay(int(url.rpartition(":")[2])) as relay:
        yield relay
