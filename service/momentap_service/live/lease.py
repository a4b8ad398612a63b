"""This replica's right to the filters that it has in memory, when the store is shared.

Safety rests on the store, which refuses any write with an old fencing token. The deadline here only keeps a
replica that was paused or cut off from answering out of stale memory.
"""

import asyncio
import math
import time
from collections.abc import Callable, Mapping

from momentap_service.live.slot import Slot
from momentap_service.stores.base import SharedStore, Wanted
from momentap_service.stores.storage import Storage
from momentap_service.workers import log


class Lease:
    def __init__(self, storage: Storage, slots: Mapping[str, Slot], asked: Callable[[Wanted], object]) -> None:
        self._storage, self._slots, self._asked = storage, slots, asked
        self.store = storage.store if isinstance(storage.store, SharedStore) else None
        self.deadline = 0.0 if self.store else math.inf
        self._renewing = asyncio.Lock()

    async def confirm(self) -> None:
        """Afterwards, a slot that is not `lost` is this replica's."""
        if time.monotonic() >= self.deadline:
            await self.renew(unless_valid=True)

    async def renew(self, unless_valid: bool = False) -> None:
        async with self._renewing:
            started = time.monotonic()
            if not self.store or (unless_valid and started < self.deadline):
                return
            renewal = await self._storage.call(self.store.renew)
            if not renewal.unbroken or time.monotonic() >= self.deadline:
                self.deadline = 0
                await self._drop_what_was_taken(self.store)
            self.deadline = started + self.store.lease_seconds
        for wanted in renewal.wanted:
            self._asked(wanted)

    async def release(self, name: str, heir: str = "") -> None:
        if self.store:
            await self._storage.call(self.store.release, name, heir)

    async def _drop_what_was_taken(self, store: SharedStore) -> None:
        slots = list(self._slots.values())
        fences = await self._storage.call(store.fences, [slot.name for slot in slots])
        for slot, fence in zip(slots, fences, strict=True):
            if fence != slot.fence:
                log.warning("%s: lost while this replica's lease had run out", slot.name)
                slot.lose()
