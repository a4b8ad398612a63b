"""uvicorn's HTTP connection, with bounds on all that is read before any route or guard sees it."""

import asyncio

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
        self._time_the_silence()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            refuse(self.transport, ServiceError("too_large", f"the URL and headers pass {MAX_HEAD_BYTES:,} bytes"))
        self._time_the_silence()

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
