"""What a deleted filter leaves in the store's files, and deleting from a store that is full."""

import random
import sqlite3
from contextlib import closing

import numpy as np
import psutil
import pytest

from momentap_service.stores import open_store
from momentap_service.stores.base import Row, Write
from tests.servers import Redis, Server, wait_for
from tests.service.talk import LMS, code


def files(folder):
    """The bytes of the store's files. Redis may remove one while they are read."""
    while True:
        try:
            return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".log")
        except FileNotFoundError:
            pass


def feed(http, name, level):
    """Make a filter whose delay line holds `level`, and return that as it is stored."""
    http.put(f"/v1/filters/{name}", json=LMS).raise_for_status()
    for _ in range(3):
        http.post(f"/v1/filters/{name}/process", json={"x": [level] * 50, "d": [0.1] * 50}).raise_for_status()
    return np.float64(level).tobytes()


def test_sqlite_s_files_forget_a_deleted_filter(serve, tmp_path):
    http = serve().http
    secret, other = feed(http, "private-call", 0.123456789), feed(http, "other", 0.987654321)
    assert secret in files(tmp_path)
    http.delete("/v1/filters/private-call")
    wait_for(lambda: secret not in (found := files(tmp_path)) and b"private-call" not in found, 5)
    assert other in files(tmp_path)


def test_redis_s_log_and_dump_forget_a_deleted_filter(serve, tmp_path):
    with Redis(tmp_path) as redis:
        redis.client.config_set("save", "3600 1", "rdbcompression", "no")
        http = serve(store=redis.url).http
        secret, other = feed(http, "private-call", 0.123456789), feed(http, "other", 0.987654321)
        redis.client.save()
        assert secret in (tmp_path / "dump.rdb").read_bytes()
        http.delete("/v1/filters/private-call")
        wait_for(lambda: secret not in (found := files(tmp_path)) and b"private-call" not in found, 10)
        assert other in files(tmp_path)


def test_no_fragment_stays_in_pages_that_sqlite_has_rearranged(tmp_path):
    rng, names = random.Random(0), list(range(30))
    with closing(open_store(str(tmp_path / "filters.db"), 1)) as store:
        for turn in range(100):
            chosen = rng.sample(names, 10)
            rows = [Row(b"meta", b"<%06d>" % name * rng.randrange(100, 400)) for name in chosen]
            store.write([Write(str(name), 0, row) for name, row in zip(chosen, rows, strict=True)])
            store.write([Write(str(chosen[0]), 0, None)])
            store.erase()
            assert b"<%06d>" % chosen[0] not in (tmp_path / "filters.db").read_bytes()
            names[names.index(chosen[0])] = 30 + turn


def test_what_an_earlier_release_deleted_is_erased(tmp_path):
    path = tmp_path / "filters.db"
    open_store(str(path), 1).close()
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM; PRAGMA secure_delete = OFF")
        db.executescript(f"INSERT INTO filters VALUES ('a', '', '{'secret' * 20_000}', ''); DELETE FROM filters")
    assert b"secret" in files(tmp_path)
    with closing(open_store(str(path), 1)) as store:
        store.erase()
        assert b"secret" not in files(tmp_path)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="limits a running process, as only Linux can")
def test_sqlite_deletes_when_its_files_cannot_grow(tmp_path):
    with Server(tmp_path) as server:
        http, limit = server.http, 4 << 20
        psutil.Process(server.pid).rlimit(psutil.RLIMIT_FSIZE, (limit, limit))
        made = next(n for n in range(999) if not http.put(f"/v1/filters/{n}", json=LMS | {"taps": 4096}).is_success)
        assert made > 2 and [http.delete(f"/v1/filters/{n}").status_code for n in range(made)] == [204] * made
        wait_for(lambda: http.get("/healthz").is_success)
        assert http.put("/v1/filters/new", json=LMS).status_code == 201


def test_redis_over_its_memory_is_unhealthy_from_the_start_and_can_be_freed(serve, tmp_path):
    with Redis(tmp_path) as redis:
        server, empty = serve(store=redis.url), redis.client.info("memory")["used_memory"]
        for name in "ab":
            server.http.put(f"/v1/filters/{name}", json=LMS | {"taps": 100_000}).raise_for_status()
        server.stop()
        redis.client.config_set("maxmemory", empty + (1 << 20))
        http = serve(store=redis.url).http
        assert code(http.get("/healthz")) == code(http.put("/v1/filters/c", json=LMS)) == (503, "store_failed")
        assert [http.delete(f"/v1/filters/{name}").status_code for name in "ab"] == [204, 204]
        wait_for(lambda: http.get("/healthz").is_success)
