"""Samples in and out: one call at a time, or as a stream."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response, WebSocket

from momentap import wire
from momentap.errors import InputError, MomentapError
from momentap.wire.events import Samples
from momentap.wire.frames import Array
from momentap_service import limits
from momentap_service.http.problems import problem_response
from momentap_service.http.routes.exchange import (
    BINARY,
    BINARY_CONTENT,
    Name,
    TheService,
    body,
    documented_body,
    json_response,
    sole_writer,
)
from momentap_service.live.registry import ANY_WRITER, NO_WRITER
from momentap_service.live.replay import ReplayState
from momentap_service.messages import requests
from momentap_service.messages.schemas import Processed, ProcessQuery, StreamQuery
from momentap_service.service import Service
from momentap_service.stream.handler import Stream, close_with
from momentap_service.transport.websocket import EXTENSION, Connection, Disconnected
from momentap_service.workers import log

router = APIRouter(prefix="/v1/filters/{name}", tags=["Samples"])

LIGHT_BODY_BYTES = 1 << 13
"""A longer body is always handled in a thread. A shorter one is taken to hold a sample in every 4 bytes."""


@router.post(
    "/process",
    response_model=Processed,
    responses={200: {"content": BINARY_CONTENT}},
    openapi_extra=documented_body("Samples", {"x": [1, 0, 0, 0], "d": [0.5, -0.2, 0.1, 0]}, binary=True),
)
async def process(
    name: Name, query: Annotated[ProcessQuery, Query()], request: Request, service: TheService
) -> Response:
    """Filter samples, given as JSON or as a binary frame, and answer in kind."""
    media = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_frame = media == BINARY or ("format" in request.query_params and media != "application/json")
    async with body(request, service) as content, sole_writer(request, name, query) as slot:
        config = slot.state.filter.config
        slot.state.expect(query.epoch)
        layout, before = wire.Layout(config, query.format, query.output), slot.state.filter.position

        def call(draft: ReplayState, x: Array | None, d: Array, adapt: bool, at: int | None) -> tuple[Array, Array]:
            limits.check_work(config, len(d), service.settings)
            return draft.call(x, d, adapt, at)

        def answer_frame(draft: ReplayState) -> Response:
            frame = layout.pack_answer(*call(draft, *layout.unpack_request(content), query.adapt, query.position))
            facts = {"Position": draft.filter.position, "Epoch": draft.epoch, "Clipped": layout.clipped}
            return Response(frame, 200, {f"Momentap-{key}": str(value) for key, value in facts.items()}, BINARY)

        def answer_json(draft: ReplayState) -> Response:
            samples = Samples.parse(requests.parse_json(content, service.settings))
            draft.expect(samples.epoch)
            adapt = query.adapt if samples.adapt is None else samples.adapt
            position = query.position if samples.position is None else samples.position
            y, e = call(draft, *requests.signals(samples, config), adapt, position)
            facts = {"position": draft.filter.position, "epoch": draft.epoch}
            return json_response(requests.answer(y, e, query.output) | facts)

        light = len(content) <= min(4 * requests.light_samples(config), LIGHT_BODY_BYTES)
        response = await slot.advance(answer_frame if is_frame else answer_json, light)
        service.metrics.frames += 1
        service.metrics.samples += slot.state.filter.position - before
        service.metrics.clipped += layout.clipped
    return response


@router.websocket("/stream")
async def stream(name: str, socket: WebSocket, service: TheService) -> None:
    connection: Connection = socket.scope["extensions"][EXTENSION]
    subprotocol = wire.SUBPROTOCOL if wire.SUBPROTOCOL in socket.scope["subprotocols"] else None
    service.streams += 1
    try:
        await (await _attach(service, name, socket, connection, subprotocol)).serve()
    except Disconnected:
        log.debug("a client left during its handshake")
    except MomentapError as error:
        if subprotocol:
            await socket.accept(subprotocol)
            close_with(connection, service, error)
        else:
            await socket.send_denial_response(problem_response(socket, error))
    finally:
        service.streams -= 1


async def _attach(
    service: Service, name: str, socket: WebSocket, connection: Connection, subprotocol: str | None
) -> Stream:
    limits.check_name(name, service.settings)
    query = StreamQuery.parse(dict(socket.query_params))
    if query.received is not None and query.session is None:
        raise InputError("received needs the session that it belongs to")
    async with service.registry.own(name, ANY_WRITER if query.force else query.session or NO_WRITER) as slot:
        if connection.ended:  # It waited, as in a paused replica, and its client may have resumed elsewhere.
            raise Disconnected
        slot.state.expect(query.epoch)
        if slot.writer is None and service.streams > service.settings.max_streams:
            raise limits.refusal("too_many_streams", "too many streams are open", "max_streams", service.settings)
        await slot.take_over(query.session, query.received, query.force)
        await socket.accept(subprotocol)
        slot.writer = writer = Stream(service, slot, connection, query)
        log.info("%s: stream opened at position %d", name, slot.state.filter.position)
        return writer
