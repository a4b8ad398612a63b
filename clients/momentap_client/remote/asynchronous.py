"""A filter in a service, for asyncio."""

import asyncio
import secrets
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Self, TypeVar

import numpy as np

from momentap import snapshot, wire
from momentap.config import Config
from momentap.errors import InputError, MomentapError
from momentap.monitor import Details, Report, Response
from momentap.pipeline import validation
from momentap.rules.base import Rule
from momentap.wire import Block, ServiceError, events
from momentap_client.remote.address import Address
from momentap_client.remote.calls import Call, Samples
from momentap_client.remote.failures import Backoff
from momentap_client.remote.http import Http
from momentap_client.remote.link import Link
from momentap_client.remote.session import CONTINUE, SAVE, Request, Session, text

T = TypeVar("T")

HASTY_SECONDS = 2
"""How long closing may take when an error is already on its way to the caller."""


class AsyncRemoteFilter:
    """The methods of `Filter` as coroutines. Calls take effect in the order in which they start.

    The first samples make this client the filter's one writer. Until then it only looks on, and disturbs nobody.
    """

    def __init__(
        self,
        url: str,
        name: str,
        taps: int | None = None,
        rule: Rule | str | None = None,
        *,
        token: str | None = None,
        timeout: float = 30,
        buffer_bytes: int = 32 << 20,
        force: bool = False,
        keep: bool = True,
        snapshot: bytes | None = None,
        true_weights: Any = None,
        **settings: Any,
    ) -> None:
        """Use as `async with connect_async(...) as f`, or `f = await connect_async(...)`. See `connect`."""
        if not (timeout > 0 and buffer_bytes > 0):
            raise InputError(f"timeout and buffer_bytes must be above 0, not {timeout} and {buffer_bytes}")
        settings = {key: value for key, value in (("taps", taps), ("rule", rule)) if value is not None} | settings
        if settings and snapshot is not None:
            raise InputError("a snapshot holds its own settings: give it or them, not both")
        self.name, self._address = name, Address(url, name, token)
        self._timeout, self._buffer_bytes, self._force = timeout, buffer_bytes, force
        self._wanted, self._keep = (_as_given(settings) if settings else None, snapshot, true_weights), bool(keep)
        self.is_new = False
        """Whether this client created the filter."""
        self._http = Http(self._address, timeout)
        self._turn = asyncio.Lock()
        self._link: Link | None = None

    # What the last answer said

    @property
    def config(self) -> Config:
        return self._session.config

    @property
    def position(self) -> int:
        """The number of samples answered so far."""
        return self._session.position

    @property
    def pending(self) -> int:
        """The samples that `output` has taken and that await their errors."""
        return self._session.pending

    @property
    def latency(self) -> int:
        return self._session.latency

    @property
    def is_current(self) -> bool:
        """Whether `config` and `position` need no `refresh`: this is the writer, and it waits for nothing."""
        return self._link is None or (self._session.is_writer and self._session.idle)

    async def refresh(self) -> None:
        """Bring `config` and `position` up to date."""
        async with self._turn:
            if self._open_link.session.is_writer:
                await self._command(CONTINUE)
            else:
                await self._begin(await self._http.describe("GET"))

    # Samples

    async def process(self, x: Any, d: Any = None, *, adapt: Any = True) -> tuple[Any, Any]:
        """As `Filter.process`. The whole input is checked before any of it is sent."""
        return await (await self.submit(x, d, adapt=adapt))

    async def submit(self, x: Any, d: Any = None, *, adapt: Any = True) -> asyncio.Future[tuple[Any, Any]]:
        """Send samples, waiting only for room in the window, and return a future of y and e.

        If a call fails, those submitted after it go on, as they would on a local filter.
        """
        async with self._turn:
            config = self._open_link.session.config
            x, d, shape = validation.arrange(config, x, d)
            validation.check_values(config, x, d)
            return await self._send(Block("process", x, d, _flags(adapt, d)), shape)

    async def output(self, x: Any) -> Any:
        """As `Filter.output`."""
        async with self._turn:
            validation.check_loop(config := self._open_link.session.config)
            x, shape = validation.arrange_x(config, x)
            validation.check_signal(config, "x", x)
            answer = await self._send(Block("output", x, None), shape)
        return await answer

    async def update(self, e: Any, *, adapt: Any = True) -> None:
        """As `Filter.update`."""
        async with self._turn:
            validation.check_loop(config := self._open_link.session.config)
            validation.check_signal(config, "e", e := validation.arrange_e(config, e))
            answer = await self._send(Block("update", None, e, _flags(adapt, e)), ())
        await answer

    async def _send(self, block: Block, shape: tuple[int, ...]) -> asyncio.Future[Any]:
        link, session, count = self._open_link, self._session, len(block)
        if not session.is_writer:
            await self._command(CONTINUE)
        tagged, most = block.call != "process" or block.adapt is not True, session.frame_samples
        if tagged:  # How the calls of a loop are cut decides which samples are given up, so they stay whole.
            most = min(most, session.tagged_samples) if block.call == "process" else session.tagged_samples
        if block.call == "update" and count > most:
            raise InputError(f"update has {count:,} errors, but the service takes at most {most:,} at a time")
        call, start, layout = Samples(session, block, shape), 0, session.layout
        try:
            while start < count and not call.done():
                piece = block if count <= most else block[start : start + most]
                frame = layout.pack_tagged(piece) if tagged else layout.pack_request(piece.x, piece.d)  # type: ignore[arg-type]
                link.submit(Request(frame, call, min(most, count - start), block.call, tagged))
                await link.room()
                start += most
        except BaseException:
            call.future.cancel()
            raise
        return call.future

    # Looking

    async def weights(self) -> np.ndarray:
        weights = await self._read("/weights", wire.decode, lambda answer: answer["position"])
        return wire.from_json(weights["weights"], "weights").astype(self.config.dtype)

    async def true_weights(self) -> np.ndarray | None:
        weights = (await self._read("/true-weights", wire.decode, lambda answer: answer["position"]))["weights"]
        return None if weights is None else wire.from_json(weights, "weights").astype(self.config.dtype)

    async def report(self, output: int = 0) -> Report:
        return await self._read("/report", Report.model_validate_json, lambda r: r.position, output=output)

    async def reports(self) -> list[Report]:
        """The report of every output, or of every channel of a bank."""
        answer = await self._read("/reports", wire.decode, lambda answer: answer["position"])
        return [Report.model_validate(report) for report in answer["reports"]]

    async def details(self, output: int = 0, matrices: bool = False) -> Details:
        query = {"output": output, "matrices": bool(matrices)}
        return await self._read("/details", Details.model_validate_json, lambda r: r.position, **query)

    async def response(self, output: int = 0) -> Response:
        return await self._read("/response", Response.model_validate_json, lambda r: r.position, output=output)

    async def snapshot(self) -> bytes:
        return await self._read("/snapshot", bytes, lambda data: snapshot.peek(data).position + self.pending)

    # Changing

    async def retune(self, **changes: Any) -> None:
        plain = {key: value.item() if isinstance(value, np.generic) else value for key, value in changes.items()}
        async with self._turn:
            self.config.retuned(plain)
            if self._open_link.session.is_writer:
                await self._command(text(events.Retune(rule=plain)))
            else:
                await self._begin(await self._http.describe("PATCH", "", {"rule": plain}, epoch=self._session.epoch))

    async def reset(self) -> None:
        await self._start_over("POST", "/reset", None)

    async def restore(self, data: bytes) -> None:
        """Replace the filter, settings included, with the one that a snapshot holds."""
        snapshot.peek(data)
        await self._start_over("PUT", "/snapshot", bytes(data))

    async def set_weights(self, weights: Any) -> None:
        await self._start_over("PUT", "/weights", {"weights": self._as_json("weights", weights)})

    async def set_true_weights(self, weights: Any) -> None:
        body = {"weights": None if weights is None else self._as_json("true_weights", weights)}
        async with self._turn:
            await self._save()  # Otherwise a replay would measure earlier samples against the new weights.
            await self._http.call("PUT", "/true-weights", body, epoch=self._session.epoch)

    async def save(self) -> None:
        """Return once every sample given so far is durable. Without this, that takes up to a second."""
        async with self._turn:
            await self._save()

    async def delete(self) -> None:
        """Remove the filter from the service, and close."""
        async with self._turn:
            try:
                await self._http.call("DELETE", epoch=self._open_link.session.epoch)
            except ServiceError as error:
                if error.code != "not_found":
                    raise
            await self._release()

    # Opening and closing

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if self._link:
            return self
        (arguments, stored, true_weights), http = self._wanted, self._http
        try:
            query: dict[str, Any] = {} if self._keep else {"keep": False}
            if stored is not None:
                snapshot.peek(stored)
                query |= {"new_epoch": secrets.token_hex(8), "force": self._force}
                description = await http.describe("PUT", "/snapshot", bytes(stored), **query)
            elif arguments is not None:
                description = await http.describe("PUT", "", arguments, **query)
            else:
                description = await http.describe("GET")
            if not self._keep and description.get("keep", True):
                raise ServiceError("config_conflict", f"keep=False, but the service stores {self.name!r}")
            self.is_new = description.get("new", False)
            await self._begin(description)
            if self.is_new and not self._keep:
                await self._command(CONTINUE)  # The open stream keeps the filter until the first samples come.
            if true_weights is not None:
                await self.set_true_weights(true_weights)
        except BaseException:
            await self._release()
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self.close(hasty=kind is not None)

    async def close(self, hasty: bool = False) -> None:
        """Wait until everything is answered and durable, and let the filter go. It stays in the service.

        A `hasty` close tries only briefly, and raises nothing.
        """
        if self._link is None:
            return
        try:
            if hasty:
                with suppress(MomentapError, TimeoutError):
                    await asyncio.wait_for(self.save(), HASTY_SECONDS)
            else:
                await self.save()
        except ServiceError as error:
            if error.code not in ("not_found", "epoch_changed", "superseded"):  # Nothing is left to save to.
                raise
        finally:
            await self._release()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._address.filter}>"

    @property
    def _open_link(self) -> Link:
        if self._link is None:
            raise ServiceError("closed", f"the connection to {self.name!r} is not open")
        return self._link

    async def _begin(self, description: dict[str, Any]) -> None:
        """Start a new session, on the filter as the service describes it."""
        if self._link:
            await self._link.close()
        self._session = Session(description, self._buffer_bytes, self._force)
        self._link = Link(self._address, self._session, self._timeout)

    async def _release(self) -> None:
        link, self._link = self._link, None
        if link:
            await link.close()
        await self._http.close()

    async def _command(self, message: str) -> None:
        """Send a command after all that went before. CONTINUE does nothing else, so it waits for those."""
        call: Call[Any] = Call()
        self._open_link.submit(Request(message, call, alone=True))
        await call.future

    async def _save(self) -> None:
        if self._open_link.session.unsaved:
            await self._command(SAVE)

    async def _read(self, path: str, parse: Callable[[bytes], T], position: Callable[[T], int], **query: Any) -> T:
        """A writer must see its own samples, which a server that has just restarted, or another replica, may lack."""
        async with self._turn:
            session, barrier, backoff = self._open_link.session, CONTINUE, Backoff(self._timeout)
            while True:
                if session.is_writer:
                    await self._command(barrier)
                    if not session.shows_in_position:
                        await self._command(barrier := SAVE)
                answer = parse(await self._http.call("GET", path, **query))
                if not session.is_writer or position(answer) == session.position:
                    return answer
                if barrier is SAVE:
                    detail = f"the service stays at position {position(answer)}, not {session.position}"
                    await backoff.pause(ServiceError("position_conflict", detail))
                barrier = SAVE

    async def _start_over(self, method: str, path: str, body: Any) -> None:
        """Make a change that begins a new epoch. Naming the epoch makes the call safe to repeat."""
        async with self._turn:
            if was_writer := self._open_link.session.is_writer:
                await self._command(SAVE)  # This also fails if another writer has the filter, which force would evict.
            query = {"epoch": self._session.epoch, "new_epoch": secrets.token_hex(8)}
            force = was_writer or self._force
            await self._begin(await self._http.describe(method, path, body, force=force, **query))
            if was_writer:
                await self._command(CONTINUE)

    def _as_json(self, name: str, weights: Any) -> Any:
        return wire.to_json(validation.numbers(self.config, name, weights))


def _flags(adapt: Any, d: np.ndarray) -> bool | np.ndarray:
    return adapt if type(adapt) is bool else validation.mask(adapt, *d.shape)


def _as_given(settings: dict[str, Any]) -> dict[str, Any]:
    """Checked settings as JSON, with no default filled in, so that they name the same filter in every release."""
    whole = Config.parse(settings).model_dump(mode="json")
    given: dict[str, Any] = {}
    for key, value in settings.items():
        try:
            given |= wire.decode(wire.encode({key: value}))
        except TypeError:  # An object, such as a rule or a dtype.
            if key not in whole:
                return whole
            given[key] = whole[key]
    return given


connect_async = AsyncRemoteFilter
