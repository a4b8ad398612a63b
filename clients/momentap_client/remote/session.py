"""The client's side of a resumable stream (docs/protocol.md), with no I/O.

A frame moves through three queues: `waiting` to be sent, `sent` until its answer, and then the `journal` until the
server has saved it. After a break, the journal goes back to the front of `waiting`, and its answers are dropped.
"""

import logging
import secrets
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from momentap import wire
from momentap.config import Config
from momentap.errors import MomentapError
from momentap.wire import ServiceError, events
from momentap.wire.blocks import Call

log = logging.getLogger("momentap.client")

FRAME_BYTES = 1 << 18
FRAME_WORK = 1 << 27
"""Multiply-adds in one frame: some hundredths of a second, so that pings and other calls get their turn."""
WINDOW_FRAMES = 4
WINDOW_MESSAGES = 256
"""The window holds this many messages, or the samples of `WINDOW_FRAMES` full frames."""
FRAME_OVERHEAD = 256
"""What keeping a frame costs besides its samples, in bytes."""


class Caller(Protocol):
    """Whoever waits for the answers to one or more requests."""

    def done(self) -> bool:
        """True once it has failed or stopped waiting: its requests are then not sent."""

    def answered(self, answer: Any) -> None: ...

    def failed(self, error: MomentapError) -> None: ...


@dataclass(slots=True)
class Request:
    """A frame or a command. One with no caller is the session's own: a replay, or housekeeping."""

    message: bytes | str
    caller: Caller | None = None
    samples: int = 0
    call: Call = "process"
    tagged: bool = False
    start: int = 0
    """The session's progress before it."""
    alone: bool = False
    """It is sent when all before it are answered, and nothing follows until it is."""


class Interrupted(Exception):
    """The connection is of no more use, but a new one may be. `cause` is what to tell the user if none is."""

    def __init__(self, cause: MomentapError) -> None:
        self.cause = cause


def text(command: events.Command) -> str:
    return events.write(command).decode()


SAVE, CONTINUE = text(events.Save()), text(events.Continue())
_SKIPPED = Request("")


class Session:
    """One writer's conversation with one epoch of a filter, over any number of connections."""

    def __init__(self, description: dict[str, Any], buffer_bytes: int, force: bool = False) -> None:
        self.epoch: str = description["epoch"]
        self.position: int = description["position"]
        self.pending: int = description.get("pending", 0)
        """After the last answer received."""
        self.latency: int = description["latency"]
        self.config = Config.parse(description["config"])
        single = self.config.dtype in ("float32", "complex64")
        self.layout = wire.Layout(self.config, "f32" if single else "f64")
        self.frame_samples = 0
        """The most that one frame should hold; known once the server has said hello."""
        self.tagged_samples = 0
        """The most that the server takes in a tagged frame, even one with a mask."""
        self.recovered = False
        """This connection has finished its replay, or has answered a caller."""
        self._name, self._buffer_bytes, self._force = secrets.token_hex(16), buffer_bytes, force
        self._waiting: deque[Request] = deque()
        self._sent: deque[Request] = deque()
        self._journal: deque[Request] = deque()
        self._sent_samples = self._journal_bytes = self._updated = 0
        self._greeted = self._halted = self._asked_to_confirm = self._tagged = False

    @property
    def progress(self) -> int:
        """The position as resumable mode counts it: with the errors that `update` has taken."""
        return self.position + self._updated

    @property
    def shows_in_position(self) -> bool:
        """Whether a filter at this `position` must have had every frame."""
        return not self._journal or self._journal[-1].call == "process"

    @property
    def is_writer(self) -> bool:
        return self.frame_samples > 0

    @property
    def has_room(self) -> bool:
        return not self._waiting

    @property
    def idle(self) -> bool:
        return not (self._waiting or self._sent)

    @property
    def unsaved(self) -> bool:
        return bool(self._journal) or not self.idle

    def query(self) -> dict[str, Any]:
        """The query of the next connection."""
        query = {"format": self.layout.format, "report": 0, "halt": 1, "session": self._name, "epoch": self.epoch}
        return query | ({"received": self.progress} if self.is_writer else {"force": int(self._force)})

    # Towards the server

    def submit(self, request: Request) -> None:
        self._waiting.append(request)

    def outgoing(self) -> Iterator[bytes | str]:
        """The messages that may be sent now."""
        if not self._greeted:
            return
        if self._asked_to_confirm:
            yield self._acknowledgement()
        if self._halted:
            self._halted = False
            yield self._send(Request(CONTINUE))
        while self._waiting:
            request = self._waiting[0]
            if request.caller and request.caller.done():
                self._waiting.popleft()
            elif self._sent and (request.alone or self._sent[-1].alone or self._window_is_full()):
                return
            elif request.samples and request.caller and self._buffer_is_full():
                self._waiting.appendleft(Request(SAVE, alone=True))
            else:
                if request.message is SAVE:
                    yield self._acknowledgement()
                if request.samples and request.tagged != self._tagged:
                    self._tagged = request.tagged
                    yield self._send(Request(text(events.Tag(on=request.tagged))))
                yield self._send(self._waiting.popleft())

    def _send(self, request: Request) -> bytes | str:
        self._sent.append(request)
        self._sent_samples += request.samples
        return request.message

    def _acknowledgement(self) -> str:
        self._asked_to_confirm = False
        return text(events.Ack(position=self.progress))

    def _window_is_full(self) -> bool:
        return len(self._sent) >= WINDOW_MESSAGES or self._sent_samples >= WINDOW_FRAMES * self.frame_samples

    def _buffer_is_full(self) -> bool:
        return self._journal_bytes + self._sent_samples * self.layout.sample_bytes >= self._buffer_bytes

    # From the server

    def receive(self, message: bytes | str) -> None:
        """Raises Interrupted when a new connection is needed, and a MomentapError when none would help."""
        if isinstance(message, bytes):
            self._answered(message)
        else:
            self._event(events.read_event(wire.decode(message)))
        self.recovered |= self.idle

    def _event(self, event: events.Event | None) -> None:
        match event:
            case events.Hello():
                self._greet(event)
            case events.Result():
                if event.request == events.TYPES[events.Save]:
                    self._forget_before(event.position + event.updated)
                elif event.config:
                    self.config = Config.parse(event.config)
                self._answered(event)
            case events.Error():
                self._refused(event)
            case events.Saved():
                self._forget_before(event.position)
            case events.Confirm():
                self._asked_to_confirm = True
            case events.StoreWarning():
                log.warning("the service is not saving: %s", event.detail)
            case events.Retuned():
                self.config = Config.parse(event.config)

    def _greet(self, hello: events.Hello) -> None:
        start = hello.position + hello.updated
        if not self.is_writer:
            self.position, self.pending = hello.position, hello.pending
        replay = [frame for frame in self._journal if frame.start >= start]
        if start != (replay[0].start if replay else self.progress):
            detail = f"the server is at position {start}, from which this client cannot reach {self.progress}"
            raise ServiceError("position_conflict", f"{detail}: its store has lost data", position=start)
        self._waiting.extendleft(reversed(replay))
        self.config = Config.parse(hello.config)
        fitting = min(FRAME_BYTES // self.layout.sample_bytes, FRAME_WORK // self.config.work)
        self.frame_samples = max(1, min(fitting, hello.limits["samples"]))
        room = (hello.limits["max_message_bytes"] - 1) // (self.layout.sample_bytes + self.config.d_channels)
        self.tagged_samples = max(1, min(room, hello.limits["samples"]))
        self._greeted, self._tagged = True, False

    def _answered(self, answer: Any) -> None:
        request = self._sent.popleft()
        self._sent_samples -= request.samples
        if caller := request.caller:
            self.recovered = True
            if request.samples:
                request.caller, request.start = None, self.progress
                if request.call == "update":
                    self._updated += request.samples
                else:
                    self.position += request.samples
                answer, self.pending = self.layout.split_tagged_answer(answer) if request.tagged else (answer, 0)
                self._journal.append(request)
                self._journal_bytes += len(request.message) + FRAME_OVERHEAD
            caller.answered(answer)

    def _refused(self, problem: events.Error) -> None:
        error = wire.from_problem(events.to_fields(problem))
        if problem.fatal:
            # Only a refused reconnect is final: the server knows best whether this session can go on.
            raise Interrupted(error) if self._greeted or problem.retryable else error
        if self._sent[0] is _SKIPPED:
            self._sent.popleft()
            return
        if problem.retryable or not (caller := self._sent[0].caller):
            raise Interrupted(error)
        # The server skips what is already on its way. That is sent again, so later calls find the filter
        # in the state in which they would have found a local one.
        self._sent.popleft()
        self._waiting.extendleft(request for request in reversed(self._sent) if request.caller)
        self._sent, self._sent_samples, self._halted = deque([_SKIPPED] * len(self._sent)), 0, True
        self.recovered = True
        caller.failed(error)

    def _forget_before(self, position: int) -> None:
        while self._journal and self._journal[0].start + self._journal[0].samples <= position:
            self._journal_bytes -= len(self._journal.popleft().message) + FRAME_OVERHEAD

    # Breaks

    def disconnected(self) -> None:
        self._waiting = deque(request for request in (*self._sent, *self._waiting) if request.caller)
        self._sent.clear()
        self._sent_samples = 0
        self._greeted = self._halted = self._asked_to_confirm = self.recovered = False

    def abandon(self, error: MomentapError) -> None:
        """Fail every unanswered call. The journal stays, so a later connection carries on from `position`."""
        self.disconnected()
        while self._waiting:
            if caller := self._waiting.popleft().caller:
                caller.failed(error)
