"""The filters in memory: loading them on use, handing them to other replicas, and letting idle ones go."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from momentap import snapshot
from momentap.config import Config
from momentap.errors import InputError
from momentap.filter import Filter
from momentap.wire import ServiceError
from momentap_service import limits
from momentap_service.live.lease import Lease
from momentap_service.live.replay import ReplayState
from momentap_service.live.slot import Slot, missing
from momentap_service.settings import Settings
from momentap_service.stores.base import Grant, Row, Wanted
from momentap_service.stores.meta import Meta, damaged
from momentap_service.stores.storage import Storage
from momentap_service.workers import log, run, spawn

T = TypeVar("T")

# A claim on a filter is one of these, or the session that is resuming. It says which writer may be evicted.
NO_WRITER, ANY_WRITER = "", "*"

MAX_IDLE = 256
"""Idle filters kept in memory. Loading one again takes about a millisecond."""
STREAMING_SECONDS = 3
"""How long after its last checkpoint a stream on another replica is shown as attached."""
ACQUIRE_POLL_SECONDS, ACQUIRE_MARGIN_SECONDS = 0.05, 0.5
"""How often a filter's owner is asked for it, and for how long past the length of a lease."""
LIGHT_ROW_BYTES = 1 << 18
"""A stored row below this size is checked faster than a thread could take the job."""


class Registry:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.settings, self.storage = settings, storage
        self.slots: OrderedDict[str, Slot] = OrderedDict()  # The least recently used comes first.
        self.memory = 0
        self.lease = Lease(storage, self.slots, lambda wanted: spawn(self._hand_over(wanted)))
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._creating = 0

    # Changing a filter

    @asynccontextmanager
    async def own(self, name: str, claim: str, restore: bool = True) -> AsyncIterator[Slot]:
        """The slot of a name, stored or not, with its lock held. Without `restore`, a filter at rest stays there."""
        known = self.slots.get(name)
        if known and known.writer and claim not in (ANY_WRITER, known.writer.session):
            await known.writer.wait_closed()
        async with self._lock(name) as lock:
            await self.lease.confirm()
            slot = self.slots.get(name)
            if slot is None or slot.lost:
                slot = await self._load(name, lock, claim, restore)
            try:
                yield slot
            finally:
                slot.used = time.monotonic()
                self.slots.move_to_end(name)
                self._charge(slot)
                if slot.current is None:
                    await self._release(slot)

    async def install(self, slot: Slot, config: Config, keep: bool, build: Callable[[], ReplayState]) -> None:
        """Put a new filter in a slot, if there is room for it."""
        is_new = slot.is_empty and keep
        self._creating += is_new
        try:
            if is_new:
                total = self._creating + await self.storage.call(self.storage.store.count)
                if total > self.settings.max_filters:
                    raise limits.refusal("too_many_filters", "the store is full", "max_filters", self.settings)
            async with self.reserve(config.nbytes):
                await slot.replace(lambda: (build(), None))
        finally:
            self._creating -= is_new

    # Looking at a filter, which never takes it from another replica

    async def meta(self, name: str, verify: bool = False) -> tuple[Meta, bool]:
        """What is known without loading the filter, and whether a writer is attached."""
        if slot := await self._local(name):
            return slot.state.meta(), slot.writer is not None
        row = await self._read(name)
        meta = (await _open(row))[0] if verify else Meta.decode(row.meta)
        return meta, self._streaming_elsewhere(meta)

    async def stamp(self, name: str) -> tuple[str, int, int]:
        """The filter's epoch, and then what changes whenever its report may have."""
        if slot := await self._local(name):
            return slot.state.epoch, slot.state.version, slot.divergences
        meta = Meta.decode((await self._read(name)).meta)
        return meta.epoch, meta.version, 0

    async def page(self, after: str, limit: int) -> dict[str, Any]:
        store = self.storage.store
        rows, total = await self.storage.call(lambda: (store.page(after, limit + 1), store.count()))
        unkept = {name: b"" for name, slot in self.slots.items() if slot.unkept}
        rows = sorted((dict(rows) | {name: b"" for name in unkept if name > after}).items())
        filters, unreadable = [], []
        for name, stored in rows[:limit]:
            slot = self.slots.get(name)
            if slot and slot.current and not slot.lost:
                filters.append(slot.current.meta().describe(name, slot.writer is not None))
                continue
            try:
                meta = Meta.decode(stored)
                filters.append(meta.describe(name, self._streaming_elsewhere(meta)))
            except ServiceError:
                unreadable.append(name)
        following = rows[limit - 1][0] if len(rows) > limit else None
        return {"filters": filters, "damaged": unreadable, "next": following, "total": total + len(unkept)}

    async def inspect(self, name: str, look: Callable[[Filter], T], quick: bool = False) -> T:
        """Apply `look` to a copy of the filter, in a thread, while its stream goes on.

        A `quick` look takes less than the copy would, so it is made in place, between two frames.
        """
        if self.lease.store and not await self._local(name):
            async with self._lock(f"{name}/copy"), self._restored(await self._read(name)) as state:
                return await run(lambda: look(state.filter))
        async with self._lock(f"{name}/copy"):  # One copy of a filter at a time.
            async with self.own(name, ANY_WRITER) as slot:
                if quick:
                    return await run(lambda: look(slot.state.view()), slot.light)
                copy = await run(slot.state.settled, slot.light)
            return await run(lambda: look(copy))

    async def _local(self, name: str) -> Slot | None:
        await self.lease.confirm()
        slot = self.slots.get(name)
        return slot if slot and slot.current and not slot.lost else None

    async def _read(self, name: str) -> Row:
        if row := await self.storage.call(self.storage.store.read, name):
            return row
        raise missing(name)

    def _streaming_elsewhere(self, meta: Meta) -> bool:
        return self.lease.store is not None and time.time() - meta.streamed_at < STREAMING_SECONDS

    # Coming into memory

    @asynccontextmanager
    async def _lock(self, name: str) -> AsyncIterator[asyncio.Lock]:
        lock = self._locks.setdefault(name, asyncio.Lock())
        async with lock:
            yield lock

    async def _load(self, name: str, lock: asyncio.Lock, claim: str, restore: bool) -> Slot:
        self._forget(name)
        grant = await self._acquire(name, claim)
        slot = Slot(name, lock, grant.fence, self.storage)
        if grant.row and not restore:
            slot.at_rest = grant.row
        elif grant.row:
            try:
                async with self._restored(grant.row) as state:
                    slot.adopt(state, grant.row)
            except ServiceError as error:
                if error.code != "corrupt_filter":
                    raise
                log.error("%s: %s", name, error)
                slot.damage = error
        self.slots[name] = slot
        self._charge(slot)
        return slot

    async def _acquire(self, name: str, claim: str) -> Grant:
        """Ask until the owner hands over or its lease runs out. An owner that keeps renewing has refused."""
        deadline = time.monotonic() + self.settings.lease_seconds + ACQUIRE_MARGIN_SECONDS
        while not (grant := await self.storage.call(self.storage.store.acquire, name, claim)):
            if time.monotonic() > deadline:
                if claim == NO_WRITER:
                    raise ServiceError("writer_attached", f"a stream on another replica is writing to {name!r}")
                raise ServiceError("moved", f"another replica still holds {name!r}: try again")
            await asyncio.sleep(ACQUIRE_POLL_SECONDS)
        return grant

    @asynccontextmanager
    async def _restored(self, row: Row) -> AsyncIterator[ReplayState]:
        meta, config = await _open(row)
        async with self.reserve(config.nbytes):
            try:
                state = await run(lambda: ReplayState.load(meta, row))
            except InputError as error:
                raise damaged(error) from None
            yield state

    @asynccontextmanager
    async def reserve(self, size: int) -> AsyncIterator[None]:
        """Hold some of the memory limit, letting idle filters go to find it."""
        while self.memory + size > self.settings.max_memory_bytes:
            idle = next(filter(_is_idle, self.slots.values()), None)
            if idle is None:
                what = f"{self.memory:,} bytes are in use and {size:,} more are needed"
                raise limits.refusal("memory_full", what, "max_memory_bytes", self.settings)
            await self._evict(idle)
        self.memory += size
        try:
            yield
        finally:
            self.memory -= size

    def _charge(self, slot: Slot) -> None:
        size = slot.footprint
        self.memory, slot.charged = self.memory + size - slot.charged, size

    # Leaving memory

    async def sweep(self) -> None:
        idle = list(filter(_is_idle, self.slots.values()))
        stale = time.monotonic() - self.settings.idle_seconds
        for rank, slot in enumerate(idle):
            if slot.lost or slot.used < stale or rank < len(idle) - MAX_IDLE:
                await self._evict(slot)
        for slot in [slot for slot in self.slots.values() if slot.unkept]:
            used = slot.used
            if time.monotonic() - used > self.settings.unkept_seconds and not (slot.writer or slot.lock.locked()):
                async with slot.lock:
                    if slot.used == used and self.slots.get(slot.name) is slot:  # No call came first.
                        log.info("%s: gone, since it is not kept and is no longer used", slot.name)
                        await self._release(slot)

    async def close(self) -> bool:
        """Save every filter, and say whether that worked."""

        async def save(slot: Slot) -> None:
            async with slot.lock:
                if slot.unsaved:
                    with suppress(ServiceError):
                        await slot.save()
                if slot.unsaved:
                    log.error("%s: the samples since its last checkpoint could not be saved", slot.name)
                    unsaved.append(slot.name)
                slot.lose()

        unsaved: list[str] = []
        await asyncio.gather(*map(save, self.slots.values()))
        return not unsaved

    async def _evict(self, slot: Slot) -> None:
        async with slot.lock:
            if self.slots.get(slot.name) is slot and not (slot.writer or slot.unsaved or slot.unkept):
                await self._release(slot)

    async def _hand_over(self, wanted: Wanted) -> None:
        with suppress(ServiceError):  # The other replica keeps asking.
            async with self._lock(wanted.name):
                if slot := self.slots.get(wanted.name):
                    if slot.unkept or (slot.writer and wanted.claim not in (ANY_WRITER, slot.writer.session)):
                        return
                    if slot.unsaved:
                        await slot.save()
                    log.info("%s: handed over to another replica", wanted.name)
                    self._forget(wanted.name)
                await self.lease.release(wanted.name, wanted.heir)

    async def _release(self, slot: Slot) -> None:
        self._forget(slot.name)
        with suppress(ServiceError):  # If the store is not told now, it is when another replica asks.
            await self.lease.release(slot.name)

    def _forget(self, name: str) -> None:
        if slot := self.slots.pop(name, None):
            self.memory -= slot.charged
            slot.lose()


def _is_idle(slot: Slot) -> bool:
    return not (slot.writer or slot.unsaved or slot.unkept or slot.lock.locked())


async def _open(row: Row) -> tuple[Meta, Config]:
    """Check a row, without allocating its filter."""

    def peek() -> Config:
        if row.base:
            snapshot.peek(row.base)
        return snapshot.peek(row.snapshot).config

    try:
        return Meta.decode(row.meta), await run(peek, light=row.size < LIGHT_ROW_BYTES)
    except InputError as error:
        raise damaged(error) from None
