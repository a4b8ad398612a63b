"""The store as the event loop sees it: one thread, batched writes, and a state of health."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from momentap.wire import ServiceError
from momentap_service.metrics import Metrics
from momentap_service.stores.base import Store, StoreError, Write
from momentap_service.workers import log, spawn

T = TypeVar("T")

GATHER_SECONDS = 0.08
"""How long a checkpoint that nobody waits for may wait for others, to share their commit."""
TIMEOUT_SECONDS = 15
MIN_PROBE_BYTES, MAX_PROBE_BYTES = 1 << 18, 16 << 20
"""A store that cannot take the least of these has no room for a usual filter."""


class Storage:
    def __init__(self, store: Store, metrics: Metrics) -> None:
        self.store, self._metrics = store, metrics
        self.fault: str | None = None
        """Why the store is failing, until a probe shows that it has recovered."""
        self._probe_bytes = MIN_PROBE_BYTES
        self._thread = ThreadPoolExecutor(1, "momentap-store")
        self._batch: dict[str, tuple[Write, asyncio.Future[bool]]] = {}
        self._urgent = asyncio.Event()
        self._flushing = False

    async def call(self, operation: Callable[..., T], *arguments: object) -> T:
        """Run one of the store's methods, after all that were called before it."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._thread, operation, *arguments)
        except (StoreError, TimeoutError) as error:
            cause = str(error) or f"the store did not answer in {TIMEOUT_SECONDS} s"
        self._metrics.store_failures.inc()
        if not self.fault:
            log.error("%s; nothing is being saved", cause)
        self.fault = cause
        raise ServiceError("store_failed", cause)

    def write(self, write: Write, urgent: bool) -> asyncio.Future[bool]:
        """Queue a write, in place of any that still waits for the same filter. False means fenced out."""
        waiting = self._batch.get(write.name)
        done = waiting[1] if waiting else asyncio.get_running_loop().create_future()
        self._batch[write.name] = write, done
        if urgent:
            self._urgent.set()
        if not self._flushing:
            self._flushing = True
            spawn(self._flush())
        return asyncio.shield(done)

    async def _flush(self) -> None:
        while self._batch:
            with suppress(TimeoutError):
                async with asyncio.timeout(GATHER_SECONDS):
                    await self._urgent.wait()
            # Deletions go first and alone, since a full store takes nothing else.
            names = [name for name, (write, _) in self._batch.items() if write.row is None] or list(self._batch)
            batch = [self._batch.pop(name) for name in names]
            if not self._batch:
                self._urgent.clear()
            size = sum(write.row.size for write, _ in batch if write.row)
            started = time.perf_counter()
            try:
                outcomes = await self.call(self.store.write, [write for write, _ in batch])
            except Exception as error:
                self._probe_bytes = min(max(size, MIN_PROBE_BYTES), MAX_PROBE_BYTES)
                for _, done in batch:
                    done.set_exception(error)
                continue
            self._metrics.wrote(len(batch), size, time.perf_counter() - started)
            for (_, done), outcome in zip(batch, outcomes, strict=True):
                done.set_result(outcome)
        self._flushing = False

    async def check(self) -> None:
        """Try to write as much as last failed, since a nearly full disk still takes a little."""
        with suppress(ServiceError):
            await self.call(self.store.probe, self._probe_bytes)
            if self.fault:
                log.info("the store works again")
            self.fault, self._probe_bytes = None, MIN_PROBE_BYTES

    async def maintain(self) -> None:
        with suppress(ServiceError):
            await self.call(self.store.erase)
        if self.fault:
            await self.check()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
