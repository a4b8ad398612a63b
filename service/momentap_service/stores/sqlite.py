"""The default store: one SQLite file, used by one server."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from momentap_service.stores.base import FORMAT, Row, Store, StoreError, Write
from momentap_service.stores.padding import PAGE_BYTES, padded, unpadded

_APPLICATION_ID = int.from_bytes(b"mtap")

_MAX_IDLE_LOG_BYTES = 64 << 20
"""The write-ahead log is cut back to this after a burst of large writes."""
_PATIENCE_SECONDS = 1
_LOG_PAGES, _LOG_ROWS = 1000, 8
"""The log is copied to the main file at this many pages, or if later at this many versions of the longest row."""
_GROWTH_BYTES = 1 << 19
"""How far the store may grow in its log before the main file has to follow."""
_INCREMENTAL = 2
"""The mode of `auto_vacuum` in which free pages can be given back to the disk."""

# `meta` comes before the large columns, so that a listing does not walk their overflow pages.
# Long pages halve the work of writing a snapshot.
_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA auto_vacuum = {_INCREMENTAL};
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
_SIZE = "SELECT total(length(meta) + length(snapshot) + length(base)) FROM filters WHERE name = ?"
_WRITE = """INSERT INTO filters VALUES (?, ?, ?, ?) ON CONFLICT (name)
DO UPDATE SET meta = excluded.meta, snapshot = excluded.snapshot, base = excluded.base"""


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self.description = str(self._path)
        self._reserve, self._reserve_bytes = Path(f"{self._path}.reserve"), 0
        self._must_erase = True  # The last server may have died just after a deletion.
        with self._errors(), ExitStack() as opened:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if not self._path.exists():
                self._path.touch(0o600)  # Delay lines hold recent input.
            self._lock_out_others(opened.enter_context(_connect(f"{self._path}.lock", patience=0)))
            self._db = opened.enter_context(_connect(str(self._path), patience=_PATIENCE_SECONDS))
            try:
                self._prepare()
            except sqlite3.OperationalError:  # Even reading needs a new file, for which a full disk has no room.
                self._reserve.unlink(missing_ok=True)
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
        # On macOS, a plain fsync stops at the drive's cache.
        self._db.executescript("PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        self._db.execute(f"PRAGMA journal_size_limit = {_MAX_IDLE_LOG_BYTES}")
        if self._value("PRAGMA auto_vacuum") != _INCREMENTAL:
            # The first release left deleted rows in free pages. If this finds no room, the next start tries again.
            with suppress(sqlite3.DatabaseError):
                self._db.executescript(f"PRAGMA auto_vacuum = {_INCREMENTAL}; VACUUM")

    def read(self, name: str) -> Row | None:
        with self._errors():
            try:
                found = self._db.execute(_READ, (name,)).fetchone()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
                    raise
                return Row(b"", b"")  # Its pages are damaged, which spoils this filter alone.
        if not found:
            return None
        meta, snapshot, base = (column or b"" for column in found)
        return Row(unpadded(meta), snapshot, base)

    def write(self, writes: Sequence[Write]) -> list[bool]:
        if sizes := [row.size for _, _, row in writes if row]:
            self._prepare_to_write(sizes)
            self._commit(writes)
        else:
            self._even_when_full(lambda: self._commit(writes))
            with suppress(StoreError):  # The deletion stands, and this is tried again.
                self.erase()
        return [True] * len(writes)

    def erase(self) -> None:
        """A deletion has zeroed the row's pages, but only in the log, which also holds its earlier versions."""
        if self._must_erase:
            self._even_when_full(self._shrink)

    def page(self, after: str, limit: int) -> list[tuple[str, bytes]]:
        with self._errors():
            return [(name, unpadded(meta or b"")) for name, meta in self._db.execute(_PAGE, (after, limit))]

    def count(self) -> int:
        with self._errors():
            return self._value("SELECT count(*) FROM filters")

    def probe(self, size: int) -> None:
        self._prepare_to_write([size])
        with self._transaction():
            self._db.execute("INSERT INTO probe VALUES (zeroblob(?))", (size,))
        with self._transaction():
            self._db.execute("DELETE FROM probe")
        self._must_erase = True

    def close(self) -> None:
        self._opened.close()

    def _commit(self, writes: Sequence[Write]) -> None:
        with self._transaction():
            for name, _, row in writes:
                if row is None:
                    self._db.execute("DELETE FROM filters WHERE name = ?", (name,))
                    self._must_erase = True
                else:
                    (stored_bytes,) = self._db.execute(_SIZE, (name,)).fetchone()
                    self._db.execute(_WRITE, (name, padded(name, row, stored_bytes), row.snapshot, row.base))

    def _prepare_to_write(self, sizes: list[int]) -> None:
        """Hold back, in a file of its own, the room that a deletion would need after these rows.

        That is the growth which is still only in the log, and a log of the longest row's pages as they are zeroed.
        """
        needed = 2 * _GROWTH_BYTES + sum(sizes) + max(sizes) + 2 * PAGE_BYTES * len(sizes)
        with self._errors():
            if self._value("PRAGMA page_count") * PAGE_BYTES > self._path.stat().st_size + _GROWTH_BYTES:
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            if needed > self._reserve_bytes:
                with self._reserve.open("ab") as reserve:
                    reserve.write(bytes(max(needed - reserve.tell(), 0)))
                self._reserve_bytes = needed
            pages = min(_LOG_ROWS * max(sizes), _MAX_IDLE_LOG_BYTES) // PAGE_BYTES
            self._db.execute(f"PRAGMA wal_autocheckpoint = {max(pages, _LOG_PAGES)}")

    def _even_when_full(self, free: Callable[[], None]) -> None:
        try:
            free()
        except StoreError:
            with self._errors():
                self._reserve.unlink(missing_ok=True)
            self._reserve_bytes = 0
            with suppress(StoreError):
                self._empty_log()
            free()

    def _shrink(self) -> None:
        with self._errors(), suppress(sqlite3.DatabaseError):  # It needs room, and undamaged pages, but erases nothing.
            self._db.executescript("PRAGMA incremental_vacuum")
        self._must_erase = not self._empty_log()

    def _empty_log(self) -> bool:
        """False if a reader, such as a backup, still needs it. Waiting for that would hold up every write."""
        with self._errors():
            self._db.execute("PRAGMA busy_timeout = 0")
            try:
                return not self._value("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {1000 * _PATIENCE_SECONDS}")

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
