"""uvicorn's WebSocket connection, with the flow control that a stream of samples needs.

The handshake is uvicorn's and the framing is websockets'. What differs from the stock class, and why:

- Input is parsed a slice at a time, and only when the last answers have left. So a flood of tiny frames
  cannot hold the event loop, and a client that does not read fills no queue.
- A cheap frame is answered in the callback that read it. Waking a task would cost more than filtering it.
- Any input counts as a sign of life, because a pong queues behind a healthy client's backlog.
- A client's close is confirmed only once the handler has finished, so a close that returns has been saved.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State

EXTENSION = "momentap.connection"
"""Where a handler finds its Connection, in the ASGI scope's extensions."""

SLICE_BYTES = 2048
MAX_FRAGMENTS = 1 << 16
CHECKS = 4
"""A client is gone after this many silent checks in a row. Each of them pings."""
CLOSE_SECONDS = 2


class Message(NamedTuple):
    data: bytes
    is_text: bool


class Connection(WebSocketsSansIOProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.answer_at_once: Callable[[bytes, bool], bool] | None = None
        """Offered a message while the handler waits for one. False leaves the message to the handler."""
        self.ended = False
        """No more input will be parsed."""
        self._unread = b""
        self._slice = SLICE_BYTES
        self._inbox: deque[Message] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._may_answer = False
        self._heard, self._silences, self._unsent = True, 0, 0

    # For the handler

    async def next_message(self) -> Message | None:
        """The next message, after every other connection has had a turn. None is the end."""
        await asyncio.sleep(0)
        while not (self.close_sent or self.disconnected):
            self._advance()
            if self._inbox and self.writable.is_set():
                message = self._inbox.popleft()
                self._advance()  # The next one is read while this one is in a thread.
                return message
            if self.ended and not self._inbox:
                break
            self._waiter = self.loop.create_future()
            try:
                await self._waiter
            finally:
                self._waiter = None
        return None

    @property
    def too_large(self) -> bool:
        """Whether the input ended at a message over the size limit."""
        return self.conn.close_sent is not None and self.conn.close_sent.code == CloseCode.MESSAGE_TOO_BIG

    def write(self, data: bytes, is_text: bool) -> None:
        if not (self.close_sent or self.transport.is_closing()):
            self.transport.write(Frame(Opcode.TEXT if is_text else Opcode.BINARY, data).serialize(mask=False))

    def finish(self, code: int = CloseCode.NORMAL_CLOSURE, reason: str = "") -> None:
        """Close, or confirm the client's close. Nothing here waits for the client."""
        if self.close_sent or self.transport.is_closing():
            return
        self.stop_keepalive()
        self.close_sent = True
        self.close_timer = self.loop.call_later(CLOSE_SECONDS, self.transport.abort)
        if self.conn.state is State.OPEN:
            self.conn.send_close(code, reason)
        self.transport.write(b"".join(self.conn.data_to_send()))
        if self.conn.close_rcvd:
            self.transport.close()
        elif self.conn.parser_exc and self.transport.can_write_eof():
            self.transport.write_eof()
        # Reading goes on: closing on unread input would reset the connection and lose what was just sent.
        self._inbox.clear()
        self._wake()
        self.loop.call_soon(self._advance)

    # Input

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if not self.close_sent:
            self.scope["extensions"][EXTENSION] = self  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        self._unread += data
        self._advance()

    def _advance(self) -> None:
        """Parse one slice if there is room for its messages, and read only while nothing waits."""
        if self.transport.is_closing():
            return
        blocked = not self.close_sent and (self._inbox or self.ended or not self.writable.is_set())
        if self._unread and not blocked:
            piece, self._unread = self._unread[: self._slice], self._unread[self._slice :]
            self._slice = min(4 * self._slice, 1 << 20)  # Inside a long message, there is nothing to ration.
            self._heard, self._may_answer = True, self._waiter is not None
            super().data_received(piece)
            if self._unread and not self._inbox:
                self.loop.call_soon(self._advance)
        if self.read_paused != bool(self._unread) and not self.transport.is_closing():
            self.read_paused = not self.read_paused
            self.transport.pause_reading() if self.read_paused else self.transport.resume_reading()

    def handle_events(self) -> None:
        if self.conn.events:
            self._slice = SLICE_BYTES
            super().handle_events()

    def handle_cont(self, event: Frame) -> None:
        if len(self.frames) < MAX_FRAGMENTS:
            super().handle_cont(event)
        else:
            self.finish(CloseCode.MESSAGE_TOO_BIG, "too many fragments")

    def send_receive_event_to_app(self) -> None:
        data, self.frames = b"".join(self.frames), []
        is_text = self.curr_msg_data_type == "text"
        may_answer, self._may_answer = self._may_answer, False
        if self.close_sent or (may_answer and self.answer_at_once and self.answer_at_once(data, is_text)):
            return
        self._inbox.append(Message(data, is_text))
        self._wake()

    def handle_ping(self) -> None:
        if self.close_sent or self.conn.state is State.OPEN:  # Otherwise a held-back close would go with it.
            super().handle_ping()

    def handle_close(self, event: Frame) -> None:
        if self.close_sent:
            self.transport.close()
        self._end()

    def handle_parser_exception(self) -> None:
        if not self.handshake_complete:
            super().handle_parser_exception()
            return
        self.handle_events()
        self._end()

    def _end(self) -> None:
        self.ended = True
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._heard = True
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.answer_at_once = None
        self._end()

    # Clients that vanish, or never read

    def start_keepalive(self) -> None:
        assert self.ping_timeout is not None
        self.ping_timer = self.loop.call_later(self.ping_timeout / CHECKS, self._check_for_life)

    def _check_for_life(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        alive = self._heard or unsent < self._unsent or self._waiter is None
        self._heard, self._unsent, self._silences = False, unsent, 0 if alive else self._silences + 1
        if self._silences >= CHECKS:
            self.finish(CloseCode.INTERNAL_ERROR, "the client has gone silent")
            return
        if self._silences and self.conn.state is State.OPEN and not self.transport.is_closing():
            self.conn.send_ping(b"")
            self.handle_ping()
        self.start_keepalive()

    def shutdown(self) -> None:
        if not self.handshake_complete or self.initial_response:
            super().shutdown()
        self.finish(CloseCode.SERVICE_RESTART, "the server is shutting down")
        if self.close_timer:
            self.loop.call_later(CLOSE_SECONDS / 4, self.transport.abort)
