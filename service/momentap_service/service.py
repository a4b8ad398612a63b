"""The parts of one running server, and its periodic tasks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from momentap.wire import ServiceError
from momentap_service.kernels import Kernels
from momentap_service.live.registry import Registry
from momentap_service.live.reports import Reports
from momentap_service.metrics import Metrics
from momentap_service.settings import Settings
from momentap_service.stores.base import Store
from momentap_service.stores.storage import Storage
from momentap_service.workers import log, spawn

RENEW_SECONDS = 0.1
"""A renewal also collects other replicas' requests, so this is how long a hand-over takes."""
MAINTENANCE_SECONDS = 0.5
"""Between searches for idle filters, steps of erasure, and probes of a failed store."""


class Service:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self.storage = Storage(store, self.metrics)
        self.registry = Registry(settings, self.storage)
        self.reports = Reports(self.registry)
        self.kernels = Kernels()
        self.streams = self.viewers = 0
        self.stopping = asyncio.Event()
        self.saved_everything = True

        gauge, registry = self.metrics.gauge, self.registry
        gauge("streams", "Open streams.", lambda: self.streams)
        gauge("viewers", "Open event streams.", lambda: self.viewers)
        gauge("filters_in_memory", "Filters in memory.", lambda: len(registry.slots))
        gauge("memory_bytes", "Memory that counts against the limit.", lambda: registry.memory)
        gauge("store_up", "1 while the store works.", lambda: not self.storage.fault)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.storage.check()
        tasks = [
            spawn(_repeat(self.registry.sweep, min(MAINTENANCE_SECONDS, self.settings.idle_seconds))),
            spawn(_repeat(self.storage.maintain, MAINTENANCE_SECONDS)),
            spawn(_repeat(lambda: self.kernels.maintain(self.registry.memory > 0), MAINTENANCE_SECONDS)),
        ]
        if self.registry.lease.store:
            tasks.append(spawn(_repeat(self.registry.lease.renew, RENEW_SECONDS)))
        try:
            yield
        finally:
            self.saved_everything = await self.registry.close()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self.storage.close()


async def _repeat(task: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            with suppress(ServiceError):  # The storage has logged it, and the next round tries again.
                await task()
        except Exception:
            log.exception("a periodic task failed")
        await asyncio.sleep(seconds)
