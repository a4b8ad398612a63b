"""The default store: one SQLite file, used by one server."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from momentap_service.stores.base import FORMAT, Row, Store, StoreError, Write

_APPLICATION_ID = int.from_bytes(b"mtap")

_MAX_IDLE_LOG_BYTES = 64 << 20
"""The write-ahead log is cut back to this after a burst of large writes."""

# `meta` comes before the large columns, so that a listing does not walk their overflow pages.
# Long pages halve the work of writing a snapshot.
_SCHEMA = f"""
PRAGMA page_size = 16384;
BEGIN;
CREATE TABLE filters (name TEXT PRIMARY KEY, meta BLOB NOT NULL, snapshot BLOB NOT NULL, base BLOB NOT NULL);
CREATE TABLE probe (filler BLOB);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""

# The casts keep a column of the wrong type a fault of its own row.
_READ = "SELECT CAST(meta AS BLOB), CAST(snapshot AS BLOB), CAST(base AS BLOB) FROM filters WHERE name = ?"
_PAGE = "SELECT name, CAST(meta AS BLOB) FROM filters WHERE name > ? ORDER BY name LIMIT ?"
_WRITE = """INSERT INTO filters VALUES (?, ?, ?, ?) ON CONFLICT (name)
DO UPDATE SET meta = excluded.meta, snapshot = excluded.snapshot, base = excluded.base"""


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self.description = str(self._path)
        with self._errors(), ExitStack() as opened:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if not self._path.exists():
                self._path.touch(0o600)  # Delay lines hold recent input.
            self._lock_out_others(opened.enter_context(_connect(f"{self._path}.lock", patience=0)))
            self._db = opened.enter_context(_connect(str(self._path), patience=1))
            self._prepare()
            self._file = self._path.stat()
            self._opened = opened.pop_all()

    def _lock_out_others(self, lock: sqlite3.Connection) -> None:
        """Hold a lock that dies with the process. It has its own file, so backups can read the store."""
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise StoreError(
                f"the store {self._path} is in use by another server: stop it, or give another --store"
            ) from None

    def _prepare(self) -> None:
        if not self._value("SELECT count(*) FROM sqlite_master"):
            self._db.executescript(_SCHEMA)
        if self._value("PRAGMA application_id") != _APPLICATION_ID:
            raise StoreError(f"{self._path} is another program's database, not a momentap store")
        if (found := self._value("PRAGMA user_version")) > FORMAT:
            raise StoreError(f"the store {self._path} has format {found}, from a newer momentap: upgrade")
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        self._db.execute(f"PRAGMA journal_size_limit = {_MAX_IDLE_LOG_BYTES}")

    def read(self, name: str) -> Row | None:
        with self._errors():
            try:
                found = self._db.execute(_READ, (name,)).fetchone()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
                    raise
                return Row(b"", b"")  # Its pages are damaged, which spoils this filter alone.
        return Row(*(column or b"" for column in found)) if found else None

    def write(self, writes: Sequence[Write]) -> list[bool]:
        with self._transaction():
            for name, _, row in writes:
                if row is None:
                    self._db.execute("DELETE FROM filters WHERE name = ?", (name,))
                else:
                    self._db.execute(_WRITE, (name, *row))
        return [True] * len(writes)

    def page(self, after: str, limit: int) -> list[tuple[str, bytes]]:
        with self._errors():
            return [(name, meta or b"") for name, meta in self._db.execute(_PAGE, (after, limit))]

    def count(self) -> int:
        with self._errors():
            return self._value("SELECT count(*) FROM filters")

    def probe(self, size: int) -> None:
        with self._transaction():
            self._db.execute("INSERT INTO probe VALUES (zeroblob(?))", (size,))
        with self._transaction():
            self._db.execute("DELETE FROM probe")

    def close(self) -> None:
        self._opened.close()

    def _value(self, query: str) -> int:
        return int(self._db.execute(query).fetchone()[0])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._errors():
            # SQLite would go on writing to a deleted file, which the next start could not find.
            if not os.path.samestat(self._file, self._path.stat()):
                raise StoreError(f"the store {self._path} was replaced while the server was running")
            with self._db:
                yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"the store {self._path} failed: {error}") from error


def _connect(path: str, patience: float) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=patience, check_same_thread=False))
