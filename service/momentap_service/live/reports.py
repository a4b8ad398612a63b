"""Reports for any number of viewers, each computed once, and off the event loop unless it is quick."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from momentap.filter import Filter
from momentap_service.live.registry import Registry
from momentap_service.live.stagger import StaggeredTimer

MAX_CACHED = 4096
MIN_INTERVAL_SECONDS = 0.05
CORE_SHARE = 0.05
"""The most of one core that following one filter's reports may take."""
QUICK_SECONDS = 0.002
"""A report that costs less is computed on the event loop."""


class _Computed(NamedTuple):
    report: dict[str, Any]
    cpu_seconds: float


class _Entry(NamedTuple):
    state: tuple[str, int]
    started: float
    task: asyncio.Task[_Computed]

    def was_quick(self) -> bool:
        task = self.task
        return task.done() and not (task.cancelled() or task.exception()) and task.result().cpu_seconds < QUICK_SECONDS


class Reports:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._cache: OrderedDict[tuple[str, int], _Entry] = OrderedDict()

    async def current(self, name: str, output: int) -> dict[str, Any]:
        return (await asyncio.shield((await self._entry(name, output, max_age=0)).task)).report

    async def follow(
        self, name: str, output: int, interval: float, timer: StaggeredTimer | None = None
    ) -> AsyncIterator[dict[str, Any] | None]:
        """A report now, and then at each interval a new one, or None if the filter has not changed."""
        last, pause = None, 0.0
        while True:
            entry = await self._entry(name, output, max_age=pause / 2)
            report, cost = await asyncio.shield(entry.task)
            yield report if entry.state != last else None
            last, pause = entry.state, max(interval, cost / CORE_SHARE)
            await asyncio.sleep(timer.wait(pause) if timer else pause)

    async def _entry(self, name: str, output: int, max_age: float) -> _Entry:
        meta, _ = await self._registry.meta(name)
        key, state, now = (name, output), (meta.epoch, meta.version), time.monotonic()
        entry = self._cache.get(key)
        if entry and (entry.state == state or (entry.state[0] == meta.epoch and now - entry.started < max_age)):
            return entry

        def compute(filter: Filter) -> _Computed:
            started = time.thread_time()
            return _Computed(filter.report(output).model_dump(mode="json"), time.thread_time() - started)

        def forget_a_failure(task: asyncio.Task[Any]) -> None:
            if task.cancelled() or task.exception():
                self._cache.pop(key, None)

        # What a report costs depends on the filter, and the first may compile, so the last one is the guide.
        quick = entry is not None and entry.state[0] == meta.epoch and entry.was_quick()
        task = asyncio.create_task(self._registry.inspect(name, compute, quick))
        self._cache[key] = entry = _Entry(state, now, task)
        entry.task.add_done_callback(forget_a_failure)
        if len(self._cache) > MAX_CACHED:
            self._cache.popitem(last=False)
        return entry
