"""One filter in memory: its lock, its writer, and how its changes become durable."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from momentap.errors import DivergenceError
from momentap.filter import Filter
from momentap.wire import ServiceError, events, to_problem
from momentap_service.live.replay import Checkpoint, ReplayState, epoch_changed
from momentap_service.live.stagger import StaggeredTimer
from momentap_service.stores.base import Row, Write
from momentap_service.stores.meta import Meta
from momentap_service.stores.storage import Storage
from momentap_service.workers import log, run, spawn

T = TypeVar("T")

CHECKPOINT_SECONDS = 0.8
"""From a frame to its checkpoint. The rest of the second is for the acknowledgement and the write."""
CONFIRM_SECONDS = 0.1
"""How long a checkpoint waits for the writer's acknowledgement."""
LIGHT_BYTES = 2 << 20
"""A filter up to this size is copied or checkpointed faster than a thread could take the job."""


class Writer(Protocol):
    session: str | None

    def notify(self, event: events.Event) -> None:
        """Send an event that answers nothing."""

    def saved(self, position: int, epoch: str) -> None: ...

    def dismiss(self, error: ServiceError) -> None:
        """Take no further message, and close with this error."""

    async def wait_closed(self) -> None:
        """Wait a moment, in case the writer is closing."""


def missing(name: str) -> ServiceError:
    return ServiceError("not_found", f"there is no filter named {name!r}")


class Slot:
    """A name that this server owns. Only the holder of `lock` may wait while it uses the replay state."""

    def __init__(self, name: str, lock: asyncio.Lock, fence: int, storage: Storage) -> None:
        self.name, self.lock, self.fence, self._storage = name, lock, fence, storage
        self.current: ReplayState | None = None
        self.damage: ServiceError | None = None
        self.at_rest: Row | None = None
        """A stored filter that was not loaded, because deleting it must need no memory."""
        self.writer: Writer | None = None
        self.lost = False
        """The state here no longer counts, and must be read from the store again."""
        self.used = time.monotonic()
        self.charged = 0
        """Its share of the registry's memory."""
        self.light = True
        self.divergences = 0
        """Calls that diverged. Each changes the filter's report, but not its version."""
        self._snapshot_bytes = 0
        self._stored_version: int | None = None
        self._saved_position = 0
        self._timer: asyncio.TimerHandle | None = None
        self._confirmed: asyncio.Event | None = None
        self._failing = False
        self.timer = StaggeredTimer()

    @property
    def state(self) -> ReplayState:
        if self.current is None:
            raise self.damage or missing(self.name)
        return self.current

    @property
    def is_empty(self) -> bool:
        return self.current is None and not (self.damage or self.at_rest)

    @property
    def unsaved(self) -> bool:
        state = self.current
        return state is not None and state.keep and not self.lost and state.version != self._stored_version

    @property
    def unkept(self) -> bool:
        """Whether this holds a filter that exists nowhere else."""
        return self.current is not None and not self.current.keep and not self.lost

    @property
    def footprint(self) -> int:
        """The bytes of the filter, and of the base and the pending checkpoint that a resumable stream adds."""
        return self.current.filter.config.nbytes + 2 * self._snapshot_bytes if self.current else 0

    def adopt(self, state: ReplayState, row: Row) -> None:
        """Take a state that is already in the store, as `row`."""
        self._snapshot_bytes = max(len(row.snapshot), len(row.base))
        self.current, self.damage, self._stored_version = state, None, state.version
        self.light = state.filter.config.nbytes <= LIGHT_BYTES

    # The writer

    @property
    def resumable(self) -> bool:
        return bool(self.writer and self.writer.session)

    async def take_over(self, session: str | None, received: int | None, force: bool) -> None:
        """Prepare for a new writer: open or resume its session durably, and then close the old writer."""
        state, is_own = self.state, bool(session and self.writer and self.writer.session == session)
        received = state.resume_position(session, received) if session else None
        self.check_no_writer(force or is_own)
        if session:
            await self.change(lambda draft: draft.attach(session, received))
        reconnected = ServiceError("moved", "this session has connected again")
        self.dismiss(reconnected if is_own else state.eviction(state.epoch))

    def check_no_writer(self, force: bool) -> None:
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

    async def change(self, edit: Callable[[ReplayState], T]) -> T:
        """Make `edit` on a draft and store it. If either fails, the filter is as it was."""
        state = self.state

        def build() -> tuple[ReplayState, T]:
            draft = state.draft()
            return draft, edit(draft)

        return await self.replace(build)

    async def advance(self, process: Callable[[ReplayState], T], light: bool) -> T:
        """As `change`, for samples. The draft shares the filter, and a snapshot undoes a failure."""
        state, before = self.state, b""
        counts = state.filter.position, state.filter.pending

        def build() -> tuple[ReplayState, T]:
            nonlocal before
            before, draft = state.filter.snapshot(), state.draft(share=True)
            return draft, process(draft)

        try:
            return await self.replace(build, light and self.light)
        except BaseException as error:
            self.divergences += isinstance(error, DivergenceError)
            if (state.filter.position, state.filter.pending) != counts:
                state.filter = await run(lambda: Filter.restore(before))
            raise

    async def replace(self, build: Callable[[], tuple[ReplayState, T]], light: bool = False) -> T:
        def prepare() -> tuple[ReplayState, T, Checkpoint]:
            state, result = build()
            return state, result, state.checkpoint(streaming=self.writer is not None)

        state, result, checkpoint = await run(prepare, light)
        await self._outcome(self._write(checkpoint.row, state.keep))
        self.adopt(state, checkpoint.row)
        self._saved_position = checkpoint.position
        return result

    def announce(self) -> None:
        """Tell the writer what is durable, and schedule a checkpoint for anything that is not."""
        if self.writer:
            self.writer.saved(self._saved_position, self.state.epoch)
        if self.unsaved or (self.resumable and self.state.needs_replay and not self.state.pending):
            self.schedule_checkpoint()

    async def delete(self, epoch: str | None) -> None:
        if self.is_empty:
            raise missing(self.name)
        actual = self.current.epoch if self.current else None
        if self.at_rest:
            with suppress(ServiceError):  # A damaged filter can always be deleted.
                actual = Meta.decode(self.at_rest.meta).epoch
        if epoch and actual and epoch != actual:
            raise epoch_changed(actual)
        await self._outcome(self._write(None, not self.unkept))
        self.current = self.damage = self.at_rest = None
        self.dismiss(ServiceError("not_found", f"the filter {self.name!r} has been deleted"))

    async def save(self) -> None:
        """Store everything, now."""
        state = self.state
        checkpoint = await run(lambda: state.checkpoint(streaming=self.writer is not None), self.light)
        await self._outcome(self._write(checkpoint.row, state.keep))
        self._stored(state, checkpoint)

    # Checkpoints, which no frame waits for

    def schedule_checkpoint(self, now: bool = False) -> None:
        if self._timer is None and not self.lost:
            delay = 0 if now else self.timer.wait(CHECKPOINT_SECONDS)
            self._timer = asyncio.get_running_loop().call_later(delay, lambda: spawn(self._checkpoint()))

    def acknowledged(self, position: int) -> None:
        if self.resumable and self.state.pending and self.state.pending.position <= position:
            self._confirmed.set() if self._confirmed else self.schedule_checkpoint(now=True)

    async def _checkpoint(self) -> None:
        self._timer = None
        await self._ask_for_acknowledgement()
        async with self.lock:
            state, streaming = self.current, self.writer is not None
            if self.lost or state is None or not (self.unsaved or (self.resumable and state.needs_replay)):
                return
            checkpoint = await run(lambda: state.checkpoint(streaming, compact=streaming), self.light)
            written = self._write(checkpoint.row, state.keep, urgent=False)
        try:
            await self._outcome(written)
        except ServiceError as error:
            if self.writer and not self._failing:
                self.writer.notify(events.StoreWarning(**to_problem(error)))
            self._failing = True
        else:
            self._stored(state, checkpoint)

    async def _ask_for_acknowledgement(self) -> None:
        """A resumable writer that acknowledges in time halves the checkpoint: it needs no second snapshot."""
        if not self.resumable:
            return
        async with self.lock:
            state, writer = self.current, self.writer
            if not (state and writer and writer.session and state.needs_acknowledgement):
                return
            pending = state.pending or await run(state.begin_checkpoint, self.light)
            writer.notify(events.Confirm(position=pending.position))
            self._confirmed = confirmed = asyncio.Event()
        with suppress(TimeoutError):
            async with asyncio.timeout(CONFIRM_SECONDS):
                await confirmed.wait()
        self._confirmed = None

    def _stored(self, state: ReplayState, checkpoint: Checkpoint) -> None:
        self._failing = False
        if state is not self.current:
            return  # A later change has been stored as well.
        self._stored_version, self._saved_position = checkpoint.version, checkpoint.position
        self.announce()

    def _write(self, row: Row | None, keep: bool, urgent: bool = True) -> asyncio.Future[bool] | None:
        if self.lost:
            raise self.lose()
        return self._storage.write(Write(self.name, self.fence, row), urgent) if keep else None

    async def _outcome(self, written: asyncio.Future[bool] | None) -> None:
        try:
            accepted = written is None or await written
        except ServiceError:
            # The write may have landed all the same, so the state here has to be stored over it.
            self._stored_version = None
            self.schedule_checkpoint()
            raise
        if not accepted:
            log.warning("%s: the store refused a write, because this server no longer owns it", self.name)
            raise self.lose()
