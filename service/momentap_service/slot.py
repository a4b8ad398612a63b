"""One filter in memory: its lock, its writer, and how its changes become durable."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from momentap.filter import Filter
from momentap.wire import ServiceError, to_problem
from momentap_service.beats import Beat
from momentap_service.storage import Storage
from momentap_service.stores.base import Row, Write
from momentap_service.timeline import Checkpoint, Timeline
from momentap_service.workers import run, spawn

T = TypeVar("T")
log = logging.getLogger("momentap")

CHECKPOINT_SECONDS = 0.8
"""From a frame to its checkpoint. The rest of the second is for the acknowledgement and the write."""
CONFIRM_SECONDS = 0.1
LIGHT_BYTES = 2 << 20
"""A filter up to this size is copied or checkpointed faster than a thread could take the job."""


class Writer(Protocol):
    session: str | None

    def notify(self, kind: str, **fields: Any) -> None:
        """Send an event that answers nothing."""

    def saved(self, position: int, epoch: str) -> None: ...

    def dismiss(self, error: ServiceError) -> None:
        """Take no further message, and close with this error."""

    async def leaving(self) -> None:
        """Wait a moment, in case the writer is on its way out."""


def missing(name: str) -> ServiceError:
    return ServiceError("not_found", f"there is no filter named {name!r}")


class Slot:
    """A name that this server owns. Only the holder of `lock` may wait while it uses the timeline."""

    def __init__(self, name: str, lock: asyncio.Lock, fence: int, storage: Storage) -> None:
        self.name, self.lock, self.fence, self._storage = name, lock, fence, storage
        self.current: Timeline | None = None
        self.damage: ServiceError | None = None
        self.writer: Writer | None = None
        self.lost = False
        """The state here no longer counts, and must be read from the store again."""
        self.used = time.monotonic()
        self.charged = 0
        """Its share of the registry's memory."""
        self.light = True
        self._stored_version: int | None = None
        self._saved_position = 0
        self._timer: asyncio.TimerHandle | None = None
        self._confirmed: asyncio.Event | None = None
        self._failing = False
        self.beat = Beat()

    @property
    def timeline(self) -> Timeline:
        if self.current is None:
            raise self.damage or missing(self.name)
        return self.current

    @property
    def is_empty(self) -> bool:
        return self.current is None and not self.damage

    @property
    def unsaved(self) -> bool:
        return self.current is not None and not self.lost and self.current.version != self._stored_version

    def adopt(self, timeline: Timeline) -> None:
        """Take a state that is already in the store."""
        self.current, self.damage, self._stored_version = timeline, None, timeline.version
        self.light = timeline.filter.config.nbytes <= LIGHT_BYTES

    # The writer

    def make_way(self, force: bool) -> None:
        if self.writer and not force:
            raise ServiceError("writer_attached", f"a stream is writing to {self.name!r}: close it, or add force=true")

    def dismiss(self, error: ServiceError) -> None:
        writer, self.writer = self.writer, None
        if writer:
            log.info("%s: closing the stream: %s", self.name, error)
            writer.dismiss(error)

    def lose(self) -> ServiceError:
        error = ServiceError("moved", f"this server has let go of {self.name!r}: try again")
        self.lost = True
        self.dismiss(error)
        if self._timer:
            self._timer.cancel()
        return error

    # Changes that are durable before their answer. The caller holds the lock.

    async def change(self, edit: Callable[[Timeline], T]) -> T:
        """Make `edit` on a draft and store it. If either fails, the filter is as it was."""
        timeline = self.timeline

        def build() -> tuple[Timeline, T]:
            draft = timeline.draft()
            return draft, edit(draft)

        return await self.replace(build)

    async def advance(self, process: Callable[[Timeline], T], light: bool) -> T:
        """As `change`, for samples. The draft shares the filter, since a snapshot is a cheaper way back than a copy."""
        timeline, position, before = self.timeline, self.timeline.filter.position, b""

        def build() -> tuple[Timeline, T]:
            nonlocal before
            before, draft = timeline.filter.snapshot(), timeline.draft(share=True)
            return draft, process(draft)

        try:
            return await self.replace(build, light and self.light)
        except BaseException:
            if timeline.filter.position != position:
                timeline.filter = await run(lambda: Filter.restore(before))
            raise

    async def replace(self, build: Callable[[], tuple[Timeline, T]], light: bool = False) -> T:
        def prepare() -> tuple[Timeline, T, Checkpoint]:
            timeline, result = build()
            return timeline, result, timeline.checkpoint(streaming=self.writer is not None)

        timeline, result, checkpoint = await run(prepare, light)
        await self._outcome(self._write(checkpoint.row, urgent=True))
        self.adopt(timeline)
        self._saved_position = checkpoint.position
        return result

    def announce(self) -> None:
        """Tell the writer what is durable, and see to the rest."""
        if self.writer:
            self.writer.saved(self._saved_position, self.timeline.epoch)
        if self.unsaved or (self._behind(self.timeline) and not self.timeline.offer):
            self.touch()

    async def delete(self) -> None:
        if self.is_empty:
            raise missing(self.name)
        await self._outcome(self._write(None, urgent=True))
        self.current = self.damage = None
        self.dismiss(ServiceError("not_found", f"the filter {self.name!r} has been deleted"))

    async def save(self) -> None:
        """Store everything, now."""
        timeline = self.timeline
        checkpoint = await run(lambda: timeline.checkpoint(streaming=self.writer is not None), self.light)
        await self._outcome(self._write(checkpoint.row, urgent=True))
        self._stored(timeline, checkpoint)

    # Checkpoints, which no frame waits for

    def touch(self, now: bool = False) -> None:
        """Have a checkpoint taken soon."""
        if self._timer is None and not self.lost:
            delay = 0 if now else self.beat.wait(CHECKPOINT_SECONDS)
            self._timer = asyncio.get_running_loop().call_later(delay, lambda: spawn(self._checkpoint()))

    def acknowledge(self, position: int) -> None:
        timeline = self.timeline
        timeline.acknowledge(position)
        if timeline.offer and timeline.offer.position <= position:
            self._confirmed.set() if self._confirmed else self.touch(now=True)

    async def _checkpoint(self) -> None:
        self._timer = None
        await self._ask_for_acknowledgement()
        async with self.lock:
            timeline, streaming = self.current, self.writer is not None
            if self.lost or timeline is None or not (self.unsaved or self._behind(timeline)):
                return
            checkpoint = await run(lambda: timeline.checkpoint(streaming, lean=streaming), self.light)
            written = self._write(checkpoint.row, urgent=False)
        try:
            await self._outcome(written)
        except ServiceError as error:
            if self.writer and not self._failing:
                self.writer.notify("warning", **to_problem(error))
            self._failing = True
        else:
            self._stored(timeline, checkpoint)

    async def _ask_for_acknowledgement(self) -> None:
        """A resumable writer that acknowledges in time halves the checkpoint: it needs no second snapshot."""
        if not (self.writer and self.writer.session):
            return
        async with self.lock:
            timeline, writer = self.current, self.writer
            if not (timeline and writer and self._behind(timeline)):
                return
            if timeline.acknowledged >= (timeline.offer or timeline.filter).position:
                return
            offer = timeline.offer or await run(timeline.propose, self.light)
            writer.notify("confirm", position=offer.position)
            self._confirmed = confirmed = asyncio.Event()
        with suppress(TimeoutError):
            async with asyncio.timeout(CONFIRM_SECONDS):
                await confirmed.wait()
        self._confirmed = None

    def _behind(self, timeline: Timeline) -> bool:
        """Whether a resumable writer still has to keep frames."""
        return bool(self.writer and self.writer.session) and timeline.base_position < timeline.filter.position

    def _stored(self, timeline: Timeline, checkpoint: Checkpoint) -> None:
        self._failing = False
        if timeline is not self.current:
            return  # A later change has been stored as well.
        self._stored_version, self._saved_position = checkpoint.version, checkpoint.position
        self.announce()

    def _write(self, row: Row | None, urgent: bool) -> asyncio.Future[bool]:
        if self.lost:
            raise self.lose()
        return self._storage.write(Write(self.name, self.fence, row), urgent)

    async def _outcome(self, written: asyncio.Future[bool]) -> None:
        try:
            accepted = await written
        except ServiceError:
            # The write may have landed all the same, so the state here has to be stored over it.
            self._stored_version = None
            self.touch()
            raise
        if not accepted:
            log.warning("%s: the store refused a write, because this server no longer owns it", self.name)
            raise self.lose()
