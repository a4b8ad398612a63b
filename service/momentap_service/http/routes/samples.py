"""Samples in and out: one call at a time, or as a stream."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response, WebSocket

from momentap import wire
from momentap.errors import InputError, MomentapError
from momentap.wire import events
from momentap.wire.blocks import Answer, Block, Call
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
from momentap_service.messages.schemas import OutputQuery, Processed, ProcessQuery, StreamQuery
from momentap_service.service import Service
from momentap_service.stream.handler import Stream, close_with
from momentap_service.transport.websocket import EXTENSION, Connection, Disconnected
from momentap_service.workers import log

router = APIRouter(prefix="/v1/filters/{name}", tags=["Samples"])

LIGHT_BODY_BYTES = 1 << 13
"""A longer body is always handled in a thread. A shorter one is taken to hold a sample in every 4 bytes."""


def _documented(schema: str, example: object) -> dict[str, Any]:
    body = documented_body(schema, example, binary=True)
    return {"response_model": Processed, "responses": {200: {"content": BINARY_CONTENT}}, "openapi_extra": body}


@router.post("/process", **_documented("Samples", {"x": [1, 0, 0, 0], "d": [0.5, -0.2, 0.1, 0]}))
async def process(
    name: Name, query: Annotated[ProcessQuery, Query()], request: Request, service: TheService
) -> Response:
    """Filter samples, given as JSON or as a binary frame, and answer in kind."""
    return await _answer("process", name, query, request, service)


@router.post("/output", **_documented("Output", {"x": [1, 0, 0, 0]}))
async def output(name: Name, query: Annotated[OutputQuery, Query()], request: Request, service: TheService) -> Response:
    """Give y for these samples. Nothing is learnt until `update` brings their errors."""
    return await _answer("output", name, ProcessQuery(**dict(query)), request, service)


@router.post("/update", **_documented("Update", {"e": [0.1, 0, 0, 0]}))
async def update(
    name: Name, query: Annotated[ProcessQuery, Query()], request: Request, service: TheService
) -> Response:
    """Learn from errors that were measured outside: those of the oldest samples that await theirs."""
    return await _answer("update", name, query, request, service)


async def _answer(call: Call, name: str, query: ProcessQuery, request: Request, service: Service) -> Response:
    media = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_frame = media == BINARY or ("format" in request.query_params and media != "application/json")
    async with body(request, service) as content, sole_writer(request, name, query) as slot:
        config = slot.state.filter.config
        slot.state.expect(query.epoch)
        layout, before = wire.Layout(config, query.format, query.output), slot.state.filter.position

        def run(draft: ReplayState, block: Block, position: int | None) -> tuple[Answer, dict[str, Any]]:
            limits.check_work(config, len(block), service.settings)
            answer = draft.call(block, query.position if position is None else position)
            return answer, {"position": draft.filter.position, "pending": draft.filter.pending, "epoch": draft.epoch}

        def answer_frame(draft: ReplayState) -> Response:
            answer, facts = run(draft, layout.unpack_block(content, call, query.adapt, query.mask), None)
            frame, facts["clipped"] = layout.pack_answer(*answer), layout.clipped
            return Response(frame, 200, {f"Momentap-{key.title()}": str(value) for key, value in facts.items()}, BINARY)

        def answer_json(draft: ReplayState) -> Response:
            command = events.COMMANDS[call].parse(requests.parse_json(content, service.settings))
            assert isinstance(command, events.Samples | events.Output | events.Update)
            draft.expect(command.epoch)
            block, shape = requests.block(command, config, query.adapt)
            answer, facts = run(draft, block, command.position)
            return json_response(requests.answer(answer, shape, query.output) | facts)

        light = len(content) <= min(4 * requests.light_samples(config), LIGHT_BODY_BYTES)
        light &= call == "process" and not slot.state.filter.pending  # A loop may compile, or give up many samples.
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
