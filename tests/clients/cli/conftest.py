from functools import partial

import pytest

from tests.clients.cli.commands import in_process
from tests.servers import Server


@pytest.fixture
def momentap(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    return partial(in_process, capsys)


@pytest.fixture(scope="session")
def cli_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service")) as server:
        yield server
