"""A store in Redis or Valkey, shared by replicas. Each decision on ownership is one script, run in the store.

| Key, after `momentap:` | Holds |
|---|---|
| `filter:NAME` | the row, and its `owner`, `fence` and the `serial` of its last write |
| `names` | the names of the stored filters, in order |
| `lease:REPLICA` | nothing; it expires unless the replica renews it |
| `wanted:REPLICA` | requests for that replica's filters |
| `fence`, `format` | the newest fencing token; the layout's version |
| `deleted`, `erased`, `erasing` | a count of deletions; its value at the files' last rewrite; who rewrites next |
"""

import itertools
import secrets
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from momentap_service.stores.base import FORMAT, Grant, Renewal, Row, SharedStore, StoreError, Wanted, Write
from momentap_service.workers import log

ERASE_SECONDS = 10
"""The least time between two rewrites of the store's files, each of which writes every filter."""

# Over `maxmemory`, Redis lets a script go on if its first write cannot take memory. Owning a filter and deleting it
# must work then.
_EVEN_WHEN_FULL = "redis.call('DEL', 'momentap:probe')"

_FORMAT = """
redis.call('SET', 'momentap:format', ARGV[2], 'NX')
return redis.call('GET', 'momentap:format')
"""

_ACQUIRE = """
local me, name, claim, lease = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local key = 'momentap:filter:' .. name
local owner = redis.call('HGET', key, 'owner')
if owner and owner ~= me and redis.call('EXISTS', 'momentap:lease:' .. owner) == 1 then
  redis.call('HSET', 'momentap:wanted:' .. owner, name, me .. ' ' .. claim)
  redis.call('PEXPIRE', 'momentap:wanted:' .. owner, lease)
  return 0
end
local fence = redis.call('INCR', 'momentap:fence')
redis.call('HSET', key, 'owner', me, 'fence', fence, 'serial', 0)
if redis.call('HEXISTS', key, 'meta') == 0 then redis.call('EXPIRE', key, 3600) end
return fence
"""

# A write that timed out can still arrive after a later one; the serial number makes it harmless.
# The rows are set outside the script, because passing them through Lua would copy and hash every byte.
_WRITE = """
local me, serial, name, fence = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local key, draft = 'momentap:filter:' .. name, 'momentap:draft'
local held = redis.call('HMGET', key, 'owner', 'fence', 'serial')
local mine = held[1] == me and held[2] == fence
if mine and serial > tonumber(held[3]) then
  redis.call('HSET', draft, 'owner', me, 'fence', fence, 'serial', ARGV[2])
  redis.call('RENAME', draft, key)
  if redis.call('HEXISTS', key, 'meta') == 1 then
    redis.call('ZADD', 'momentap:names', 0, name)
  else
    redis.call('ZREM', 'momentap:names', name)
    redis.call('INCR', 'momentap:deleted')
    redis.call('EXPIRE', key, 3600)
  end
end
redis.call('DEL', draft)
return mine and 1 or 0
"""

_RELEASE = """
local me, name, heir = ARGV[1], ARGV[2], ARGV[3]
local key = 'momentap:filter:' .. name
redis.call('HDEL', 'momentap:wanted:' .. me, name)
if redis.call('HGET', key, 'owner') == me then
  redis.call('HDEL', key, 'owner', 'fence', 'serial')
  if heir ~= '' and redis.call('EXISTS', key) == 1 then redis.call('HSET', key, 'owner', heir) end
end
"""

_BEGIN_ERASING = """
local deleted = redis.call('GET', 'momentap:deleted')
local due = deleted and deleted ~= redis.call('GET', 'momentap:erased')
return due and redis.call('SET', 'momentap:erasing', ARGV[1], 'NX', 'EX', ARGV[2]) and deleted
"""
_END_ERASING = "redis.call('SET', 'momentap:erased', ARGV[2])"

_RENEW = """
local lease, inbox = 'momentap:lease:' .. ARGV[1], 'momentap:wanted:' .. ARGV[1]
local unbroken, wanted = redis.call('EXISTS', lease), redis.call('HGETALL', inbox)
redis.call('SET', lease, '', 'PX', ARGV[2])
redis.call('DEL', inbox)
return {unbroken, wanted}
"""


def _key(name: str) -> str:
    return f"momentap:filter:{name}"


class RedisStore(SharedStore):
    def __init__(self, url: str, lease_seconds: float, password: str | None = None) -> None:
        self.lease_seconds = lease_seconds
        self._lease_ms = round(1000 * lease_seconds)
        self._me = secrets.token_hex(8)
        self._serials = itertools.count(1)
        self._erasing = self._erase_in_steps()
        try:
            parts = urlsplit(url)
            self.description = f"{parts.scheme}://{parts.hostname}:{parts.port or 6379}{parts.path}"
            # Every command here is safe to repeat, and one retry replaces a connection that a restart broke.
            self._redis: Any = redis.Redis.from_url(
                url,
                password=password,
                socket_timeout=4,
                socket_connect_timeout=2,
                retry=Retry(NoBackoff(), 1),
                protocol=2,
            )
        except ValueError:  # Its message may quote a part of the password.
            raise StoreError("the store's URL is not of the form redis://:PASSWORD@HOST:PORT/DB") from None
        with self._errors():
            if (found := int(self._run(_FORMAT, FORMAT))) > FORMAT:
                raise StoreError(f"the store {self.description} has format {found}, from a newer momentap")
            self.warnings = list(self._risks())

    def _risks(self) -> Iterator[str]:
        store = f"the store {self.description}"
        try:
            options = self._redis.config_get("append*") | self._redis.config_get("maxmemory-policy")
        except redis.ResponseError:
            yield f"{store} does not say whether it persists: it needs appendonly yes and appendfsync always"
            return
        if (options.get("appendonly"), options.get("appendfsync")) != ("yes", "always"):
            yield f"{store} does not persist every write: set appendonly yes and appendfsync always"
        if options.get("maxmemory-policy", "").startswith("allkeys"):
            yield f"{store} may evict filters: set maxmemory-policy noeviction"

    def read(self, name: str) -> Row | None:
        with self._errors():
            columns = self._redis.hmget(_key(name), Row._fields)
        return Row(*(column or b"" for column in columns)) if any(columns) else None

    def acquire(self, name: str, claim: str) -> Grant | None:
        fence = self._run(_ACQUIRE, name, claim, self._lease_ms)
        return Grant(fence, self.read(name)) if fence else None

    def write(self, writes: Sequence[Write]) -> list[bool]:
        serial = next(self._serials)
        if not any(row for _, _, row in writes):  # A full store refuses every transaction.
            return [bool(self._run(_WRITE, serial, name, fence)) for name, fence, _ in writes]
        with self._errors(), self._redis.pipeline(transaction=True) as batch:
            for name, fence, row in writes:
                if row is None:
                    batch.delete("momentap:draft")
                else:
                    batch.hset("momentap:draft", mapping=row._asdict())
                batch.eval(_WRITE, 0, self._me, serial, name, fence)
            return [bool(mine) for mine in batch.execute()[1::2]]

    def erase(self) -> None:
        try:
            with self._errors():
                next(self._erasing)
        except StoreError:
            self._erasing = self._erase_in_steps()
            raise

    def _erase_in_steps(self) -> Iterator[None]:
        """Have Redis write its files anew after deletions. They stay due until that has been seen to succeed."""
        while True:
            deleted = self._run(_BEGIN_ERASING, ERASE_SECONDS)
            yield  # Meanwhile the replica that deleted a filter also releases its name.
            try:
                if deleted and (yield from self._rewrite_files()):
                    self._run(_END_ERASING, deleted)
            except redis.ResponseError as error:
                log.warning(
                    "deleted filters stay in the files of %s until it rewrites them: %s", self.description, error
                )

    def _rewrite_files(self) -> Generator[None, None, bool]:
        before = yield from self._at_rest()
        files = {"BGREWRITEAOF": "aof_last_bgrewrite_status"} if before["aof_enabled"] else {}
        with suppress(redis.ResponseError):  # Hosted stores hide their settings.
            files |= {"BGSAVE": "rdb_last_bgsave_status"} if self._redis.config_get("save").get("save") else {}
        for command, status in files.items():
            self._redis.execute_command(command)
            after = yield from self._at_rest()
            if (after[status], after["run_id"]) != ("ok", before["run_id"]):
                return False
        return True

    def _at_rest(self) -> Generator[None, None, dict[str, Any]]:
        """Wait until no file is being written in the background, and return the server's INFO."""
        while True:
            info: dict[str, Any] = self._redis.info()
            if not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"] or info["rdb_bgsave_in_progress"]):
                return info
            yield

    def page(self, after: str, limit: int) -> list[tuple[str, bytes]]:
        with self._errors():
            names = [n.decode() for n in self._redis.zrangebylex("momentap:names", f"({after}", "+", 0, limit)]
        return [(n, meta or b"") for n, (meta,) in zip(names, self._columns(names, "meta"), strict=True)]

    def count(self) -> int:
        with self._errors():
            return int(self._redis.zcard("momentap:names"))

    def probe(self, size: int) -> None:
        with self._errors():
            self._redis.set("momentap:probe", bytes(size), px=1)

    def renew(self) -> Renewal:
        unbroken, inbox = self._run(_RENEW, self._lease_ms)
        requests = zip(inbox[::2], inbox[1::2], strict=True)
        return Renewal(bool(unbroken), [Wanted(n.decode(), *r.decode().split(" ", 1)) for n, r in requests])

    def fences(self, names: Sequence[str]) -> list[int | None]:
        held = self._columns(names, "owner", "fence")
        return [int(fence) if fence and owner == self._me.encode() else None for owner, fence in held]

    def release(self, name: str, heir: str = "") -> None:
        self._run(_RELEASE, name, heir)

    def close(self) -> None:
        """Ending the lease frees every filter at once; if the store cannot be told, the lease runs out."""
        with suppress(redis.RedisError):
            self._redis.delete(f"momentap:lease:{self._me}")
        self._redis.close()

    def _run(self, script: str, *arguments: str | int) -> Any:
        with self._errors():
            return self._redis.eval(f"{_EVEN_WHEN_FULL}\n{script}", 0, self._me, *arguments)

    def _columns(self, names: Sequence[str], *columns: str) -> Any:
        with self._errors(), self._redis.pipeline(transaction=False) as batch:
            for name in names:
                batch.hmget(_key(name), columns)
            return batch.execute()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            # After a failover the address leads to another server, while the old one still answers, read-only.
            self._redis.connection_pool.disconnect()
            cause = str(error).rpartition("caused error: ")[2]  # A pipeline's error quotes the row.
            raise StoreError(f"the store {self.description} failed: {cause:.200}") from None
