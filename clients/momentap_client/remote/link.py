"""A session on a WebSocket, which is opened again whenever it breaks."""

import asyncio

from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.server import broadcast
from websockets.exceptions import InvalidStatus, WebSocketException

from momentap.errors import MomentapError
from momentap.wire import ServiceError
from momentap_client.remote.address import Address
from momentap_client.remote.failures import Backoff, broken, refusal
from momentap_client.remote.session import Interrupted, Request, Session

SILENCE_SECONDS = 10
"""A server that takes longer than this over a handshake or a ping is taken to be gone."""
MAX_ANSWER_BYTES = 1 << 29
"""An answer has two columns for each output, so it is at most twice the size of its frame."""


class Link:
    def __init__(self, address: Address, session: Session, timeout: float) -> None:
        self.session, self._address, self._timeout = session, address, timeout
        self._socket: ClientConnection | None = None
        self._task: asyncio.Task[None] | None = None
        self._room = asyncio.Event()

    def submit(self, request: Request) -> None:
        self.session.submit(request)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        self._flush()

    async def room(self) -> None:
        """Wait until everything submitted has been sent, or has failed."""
        while not self.session.has_room:
            self._room.clear()
            await self._room.wait()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _flush(self) -> None:
        if self._socket:
            # The window bounds what is unsent, so there is no need to wait for the socket as `send` would.
            for message in self.session.outgoing():
                if not self._socket.transport.is_closing():  # asyncio would print a warning for each.
                    broadcast([self._socket], message)
        if self.session.has_room:
            self._room.set()

    async def _run(self) -> None:
        backoff = Backoff(self._timeout)
        error: MomentapError = ServiceError("closed", "the connection was closed before the answer came")
        try:
            while True:
                try:
                    await self._converse()
                except Interrupted as interruption:
                    if self.session.recovered:
                        backoff = Backoff(self._timeout)
                    self.session.disconnected()
                    await backoff.pause(interruption.cause)
        except MomentapError as final:
            error = final
        finally:
            self.session.abandon(error)
            self._room.set()

    async def _converse(self) -> None:
        address, silence = self._address, min(SILENCE_SECONDS, self._timeout)
        try:
            socket = await connect(
                address.stream(self.session.query()),
                additional_headers={name: value.decode("latin-1") for name, value in address.headers.items()},
                ssl=address.tls,
                proxy=address.may_use_proxy or None,
                compression=None,
                open_timeout=silence,
                ping_interval=silence / 2,
                ping_timeout=silence,
                close_timeout=1,
                max_size=MAX_ANSWER_BYTES,
            )
        except InvalidStatus as refused:
            raise refusal(address.server, refused.response.status_code, bytes(refused.response.body)) from None
        except (OSError, EOFError, WebSocketException) as error:
            raise broken(address.server, error) from None
        self._socket = socket
        try:
            while True:
                self.session.receive(await socket.recv())
                self._flush()
        except WebSocketException as error:
            raise broken(address.server, f"the stream closed ({error})") from None
        finally:
            self._socket = None
            await socket.close()
