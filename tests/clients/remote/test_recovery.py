"""Whatever breaks, the output is that of an unbroken run, or there is an error that says so."""

import random
import shutil
import time

import pytest
from numpy.testing import assert_array_equal

import momentap as mt
from momentap_client import ServiceError, connect
from momentap_service.server import running
from momentap_service.settings import Settings
from tests.filters.signals import system
from tests.servers import Server, free_port, wait_for
from tests.writers import CONFIG, writing

X, D, H = system(5000, 32)


def test_kill_9_during_pipelined_streaming(tmp_path):
    rng = random.Random(0)
    with Server(tmp_path) as server, writing(server.url) as crowd:
        for _ in range(3):
            time.sleep(rng.uniform(0, 1.2))
            server.restart()
            crowd.carry_on()
    assert "Traceback" not in server.log


def test_connections_cut_with_answers_in_flight(relay, name):
    rng = random.Random(0)
    with writing(relay.url, prefix=name) as crowd:
        for cut in range(16):
            time.sleep(rng.uniform(0, 0.15))
            relay.cut(half_open=cut % 2)
            if cut % 4:  # The others come during the recovery.
                crowd.carry_on()
    assert relay.lost


@pytest.mark.parametrize(
    "answer, change",
    [
        (b'"request":"retune"', lambda f: f.retune(step=0.001)),
        (b'"request":"save"', lambda f: f.reset()),
        (b"HTTP/1.1 200", lambda f: f.reset()),
        (b'"hello"', lambda f: f.reset()),
        (b"HTTP/1.1 200", lambda f: setattr(f, "weights", H)),
    ],
)
def test_the_answer_to_a_change_is_lost(relay, name, answer, change):
    local = mt.Filter(**CONFIG)
    with connect(relay.url, name, **CONFIG) as f:
        assert_array_equal(f.process(X, D), local.process(X, D))
        relay.fatal_answer = answer
        change(f), change(local)
        assert_array_equal(f.process(X, D), local.process(X, D))
    assert relay.fatal_answer is None


def test_refusals_by_a_proxy_or_a_stopping_server_are_waited_out(relay, name):
    relay.refusals += [500, 502, 503, 504]
    with connect(relay.url, name, **CONFIG) as f:
        relay.refusals += [500, 503]
        assert f.process(1, 2) == (0, 2)
    assert not relay.refusals


def test_a_connection_that_goes_silent_is_replaced(relay, name):
    local = mt.Filter(**CONFIG)
    connect(relay.url, name, **CONFIG).close()
    with connect(relay.url, name, timeout=2) as f:
        assert_array_equal(f.process(X, D), local.process(X, D))
        relay.silence()
        assert_array_equal(f.process(X, D), local.process(X, D))


@pytest.fixture
def serve(tmp_path):
    """Serve for the length of a block, always on one port."""
    port = free_port()
    return lambda folder="store": running(Settings(port=port, store=str(tmp_path / folder / "filters.db"), token=None))


def test_a_call_that_timed_out_can_be_made_again(serve):
    local = mt.Filter(**CONFIG)
    with serve() as url:
        f = connect(url, "a", timeout=2, **CONFIG)
        assert_array_equal(f.process(X, D), local.process(X, D))
    with pytest.raises(ServiceError, match="cannot reach"):
        f.process(X, D)
    with serve(), f:
        assert_array_equal(f.process(X, D), local.process(X, D))


def test_closing_says_when_it_could_not_save(relay, name):
    connect(relay.url, name, **CONFIG).close()
    f = connect(relay.url, name, timeout=2)
    f.process(0, 0)
    f.save()
    relay.target, relay.fatal_answer = free_port(), b'"confirm"'
    f.process(0, 0)
    wait_for(lambda: not relay.fatal_answer)
    time.sleep(2.7)  # The client gives up while no call is there to be told.
    with pytest.raises(ServiceError, match="cannot reach"):
        f.close()


def test_a_store_that_went_back_in_time_is_an_error(serve, tmp_path):
    with serve() as url:
        f = connect(url, "a", **CONFIG)
        f.process(X, D)
    shutil.copytree(tmp_path / "store", tmp_path / "backup")
    with serve():
        f.process(X, D)
        f.save()
    with serve("backup"), f, pytest.raises(ServiceError, match="lost data"):
        f.process(X, D)
