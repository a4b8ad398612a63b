"""Runs a stream's protocol between its connection and its filter's slot: all the waiting, locking and sending."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress

from momentap import wire
from momentap.errors import DivergenceError, MomentapError
from momentap.wire import ServiceError, events
from momentap_service import limits
from momentap_service.live.reports import MIN_INTERVAL_SECONDS
from momentap_service.live.slot import Slot
from momentap_service.messages.schemas import StreamQuery
from momentap_service.service import Service
from momentap_service.stream.protocol import Commit, Protocol, Reply
from momentap_service.transport.websocket import Connection, Message
from momentap_service.workers import log, run, spawn

CLOSING_SECONDS, OPEN_SECONDS = 10, 0.2
"""How long another writer waits for this one: to finish saving once it has closed, or for a close in transit."""


class Stream:
    """The slot's Writer."""

    def __init__(self, service: Service, slot: Slot, connection: Connection, query: StreamQuery) -> None:
        self._service, self._slot, self._connection, self._query = service, slot, connection, query
        self._lease, self._metrics, self.session = service.registry.lease, service.metrics, query.session
        self._protocol = Protocol(slot.state.filter.config, query, service.settings)
        self._counted_frames = self._counted_samples = self._counted_clips = 0
        self._gone = asyncio.Event()
        self.notify(self._protocol.hello(slot.name, slot.state))

    def notify(self, event: events.Event) -> None:
        self._connection.write(events.write(event), is_text=True)

    def saved(self, position: int, epoch: str) -> None:
        self.notify(events.Saved(position=position, epoch=epoch, clipped=self._protocol.layout.clipped))

    def dismiss(self, error: MomentapError) -> None:
        close_with(self._connection, self._service, error)

    async def wait_closed(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._gone.wait(), CLOSING_SECONDS if self._connection.ended else OPEN_SECONDS)

    async def serve(self) -> None:
        """Answer messages until the connection ends, and then save."""
        reporter = spawn(self._report()) if self._query.report else None
        self._connection.answer_at_once = self._answer_at_once
        try:
            while await self._take_a_message():
                pass
            if self._connection.too_large:
                settings = self._service.settings
                self.dismiss(limits.refusal("too_large", "the message is too long", "max_message_bytes", settings))
        except MomentapError as error:
            self.dismiss(error)
        except Exception:
            self._fail()
        finally:
            if reporter:
                reporter.cancel()
            await self._detach()

    async def _take_a_message(self) -> bool:
        async with AsyncExitStack() as room:
            reserve = self._service.registry.reserve
            message = await self._connection.next_message(
                lambda size: room.enter_async_context(reserve(limits.WORKSPACE * size))
            )
            if message:
                async with self._slot.lock:
                    await self._lease.confirm()
                    if self._slot.writer is self:
                        await self._answer(message)
        return message is not None

    def _answer_at_once(self, data: bytes, is_text: bool) -> bool:
        """Answer in the socket's callback. False leaves the message to `_answer`, because it needs a wait."""
        if self._slot.lock.locked() or time.monotonic() >= self._lease.deadline:
            return False
        try:
            return self._send(self._protocol.receive(self._slot.state, data, is_text, True), is_text)
        except MomentapError as error:
            self._refuse(error)
        except Exception:
            self._fail()
        return True

    async def _answer(self, message: Message) -> None:
        slot, receive = self._slot, self._protocol.receive
        try:
            reply = receive(slot.state, *message, light_only=True)
            if reply is None:
                reply = await run(lambda: receive(slot.state, message.data, message.is_text))
            if isinstance(reply, Commit):
                await (slot.change(reply.edit) if reply.edit else slot.save())
                self._send(reply.result(slot.state), is_text=True)
                if reply.edit:
                    slot.announce()
            else:
                self._send(reply, message.is_text)
        except MomentapError as error:
            self._refuse(error)

    def _send(self, reply: Reply | None, is_text: bool) -> bool:
        """Act on a reply that needs no wait, and say whether it was one."""
        if isinstance(reply, (bytes, memoryview)):
            self._connection.write(reply, is_text)
            # The metrics are updated here, on the event loop, because the filtering may have run in a thread.
            metrics, protocol = self._metrics, self._protocol
            if protocol.frames != self._counted_frames:
                metrics.frames += 1
                metrics.samples += protocol.samples - self._counted_samples
                metrics.clipped += protocol.layout.clipped - self._counted_clips
                self._counted_frames, self._counted_samples = protocol.frames, protocol.samples
                self._counted_clips = protocol.layout.clipped
                self._slot.schedule_checkpoint()
        elif isinstance(reply, events.Ack):
            self._slot.acknowledged(reply.position)
        elif isinstance(reply, MomentapError):
            self.dismiss(reply)
        else:
            return False
        return True

    def _refuse(self, error: MomentapError) -> None:
        event = self._protocol.refuse(self._slot.state, error)
        self._slot.divergences += isinstance(error, DivergenceError)
        self._metrics.errors.labels(event.code).inc()
        self.notify(event)

    def _fail(self) -> None:
        """After a bug the state in memory cannot be trusted, so the last checkpoint takes its place."""
        log.exception("%s: the stream failed", self._slot.name)
        self.dismiss(ServiceError("internal_error", "the server failed; its log has the cause"))
        self._slot.lose()
        self._service.kernels.doubt()

    async def _report(self) -> None:
        slot, interval = self._slot, max(self._query.report, MIN_INTERVAL_SECONDS)
        divergences, each = slot.divergences, self._query.each
        while not self._protocol.samples and slot.divergences == divergences:
            await asyncio.sleep(slot.timer.wait(min(interval, 1)))
        with suppress(MomentapError):
            async for reports in self._service.reports.follow(slot.name, None if each else 0, interval, slot.timer):
                if reports:
                    fields = reports[0] | {"reports": reports} if each else reports[0]
                    self.notify(events.Report(**fields, clipped=self._protocol.layout.clipped))

    async def _detach(self) -> None:
        slot = self._slot
        try:
            async with slot.lock:
                if slot.writer is self:
                    slot.writer, slot.used = None, time.monotonic()
                    if slot.unsaved:
                        await slot.save()
        except ServiceError as error:
            self.dismiss(error)
        finally:
            self._gone.set()
            self._connection.finish()
            log.info("%s: stream closed after %d messages", slot.name, self._protocol.answered)


def close_with(connection: Connection, service: Service, error: MomentapError) -> None:
    """Send a fatal error, and close."""
    event = events.Error(fatal=True, **wire.to_problem(error))
    service.metrics.errors.labels(event.code).inc()
    connection.write(events.write(event), is_text=True)
    connection.finish(wire.CLOSE_CODE_BASE + event.status, event.code)
