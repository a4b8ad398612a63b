"""A filter's state: weights, snapshots and starting over."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from momentap import snapshot, wire
from momentap.config import Config
from momentap.filter import Filter
from momentap.wire.blocks import Array
from momentap_service import limits
from momentap_service.http.routes.exchange import (
    BINARY,
    BINARY_CONTENT,
    Name,
    TheService,
    body,
    describe,
    documented_body,
    json_response,
    own,
    sole_writer,
)
from momentap_service.live import creation
from momentap_service.live.replay import ReplayState
from momentap_service.live.slot import Slot
from momentap_service.messages import long_json, requests
from momentap_service.messages.schemas import (
    Created,
    EpochQuery,
    FilterInfo,
    NewWeights,
    RestartQuery,
    SnapshotQuery,
    TrueWeights,
    Weights,
)
from momentap_service.workers import log, run

router = APIRouter(prefix="/v1/filters/{name}", tags=["State"])

_EXAMPLE = {"weights": [0.5, -0.2, 0.1, 0]}


@router.get("/weights", response_model=Weights)
async def get_weights(name: Name, service: TheService) -> Response:
    """The impulse response, newest tap first."""
    return await service.registry.inspect(name, lambda filter: _weights(filter.weights, filter), quick=True)


@router.put("/weights", response_model=FilterInfo, openapi_extra=documented_body("NewWeights", _EXAMPLE))
async def set_weights(
    name: Name, query: Annotated[RestartQuery, Query()], request: Request, service: TheService
) -> Response:
    """Carry on from a known response. This keeps the position, and starts a new epoch."""

    def edit(draft: ReplayState) -> None:
        weights = NewWeights.parse(requests.parse_json(text, service.settings)).weights
        draft.assign(wire.from_json(weights, "weights"), query.new_epoch)

    async with body(request, service) as text, sole_writer(request, name, query) as slot:
        if not _is_repeat(slot, query):
            await slot.change(edit)
    return describe(slot)


@router.get("/true-weights", response_model=Weights)
async def get_true_weights(name: Name, service: TheService) -> Response:
    """The true system that the monitor has been told, or null."""
    return await service.registry.inspect(name, lambda filter: _weights(filter.true_weights, filter), quick=True)


@router.put("/true-weights", response_model=FilterInfo, openapi_extra=documented_body("TrueWeights", _EXAMPLE))
async def set_true_weights(
    name: Name, query: Annotated[EpochQuery, Query()], request: Request, service: TheService
) -> Response:
    """Tell the monitor the true system, in a simulation, so that it measures against it."""
    async with body(request, service) as text, own(request, name) as slot:
        slot.state.expect(query.epoch)

        def edit(draft: ReplayState) -> None:
            weights = TrueWeights.parse(requests.parse_json(text, service.settings)).weights
            draft.filter.true_weights = None if weights is None else wire.from_json(weights, "weights")

        await slot.change(edit)
        slot.announce()
        return describe(slot)


@router.get("/snapshot", response_class=Response, responses={200: {"content": BINARY_CONTENT}})
async def get_snapshot(name: Name, service: TheService) -> Response:
    """The bytes of `Filter.snapshot`, from which the filter continues exactly."""
    return Response(await service.registry.inspect(name, Filter.snapshot, quick=True), media_type=BINARY)


@router.put(
    "/snapshot",
    response_model=Created,
    responses={201: {"model": Created, "description": "Created"}},
    openapi_extra=documented_body(binary=True),
)
async def put_snapshot(
    name: Name, query: Annotated[SnapshotQuery, Query()], request: Request, service: TheService
) -> Response:
    """Create or replace a filter from a snapshot, such as the file from the call above. This starts a new epoch."""
    async with body(request, service, "max_snapshot_bytes", weight=2) as stored:
        config = (await run(lambda: snapshot.peek(stored))).config
        limits.check_config(config, service.settings)
        async with sole_writer(request, name, query) as slot:
            is_new, old = slot.is_empty, slot.current
            if old and query.keep is not None:
                creation.check_keep(old.meta(), query.keep)
            keep = old.keep if old else query.keep is not False

            def build() -> ReplayState:
                state = ReplayState.begin(Filter.restore(stored), query.new_epoch, keep=keep)
                if old and _is_same_but_retuned(config, old.filter.config):  # Its creating PUT stays repeatable.
                    state.created, state.arguments = old.created, old.arguments
                return state

            if not _is_repeat(slot, query):
                await service.registry.install(slot, config, keep, build)
                log.info("%s: restored from a snapshot", name)
    return describe(slot, 201 if is_new else 200, new=is_new)


@router.post("/reset", response_model=FilterInfo)
async def reset(name: Name, query: Annotated[RestartQuery, Query()], request: Request) -> Response:
    """Start over with the current configuration, in a new epoch."""
    async with sole_writer(request, name, query) as slot:
        if not _is_repeat(slot, query):
            await slot.change(lambda draft: draft.reset(query.new_epoch))
            log.info("%s: reset", name)
    return describe(slot)


def _weights(weights: Array | None, filter: Filter) -> Response:
    shown = None if weights is None else long_json.to_json(weights)
    return json_response({"weights": shown, "position": filter.position})


def _is_repeat(slot: Slot, query: RestartQuery) -> bool:
    if slot.current and slot.current.epoch == query.new_epoch:
        return True
    if query.epoch:
        slot.state.expect(query.epoch)
    return False


def _is_same_but_retuned(config: Config, old: Config) -> bool:
    same = all(value == getattr(old, field) for field, value in config if field != "rule")
    return same and config.rule.name == old.rule.name
