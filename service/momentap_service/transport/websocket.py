"""uvicorn's WebSocket connection, with the speed and flow control that a stream of samples needs.

The handshake is uvicorn's. Control frames, fragments and faults are websockets'. What differs, and why:

- A message of one frame skips the general parser, and a cheap one is answered in the callback that read it.
  Parsing it, or waking a task, would cost as much as filtering it.
- Frames are taken for a short turn, and only when the last answers have left. So a flood cannot hold the event
  loop, and a client that does not read fills no queue.
- A long message is read only once the handler has found the memory for it.
- Any input shows that the client is alive, because a pong queues behind a healthy client's backlog.
- A client's close is confirmed only once the handler has finished, so a close that returns has been saved.
"""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any, NamedTuple, cast

from uvicorn.protocols.utils import ClientDisconnected
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame
from websockets.http11 import Request
from websockets.protocol import State

from momentap.wire import ServiceError
from momentap_service.transport import framing
from momentap_service.transport.framing import BINARY, CONTROL, TEXT
from momentap_service.transport.http import refuse

EXTENSION = "momentap.connection"
"""Where a handler finds its Connection, in the ASGI scope's extensions."""
Disconnected = ClientDisconnected

TURN_SECONDS = 0.0002
"""How long one connection may hold the event loop: about one light frame."""
SHORT_BYTES = 1 << 16
"""A message up to this size is read with no reservation of memory, and written in one piece."""
MAX_FRAGMENTS = 1 << 16
SILENT_CHECKS = 4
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
        self._unread = bytearray()
        self._long: framing.LongFrame | None = None
        self._message: Message | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._next_turn: asyncio.Handle | None = None
        self._allowed, self._wanted = SHORT_BYTES, 0
        self._heard, self._silences, self._unsent = True, 0, 0

    # For the handler

    async def next_message(self, make_room: Callable[[int], Awaitable[object]]) -> Message | None:
        """The next message, after every other connection has had a turn. None is the end.

        `make_room` is told of the bytes of a long message before they are read, and may raise.
        """
        self._allowed, self._wanted, self._heard = SHORT_BYTES, 0, True
        while not (self._message or self.ended or self.close_sent):
            if (wanted := self._wanted) > self._allowed:
                await make_room(wanted - self._allowed)
                self._allowed = wanted
                continue
            self._waiter = waiter = self.loop.create_future()
            self._queue_a_turn()
            await waiter
        message, self._message = self._message, None
        return message

    @property
    def too_large(self) -> bool:
        """Whether the input ended at a message over the size limit."""
        return self.conn.close_sent is not None and self.conn.close_sent.code == CloseCode.MESSAGE_TOO_BIG

    def write(self, data: bytes | memoryview, is_text: bool) -> None:
        if not (self.close_sent or self.transport.is_closing()):
            header = framing.header(TEXT if is_text else BINARY, len(data))
            if len(data) <= SHORT_BYTES:
                self.transport.write(header + data)
            else:
                self.transport.writelines((header, data))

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
        elif self.conn.parser_exc:
            self._stop_parsing()
        # Reading goes on: closing on unread input would reset the connection and lose what was just sent.
        self._message = None
        self._wake()
        self._queue_a_turn()

    # Input

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if not self.close_sent:
            self.scope["extensions"][EXTENSION] = self  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        self._heard = True
        if not self.handshake_initiated:
            super().data_received(data)
        elif not self.ended:
            self._unread += data
            self._advance()

    def _queue_a_turn(self) -> None:
        self._next_turn = self._next_turn or self.loop.call_soon(self._take_a_turn)

    def _take_a_turn(self) -> None:
        self._next_turn = None
        self._advance()

    def _advance(self) -> None:
        """Take frames for one turn, and go on reading unless one has to wait."""
        turn_ends, waits = monotonic() + TURN_SECONDS, False
        while self._unread or self._long:
            before = len(self._unread)
            waits = self._continue_long(self._long) if self._long else self._take_a_frame()
            if waits or len(self._unread) == before:
                break
            if self._long or (self._unread and monotonic() > turn_ends):
                self._heard = waits = True
                self._queue_a_turn()
                break
        if waits != self.read_paused and not self.transport.is_closing():
            self.read_paused = waits
            self.transport.pause_reading() if waits else self.transport.resume_reading()

    def _take_a_frame(self) -> bool:
        """Take the first frame if it is all there. Returns whether reading must pause, as the next two methods do."""
        unread = self._unread
        start, stop = framing.locate(unread)
        if start > len(unread):
            return False
        kind, size = unread[0], stop - start
        is_message = start and kind in (BINARY, TEXT) and not self.frames
        if self.frames and not kind & CONTROL:
            size += self.conn.current_size or 0
        if size > self.config.ws_max_size:
            is_message, stop = False, len(unread)  # The header is enough for the general parser to refuse it.
        elif size > self._allowed:
            return self._ask_for_room(size)
        elif is_message and size > SHORT_BYTES:
            self._long = framing.LongFrame(unread, start, stop)
            return False
        if stop > len(unread):
            return False
        if not (self.close_sent or (self.writable.is_set() and (self._waiter or kind & CONTROL))):
            return True
        if is_message:
            self._deliver(framing.take(unread, start, stop), kind == TEXT)
        else:
            frame = bytes(unread[:stop])
            del unread[:stop]
            super().data_received(frame)
        return False

    def _continue_long(self, frame: framing.LongFrame) -> bool:
        if frame.size > self._allowed:
            return self._ask_for_room(frame.size)
        if not frame.fill(self._unread):
            return False
        if not (self.close_sent or (self.writable.is_set() and self._waiter)):
            return True
        self._long = None
        self._deliver(cast(bytes, frame.payload), frame.is_text)
        self._queue_a_turn()
        return True

    def _ask_for_room(self, size: int) -> bool:
        self._wanted = size
        self._stop_parsing() if self.close_sent else self._wake()
        return not self.close_sent

    def _deliver(self, data: bytes, is_text: bool) -> None:
        if is_text and not (data.isascii() or _is_utf8(data)):
            self.finish(CloseCode.INVALID_DATA, "a text message must be UTF-8")
        elif not (self.close_sent or (self.answer_at_once and self.answer_at_once(data, is_text))):
            self._message = Message(data, is_text)
            self._wake()

    def handle_cont(self, event: Frame) -> None:
        if len(self.frames) < MAX_FRAGMENTS:
            super().handle_cont(event)
        else:
            self.finish(CloseCode.MESSAGE_TOO_BIG, "too many fragments")

    def send_receive_event_to_app(self) -> None:
        data, self.frames = b"".join(self.frames), []
        self._deliver(data, self.curr_msg_data_type == "text")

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
        self._end()

    def _stop_parsing(self) -> None:
        """The client's close will not be seen, so tell it not to wait."""
        self._end()
        if self.transport.can_write_eof():
            self.transport.write_eof()

    def _end(self) -> None:
        self.ended = True
        self._unread.clear()
        self._long = None
        self._wake()

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._heard = True
        self._queue_a_turn()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.answer_at_once = None
        self._end()

    # Clients that vanish, or never read

    def start_keepalive(self) -> None:
        assert self.ping_timeout is not None
        self.ping_timer = self.loop.call_later(self.ping_timeout / SILENT_CHECKS, self._check_liveness)

    def _check_liveness(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        alive = self._heard or unsent < self._unsent or self._waiter is None
        self._heard, self._unsent, self._silences = False, unsent, 0 if alive else self._silences + 1
        if self._silences >= SILENT_CHECKS:
            self.finish(CloseCode.INTERNAL_ERROR, "the client has gone silent")
            return
        if self._silences and self.conn.state is State.OPEN and not self.transport.is_closing():
            self.conn.send_ping(b"")
            self.handle_ping()
        self.start_keepalive()

    def shutdown(self) -> None:
        if not self.handshake_complete or self.initial_response:
            refuse(self.transport, ServiceError("moved", "the server is shutting down"))
        self.finish(CloseCode.SERVICE_RESTART, "the server is shutting down")
        if self.close_timer:
            self.loop.call_later(CLOSE_SECONDS / 4, self.transport.abort)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
