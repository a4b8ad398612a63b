"""One writer's stream: every message in, exactly one answer out."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack, suppress
from typing import Any

from momentap import wire
from momentap.errors import InputError, MomentapError
from momentap.wire import ServiceError
from momentap_service import limits
from momentap_service.live.replay import Array
from momentap_service.live.slot import Slot
from momentap_service.messages import requests, schemas
from momentap_service.service import Service
from momentap_service.transport.websocket import Connection, Message
from momentap_service.workers import run, spawn

log = logging.getLogger("momentap")

LIGHT_JSON_BYTES = 1 << 15


class Stream:
    def __init__(self, service: Service, slot: Slot, connection: Connection, query: schemas.StreamQuery) -> None:
        self._service, self._slot, self._connection, self._query = service, slot, connection, query
        self._lease, self._metrics = service.registry.lease, service.metrics
        self.session = query.session
        self._config = config = slot.state.filter.config
        self._layout = wire.Layout(config, query.format, query.output)
        self._max_samples = service.settings.max_work // config.work
        self._light_samples = requests.light_samples(config)
        self._light_bytes = self._light_samples * self._layout.sample_bytes
        self._adapt, self._halted = True, False
        self._answered = 0
        self._samples = self._counted_samples = self._counted_clips = 0
        self._gone = asyncio.Event()

    # What the slot asks of its writer

    def notify(self, kind: str, **fields: Any) -> None:
        self._connection.write(wire.encode({"type": kind, **fields}), is_text=True)

    def saved(self, position: int, epoch: str) -> None:
        self.notify("saved", position=position, epoch=epoch, clipped=self._layout.clipped)

    def dismiss(self, error: MomentapError) -> None:
        close_with(self._connection, self._service, error)

    async def leaving(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(10 if self._connection.ended else 0.2):
                await self._gone.wait()

    # The conversation

    def greet(self) -> None:
        samples = min(self._max_samples, self._service.settings.max_message_bytes // self._layout.sample_bytes)
        self.notify(
            "hello",
            **self._slot.state.meta().describe(self._slot.name, streaming=True),
            format=self._query.format,
            output=self._query.output,
            limits=self._service.limits | {"samples": samples},
        )

    async def converse(self) -> None:
        connection = self._connection
        reporter = spawn(self._report()) if self._query.report else None
        connection.answer_at_once = self._answer_at_once
        try:
            while await self._take_a_message():
                pass
            if connection.too_large:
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
            log.info("%s: stream closed after %d messages", slot.name, self._answered)

    def _fail(self) -> None:
        """After a bug the state in memory cannot be trusted, so the last checkpoint takes its place."""
        log.exception("%s: the stream failed", self._slot.name)
        self.dismiss(ServiceError("internal_error", "the server failed; its log has the cause"))
        self._slot.lose()

    async def _report(self) -> None:
        interval = max(self._query.report, 0.05)
        while not self._samples:
            await asyncio.sleep(self._slot.timer.wait(min(interval, 1)))
        with suppress(MomentapError):
            async for report in self._service.reports.follow(self._slot.name, 0, interval, self._slot.timer):
                if report:
                    self.notify("report", **report, clipped=self._layout.clipped)

    # Answers

    def _answer_at_once(self, data: bytes, is_text: bool) -> bool:
        """The whole path of a light frame, when nothing has to be waited for."""
        if (
            len(data) > (LIGHT_JSON_BYTES if is_text else self._light_bytes)
            or self._slot.lock.locked()
            or time.monotonic() >= self._lease.deadline
        ):
            return False
        try:
            if not is_text:
                self._send(self._filter_frame(data), False)
                return True
            fields = requests.parse_json(data, self._service.settings)
            if fields.pop("type", None) != "process":
                return False
            x, d, adapt = self._read_json(fields)
            if len(d) > self._light_samples:
                return False
            self._send(self._filter_json(x, d, adapt), True)
        except MomentapError as error:
            self._refuse(error)
        except Exception:
            self._fail()
        return True

    async def _answer(self, message: Message) -> None:
        data, settings = message.data, self._service.settings
        try:
            if not message.is_text:
                self._send(await run(lambda: self._filter_frame(data), len(data) <= self._light_bytes), False)
                return
            fields = await run(lambda: requests.parse_json(data, settings), len(data) <= LIGHT_JSON_BYTES)
            kind = fields.pop("type", None)
            if kind == "process":
                self._send(await run(lambda: self._filter_json(*self._read_json(fields))), True)
            elif kind == "ack":
                self._acknowledge(fields)
            else:
                self._connection.write(self._result(kind, await self._control(kind, fields)), is_text=True)
                self._answered += 1
                if kind in ("retune", "reset"):
                    self._slot.announce()
        except MomentapError as error:
            self._refuse(error)

    def _send(self, answer: bytes | memoryview, is_text: bool) -> None:
        """Answer a message of samples."""
        self._connection.write(answer, is_text)
        self._answered += 1
        # The totals are kept here, on the event loop, because the filtering may have run in a thread.
        metrics, clips = self._metrics, self._layout.clipped
        metrics.frames += 1
        metrics.samples += self._samples - self._counted_samples
        metrics.clipped += clips - self._counted_clips
        self._counted_samples, self._counted_clips = self._samples, clips
        self._slot.touch()

    def _refuse(self, error: MomentapError) -> None:
        problem = wire.to_problem(error)
        self._metrics.errors.labels(problem["code"]).inc()
        position = self._slot.state.filter.position
        self.notify("error", **problem | {"position": position, "message": self._answered})
        self._answered += 1
        self._halted = self._query.halt

    def _result(self, kind: str, fields: dict[str, Any]) -> bytes:
        position = self._slot.state.filter.position
        return wire.encode({"type": "result", "request": kind, "position": position, **fields})

    # Samples

    def _filter(self, x: Array | None, d: Array, adapt: bool) -> tuple[Array, Array]:
        if self._halted:
            raise ServiceError("skipped", 'not applied, because of an earlier error: send {"type": "continue"}')
        if len(d) > self._max_samples:
            limits.check_work(self._config, len(d), self._service.settings)
        answer = self._slot.state.process(x, d, adapt, self.session)
        self._samples += len(d)
        return answer

    def _filter_frame(self, frame: bytes) -> bytes | memoryview:
        x, d = self._layout.unpack_request(frame)
        y, e = self._filter(x, d, self._adapt)
        return self._layout.pack_answer(y, e)

    def _read_json(self, fields: dict[str, Any]) -> tuple[Array | None, Array, bool]:
        samples, state = schemas.Samples.parse(fields), self._slot.state
        state.expect(samples.epoch)
        state.expect_position(samples.position)
        return *requests.signals(samples, self._config), self._adapt if samples.adapt is None else samples.adapt

    def _filter_json(self, x: Array | None, d: Array, adapt: bool) -> bytes:
        return self._result("process", requests.answer(*self._filter(x, d, adapt), self._query.output))

    # Control

    def _acknowledge(self, fields: dict[str, Any]) -> None:
        try:
            position = schemas.Ack.parse(fields).position
            if self.session:
                self._slot.acknowledge(position)
        except InputError as error:  # An ack has no answer, so an error event would be taken for the next one's.
            self.dismiss(error)

    async def _control(self, kind: Any, fields: dict[str, Any]) -> dict[str, Any]:
        slot = self._slot
        match kind:
            case "adapt":
                self._adapt = schemas.Adapt.parse(fields).on
                return {"on": self._adapt}
            case "continue":
                schemas.Bare.parse(fields)
                self._halted = False
                return {}
            case "save":
                schemas.Bare.parse(fields)
                await slot.save()
                return {}
            case "retune":
                await requests.retune(slot, fields, self._service.settings)
                return {"config": slot.state.config}
            case "reset":
                epoch = schemas.Reset.parse(fields).new_epoch
                await slot.change(lambda draft: draft.reset(epoch, self.session))
                return {"epoch": slot.state.epoch}
        raise InputError('"type" must be process, adapt, retune, reset, save, continue or ack')


def close_with(connection: Connection, service: Service, error: MomentapError) -> None:
    """Send a fatal error, and close."""
    problem = wire.to_problem(error)
    service.metrics.errors.labels(problem["code"]).inc()
    connection.write(wire.encode({"type": "error", "fatal": True, **problem}), is_text=True)
    connection.finish(4000 + problem["status"], problem["code"])
