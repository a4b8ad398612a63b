"""Work that leaves the event loop, and tasks that outlive the call that started them."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
log = logging.getLogger("momentap")

# Many more threads than cores: the filters release the GIL, and the system then shares the cores fairly,
# where a short pool would queue light work behind heavy work.
_threads = ThreadPoolExecutor(64, "momentap")
_tasks: set[asyncio.Task[Any]] = set()


async def run(job: Callable[[], T], light: bool = False) -> T:
    """Run a job in a thread, or here if it is so light that the hop would cost more."""
    if light:
        return job()
    done = asyncio.get_running_loop().run_in_executor(_threads, job)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        await asyncio.wait([done])  # The caller's lock must cover the filter until the thread has let go.
        raise


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that nobody waits for, and log it if it fails."""
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled() and (error := task.exception()):
        log.error("a background task failed", exc_info=error)


async def first_of(*works: Coroutine[Any, Any, Any]) -> int:
    """Run these until one ends, cancel the others, and say which it was."""
    tasks = [spawn(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    return min(map(tasks.index, done))
