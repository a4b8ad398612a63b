"""One set of tests for every store, and then those for sharing one."""

import random
import sqlite3
from contextlib import ExitStack, closing

import pytest

from momentap_service.stores import StoreError, open_store
from momentap_service.stores.base import Row, Write
from momentap_service.stores.padding import PAGE_BYTES
from tests.relay import Relay
from tests.servers import Redis, wait_for

ROW, NEWER = Row(b"meta", bytes(range(256)) * 100, b"base"), Row(b"newer", b"\x00")


@pytest.fixture(scope="module")
def redis_process(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as process:
        yield process


@pytest.fixture
def redis(redis_process):
    redis_process.client.flushall()
    return redis_process


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda location, lease=60: stack.enter_context(closing(open_store(str(location), lease)))


@pytest.fixture(params=["sqlite", "redis"])
def location(request, tmp_path):
    return request.getfixturevalue("redis").url if request.param == "redis" else tmp_path / "new" / "filters.db"


def put(store, **rows):
    return store.write([Write(name, store.acquire(name, "").fence, row) for name, row in rows.items()])


def test_rows_are_written_replaced_and_deleted_for_good(opened, location):
    store = opened(location)
    assert store.acquire("never-written", "").row is None
    assert put(store, a=ROW, b=ROW, c=ROW) == [True] * 3
    assert put(store, a=NEWER, b=None) == [True] * 2
    store.probe(100_000)
    store.close()
    store = opened(location)
    assert [store.read(name) for name in "abc"] == [NEWER, None, ROW]
    assert (store.acquire("c", "").row, store.count(), list(store.warnings)) == (ROW, 2, [])


def test_pages_are_in_byte_order(opened, location):
    store = opened(location)
    put(store, **dict.fromkeys(["b", "B", "a.1", "a", "_"], ROW))
    assert store.page("", 3) == [("B", b"meta"), ("_", b"meta"), ("a", b"meta")]
    assert [name for name, _ in store.page("a", 3)] == ["a.1", "b"]


def test_a_file_has_one_server_and_is_private(opened, tmp_path):
    opened(tmp_path / "filters.db")
    (tmp_path / "link.db").symlink_to(tmp_path / "filters.db")
    with pytest.raises(StoreError, match="in use by another server"):
        opened(tmp_path / "link.db")
    assert (tmp_path / "filters.db").stat().st_mode & 0o077 == 0


def test_other_files_are_left_alone(opened, tmp_path):
    (tmp_path / "notes.txt").write_text("precious " * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE filters (coffee)")
    for name, cause in [("notes.txt", "not a database"), ("other.db", "another program")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=cause):
            opened(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_newer_format_is_refused(opened, tmp_path, redis):
    opened(tmp_path / "filters.db").close()
    with closing(sqlite3.connect(tmp_path / "filters.db")) as db:
        db.execute("PRAGMA user_version = 2")
    redis.client.set("momentap:format", 2)
    for location in (tmp_path / "filters.db", redis.url):
        with pytest.raises(StoreError, match="newer momentap"):
            opened(location)


def test_a_deleted_file_takes_no_writes(opened, tmp_path):
    store = opened(tmp_path / "filters.db")
    (tmp_path / "filters.db").unlink()
    with pytest.raises(StoreError):
        put(store, a=ROW)


def test_a_store_that_does_not_persist_is_named_without_its_password(opened, tmp_path):
    with Redis(tmp_path, persist=False) as redis:
        redis.client.config_set("requirepass", "hunter2")
        (warning,) = opened(redis.url.replace("//", "//:hunter2@")).warnings
        assert redis.url in warning and "does not persist" in warning
        with pytest.raises(StoreError) as refused:
            opened(redis.url.replace("//", "//:hunter3@"))
    assert "hunter" not in warning + str(refused.value)


def test_a_filter_is_handed_to_the_replica_that_asked(opened, redis):
    first, second = opened(redis.url), opened(redis.url)
    first.renew(), second.renew()
    old = first.acquire("a", "").fence
    first.write([Write("a", old, ROW)])
    assert second.acquire("a", "session") is None
    unbroken, (wanted,) = first.renew()
    assert (unbroken, wanted.name, wanted.claim) == (True, "a", "session")
    first.release("a", wanted.heir)
    assert first.acquire("a", "") is None
    assert second.acquire("a", "") == (old + 1, ROW)


def test_an_owner_past_its_lease_is_fenced_out(opened, redis):
    paused, other = opened(redis.url, lease=0.05), opened(redis.url)
    paused.renew(), other.renew()
    fence, kept = paused.acquire("a", "").fence, paused.acquire("b", "").fence
    taken = wait_for(lambda: other.acquire("a", ""))
    other.write([Write("a", taken.fence, NEWER)])
    assert paused.write([Write("a", fence, ROW), Write("b", kept, ROW)]) == [False, True]
    assert paused.write([Write("a", fence, None)]) == [False]
    paused.release("a")
    assert not paused.renew().unbroken
    assert (paused.fences(["a", "b"]), other.fences(["a"])) == ([None, kept], [taken.fence])
    assert other.read("a") == NEWER


def test_a_write_that_arrives_late_does_not_undo_a_newer_one(opened, redis):
    store = opened(redis.url)
    fence = store.acquire("a", "").fence
    store._serials = iter([2, 1])
    store.write([Write("a", fence, NEWER)])
    store.write([Write("a", fence, ROW)])
    assert store.read("a") == NEWER


def test_after_a_failover_the_store_s_address_is_followed(opened, redis, tmp_path):
    with Redis(tmp_path / "old") as old, Relay(old.port) as address:
        store = opened(address.url.replace("http", "redis"))
        put(store, a=ROW)
        old.client.replicaof("127.0.0.1", redis.port)
        address.target = redis.port
        with pytest.raises(StoreError, match="read only"):
            store.renew()
        assert put(store, b=ROW) == [True] and redis.client.exists("momentap:filter:b")


def test_sqlite_asks_macos_to_reach_the_disk(opened, tmp_path):
    assert opened(tmp_path / "filters.db")._value("PRAGMA fullfsync") == 1


@pytest.mark.parametrize("longest", [9000, 300_000])
def test_sqlite_logs_a_row_once_however_its_length_varies(opened, tmp_path, longest):
    store, rng, log = opened(tmp_path / "filters.db"), random.Random(0), tmp_path / "filters.db-wal"
    put(store, a=Row(b"meta", rng.randbytes(longest)))
    for _ in range(20):
        before, row = log.stat().st_size, Row(b"meta", rng.randbytes(rng.randint(longest * 2 // 3, longest)))
        put(store, a=row)
        assert store.read("a") == row and log.stat().st_size - before < longest + 2 * PAGE_BYTES
