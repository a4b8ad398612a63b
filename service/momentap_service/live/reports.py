"""Reports for any number of viewers, each computed once, and off the event loop unless it is quick."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, NamedTuple

from momentap.errors import MomentapError
from momentap.filter import Filter
from momentap_service.live.registry import Registry
from momentap_service.live.stagger import StaggeredTimer

MAX_CACHED = 4096
MIN_INTERVAL_SECONDS = 0.05
CORE_SHARE = 0.05
"""The most of one core that following one filter's reports may take."""
QUICK_SECONDS = 0.002
"""A report that costs less is computed between two frames, since copying the filter would hold them as long."""
LISTING_SECONDS = 0.5
"""How long a listing waits for its filters' states. It is also the age up to which it takes one as it is."""
WORST_FIRST = ("diverged", "diverging", "unrelated", "changed", "converging", "idle", "tracking", "steady")


class _Computed(NamedTuple):
    reports: list[dict[str, Any]]
    cpu_seconds: float


class _Entry(NamedTuple):
    stamp: tuple[str, int, int]
    started: float
    task: asyncio.Task[_Computed]

    @property
    def result(self) -> _Computed | None:
        task = self.task
        return task.result() if task.done() and not (task.cancelled() or task.exception()) else None


class Reports:
    """Each method gives the report of one `output`, or with None those of all."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._cache: OrderedDict[tuple[str, int | None], _Entry] = OrderedDict()

    async def current(self, name: str, output: int | None, max_age: float = 0) -> list[dict[str, Any]]:
        return (await asyncio.shield((await self._entry(name, output, max_age)).task)).reports

    async def follow(
        self, name: str, output: int | None, interval: float, timer: StaggeredTimer | None = None
    ) -> AsyncIterator[list[dict[str, Any]]]:
        """Reports now, and then at each interval new ones, or none if the filter has not changed."""
        last, pause = None, 0.0
        while True:
            entry = await self._entry(name, output, max_age=pause / 2)
            reports, cost = entry.result or await asyncio.shield(entry.task)
            yield reports if entry.stamp != last else []
            last, pause = entry.stamp, max(interval, cost / CORE_SHARE)
            await asyncio.sleep(timer.wait(pause) if timer else pause)

    async def states(self, filters: list[dict[str, Any]]) -> list[str | None]:
        """The worst state of each described filter, or None where it fails or time runs out.

        The longest unseen come first, so that repeated listings reach them all.
        """

        def last_seen(info: dict[str, Any]) -> float:
            return entry.started if (entry := self._cache.get((info["name"], None))) else 0

        states, deadline = {}, time.monotonic() + LISTING_SECONDS
        for info in sorted(filters, key=last_seen):
            name, entry = info["name"], self._cache.get((info["name"], None))
            known = entry.result if entry and entry.stamp[0] == info["epoch"] else None
            reports = known.reports if known else []
            if time.monotonic() < deadline:
                with suppress(MomentapError):
                    max_age = max(LISTING_SECONDS, known.cpu_seconds / CORE_SHARE) if known and info["streaming"] else 0
                    reports = await self.current(name, None, max_age)
            worst = min((report["state"] for report in reports), key=WORST_FIRST.index, default=None)
            is_judged = info["config"]["monitor"] or info["config"].get("constellation")
            states[name] = worst if is_judged or worst == "diverged" else "unmonitored"
        return [states[info["name"]] for info in filters]

    async def _entry(self, name: str, output: int | None, max_age: float) -> _Entry:
        key, stamp, now = (name, output), await self._registry.stamp(name), time.monotonic()
        entry = self._cache.get(key)
        entry = entry if entry and entry.stamp[0] == stamp[0] else None
        if entry and (entry.stamp == stamp or now - entry.started < max_age):
            return entry

        def compute(filter: Filter) -> _Computed:
            started, outputs = time.thread_time(), range(filter.config.d_channels) if output is None else [output]
            reports = [filter.report(each).model_dump(mode="json") for each in outputs]
            return _Computed(reports, time.thread_time() - started)

        def forget_a_failure(task: asyncio.Task[Any]) -> None:
            if task.cancelled() or task.exception():
                self._cache.pop(key, None)

        # What a report costs depends on the filter, and the first may compile, so the last one is the guide.
        last = entry.result if entry else None
        quick = last is not None and last.cpu_seconds < QUICK_SECONDS * len(last.reports)
        task = asyncio.create_task(self._registry.inspect(name, compute, quick))
        self._cache[key] = entry = _Entry(stamp, now, task)
        entry.task.add_done_callback(forget_a_failure)
        if len(self._cache) > MAX_CACHED:
            self._cache.popitem(last=False)
        return entry
