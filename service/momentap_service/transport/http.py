"""uvicorn's HTTP connection, with bounds on all that is read before any route or guard sees it."""

import asyncio
import socket

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from momentap import wire
from momentap.wire import ServiceError

MAX_HEAD_BYTES = 1 << 16
MAX_PIPELINED = 256


def refuse(transport: asyncio.Transport, error: ServiceError) -> None:
    """Answer a request that the application will not see with a problem document, and close."""
    if not transport.is_closing():
        body = wire.encode(wire.to_problem(error))
        headers = b"content-type: application/problem+json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
        transport.write(STATUS_LINE[error.status] + headers % len(body) + body)
        transport.close()


class HttpConnection(HttpToolsProtocol):
    _head_bytes = 0
    """Received since the last byte of a body or the end of a head."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Without uvloop, Nagle's algorithm would hold each body until the client has acknowledged its head.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._time_the_silence()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        self._unset_keepalive_if_required()
        while data:
            data = self._parse(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            refuse(self.transport, ServiceError("too_large", f"the URL and headers pass {MAX_HEAD_BYTES:,} bytes"))
        self._time_the_silence()

    def _parse(self, data: bytes) -> bytes:
        """Feed the parser, and return what must be fed again."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("")
        except httptools.HttpParserUpgrade as upgrade:
            if self._get_upgrade() == b"websocket":
                self.handle_websocket_upgrade()
            elif self.scope["method"] == "CONNECT":
                self.send_400_response("")
            else:
                return self._without_upgrade() + data[int(upgrade.args[0]) :]
        return b""

    def _should_upgrade(self) -> bool:
        """uvicorn asks this of each request that offers an upgrade, and then leaves the request alone."""
        return True

    def _without_upgrade(self) -> bytes:
        """Decline an offer such as `h2c`. The parser has skipped the body, so a new one reads the request again."""
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn sets up its own.
        return b"\r\n".join([start, *headers, b"", b""])

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= MAX_PIPELINED:
            raise OverflowError  # The parser turns this into a 400, which closes the connection.
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        refuse(self.transport, ServiceError("bad_request", "the request is not valid HTTP, or too many are pipelined"))

    def _time_the_silence(self) -> None:
        """uvicorn times it after an answer, but neither before the first request nor in the middle of a head."""
        is_http = self in self.connections
        if is_http and (self.cycle is None or self.cycle.response_complete):
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )
