"""The HTTP calls on one filter. Each is safe to repeat, and is repeated until it works or time runs out."""

from contextlib import suppress
from typing import Any

import httpx

from momentap import wire
from momentap.errors import InputError
from momentap.wire import ServiceError
from momentap_client.remote.address import Address
from momentap_client.remote.failures import Backoff, broken, foreign, refusal
from momentap_client.remote.session import Interrupted


class Http:
    def __init__(self, address: Address, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self._has_connected = False
        self._client = httpx.AsyncClient(
            headers={name.encode(): value for name, value in address.headers.items()},
            verify=address.tls or False,  # Plain HTTP has no certificate, and loading the authorities is slow.
            trust_env=address.may_use_proxy,
        )

    async def call(self, method: str, path: str = "", body: Any = None, **query: Any) -> bytes:
        """The body of the answer. `body` is bytes, or a value to send as JSON."""
        backoff = Backoff(self._timeout)
        while True:
            try:
                return await self._once(method, path, body, query)
            except Interrupted as interruption:
                await backoff.pause(interruption.cause)

    async def describe(self, method: str, path: str = "", body: Any = None, **query: Any) -> dict[str, Any]:
        """A call that is answered with the filter's description."""
        answer = await self.call(method, path, body, **query)
        with suppress(InputError):
            if "epoch" in (description := wire.decode(answer)):
                return description
        raise foreign(self._address.server, 200)

    async def close(self) -> None:
        await self._client.aclose()

    async def _once(self, method: str, path: str, body: Any, query: dict[str, Any]) -> bytes:
        server, is_json = self._address.server, isinstance(body, dict)
        try:
            response = await self._client.request(
                method,
                self._address.filter + path,
                params=query,
                # A PUT may make a filter, which a new service must first compile.
                timeout=min(self._timeout * (4 if method == "PUT" else 1), 86400),
                content=wire.encode(body) if is_json else body,
                headers={"Content-Type": "application/json" if is_json else "application/octet-stream"},
            )
        except httpx.TransportError as error:
            # A server that was never there is far more often a wrong URL than one about to start.
            if isinstance(error, httpx.ConnectError) and not self._has_connected:
                how = ", with TLS and a certificate that this machine trusts" if self._address.tls else ""
                detail = f"cannot connect to {server} ({error}): is `momentap serve` running there{how}?"
                raise ServiceError("unreachable", detail) from None
            self._has_connected = True
            raise broken(server, error) from None
        self._has_connected = True
        if not response.is_success or response.headers.get("content-type", "").startswith("text/"):
            raise refusal(server, response.status_code, response.content)
        return response.content
