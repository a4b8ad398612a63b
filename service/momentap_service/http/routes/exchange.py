"""What the routes share: the service, a checked name, bounded bodies and JSON answers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated, Any

from fastapi import Depends, Path, Request, Response
from starlette.requests import ClientDisconnect, HTTPConnection

from momentap import wire
from momentap.wire import ServiceError
from momentap_service import limits
from momentap_service.live.registry import ANY_WRITER, NO_WRITER
from momentap_service.live.slot import Slot
from momentap_service.messages.requests import MAX_SETTINGS_BYTES
from momentap_service.messages.schemas import WriteQuery
from momentap_service.service import Service

BINARY = "application/octet-stream"
BINARY_CONTENT = {BINARY: {"schema": {"type": "string", "format": "binary"}}}


async def _service(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]


async def _name(
    connection: HTTPConnection,
    name: Annotated[str, Path(examples=["room"], json_schema_extra={"pattern": wire.NAME_PATTERN})],
) -> str:
    limits.check_name(name, connection.app.state.service.settings)
    return name


Name = Annotated[str, Depends(_name)]


def json_response(content: Any, status: int = 200) -> Response:
    return Response(wire.encode(content), status, media_type="application/json")


def describe(slot: Slot, status: int = 200, **differences: Any) -> Response:
    return json_response(slot.state.meta().describe(slot.name, slot.writer is not None) | differences, status)


def documented_body(json: str | None = None, example: object = None, binary: bool = False) -> dict[str, Any]:
    """OpenAPI for a body that the route reads itself. `json` names its schema, and /docs fills in the `example`."""
    schema = {"$ref": f"#/components/schemas/{json}"}
    content: dict[str, Any] = {"application/json": {"schema": schema, "examples": {"first": {"value": example}}}}
    content = (content if json else {}) | (BINARY_CONTENT if binary else {})
    return {"requestBody": {"required": True, "content": content}}


@asynccontextmanager
async def body(
    request: Request, service: Service, setting: str = "max_message_bytes", weight: int = limits.WORKSPACE
) -> AsyncIterator[bytes]:
    """The body, which counts `weight` times against the memory limit, from its first byte to the end of the block."""
    settings = service.settings
    async with AsyncExitStack() as reserved:
        chunks = []
        too_long = limits.refusal("too_large", "the body is too long", setting, settings)
        async for chunk in _chunks(request, service, getattr(settings, setting), too_long):
            await reserved.enter_async_context(service.registry.reserve(weight * len(chunk)))
            chunks.append(chunk)
        whole = b"".join(chunks)
        chunks.clear()
        yield whole


async def small_json(request: Request, service: Service) -> dict[str, Any]:
    limit = min(MAX_SETTINGS_BYTES, service.settings.max_message_bytes)
    too_long = ServiceError("too_large", f"settings take at most {limit:,} bytes", limit=limit)
    return wire.decode(b"".join([chunk async for chunk in _chunks(request, service, limit, too_long)]))


async def _chunks(request: Request, service: Service, limit: int, too_long: ServiceError) -> AsyncIterator[bytes]:
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_long
    stream, patience = request.stream(), service.settings.client_timeout_seconds
    while True:
        try:
            async with asyncio.timeout(patience):
                chunk = await anext(stream, b"")
        except TimeoutError:
            raise ServiceError("too_slow", f"the body stopped arriving for {patience:g} s") from None
        if not chunk:
            return
        if (limit := limit - len(chunk)) < 0:
            raise too_long
        yield chunk


@asynccontextmanager
async def own(request: Request, name: str, claim: str = ANY_WRITER, restore: bool = True) -> AsyncIterator[Slot]:
    """The slot to change, for a request whose body has been read."""
    async with request.app.state.service.registry.own(name, claim, restore) as slot:
        # A replica that wakes from a pause finds requests whose senders have long since tried elsewhere.
        if await request.is_disconnected():
            raise ClientDisconnect
        yield slot


@asynccontextmanager
async def sole_writer(request: Request, name: str, query: WriteQuery) -> AsyncIterator[Slot]:
    """The slot, for a change that no stream can outlive. With force, its success closes the stream."""
    async with own(request, name, ANY_WRITER if query.force else NO_WRITER) as slot:
        slot.check_no_writer(query.force)
        before = slot.current
        yield slot
        if before and before is not slot.current:
            slot.dismiss(slot.state.eviction(before.epoch))
