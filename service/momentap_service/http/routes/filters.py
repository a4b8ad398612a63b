"""Creating, listing, retuning and deleting filters."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from momentap.config import Config
from momentap.filter import Filter
from momentap.wire import ServiceError, events
from momentap_service import limits
from momentap_service.http.routes.exchange import (
    Name,
    TheService,
    describe,
    documented_body,
    json_response,
    own,
    small_json,
)
from momentap_service.live import creation
from momentap_service.live.registry import NO_WRITER
from momentap_service.live.replay import ReplayState
from momentap_service.messages import requests
from momentap_service.messages.schemas import Created, CreateQuery, EpochQuery, FilterInfo, Page
from momentap_service.workers import log

router = APIRouter(prefix="/v1/filters")


@router.get("", response_model=Page, tags=["Filters"])
async def list_filters(
    service: TheService,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    after: Annotated[str, Query(description="The `next` of the page before.", max_length=4096)] = "",
    states: Annotated[bool, Query(description="Add each filter's `state`, which loads those at rest.")] = False,
) -> Response:
    """A page of filters, in the order of their names."""
    page = await service.registry.page(after, limit)
    if states:
        found = await service.reports.states(page["filters"])
        page["filters"] = [info | {"state": state} for info, state in zip(page["filters"], found, strict=True)]
    return json_response(page)


@router.put(
    "/{name}",
    response_model=Created,
    responses={201: {"model": Created, "description": "Created"}},
    openapi_extra=documented_body(
        "NewFilter", {"taps": 4, "rule": {"name": "momentum", "step": 0.01, "momentum": 0.9}}
    ),
    tags=["Create"],
)
async def create_filter(
    name: Name, query: Annotated[CreateQuery, Query()], request: Request, service: TheService
) -> Response:
    """Create a filter. Repeating the arguments that it was created with changes nothing, and answers 200."""
    arguments = await small_json(request, service)
    config, registry = Config.parse(arguments), service.registry

    def build() -> ReplayState:
        return ReplayState.begin(Filter.from_config(config), arguments=arguments, keep=query.keep)

    try:
        meta, streaming = await registry.meta(name, verify=True)
    except ServiceError as error:
        if error.code != "not_found":
            raise
        limits.check_config(config, service.settings)
        async with own(request, name, NO_WRITER) as slot:
            if slot.is_empty:
                await registry.install(slot, config, query.keep, build)
                log.info("%s: created, %s with %d taps", name, config.rule.name, config.taps)
                return describe(slot, 201, new=True)
            meta, streaming = slot.state.meta(), slot.writer is not None
    creation.check_same(meta, arguments, query.keep)
    return json_response(meta.describe(name, streaming) | {"new": False})


@router.get("/{name}", response_model=FilterInfo, tags=["Filters"])
async def get_filter(name: Name, service: TheService) -> Response:
    """The current configuration and position."""
    meta, streaming = await service.registry.meta(name, verify=True)
    return json_response(meta.describe(name, streaming))


@router.patch(
    "/{name}", response_model=FilterInfo, openapi_extra=documented_body("Retune", {"step": 0.005}), tags=["Filters"]
)
async def retune(name: Name, query: Annotated[EpochQuery, Query()], request: Request, service: TheService) -> Response:
    """Change the rule's parameters, between two frames. `position` is where the change took effect."""
    command = events.Retune.parse(await small_json(request, service))
    async with own(request, name) as slot:
        slot.state.expect(query.epoch)
        changes = requests.changes(command, slot.state.filter.config, service.settings)
        position = await slot.change(lambda draft: draft.retune(changes, slot.resumable))
        if slot.writer:
            slot.writer.notify(events.Retuned(position=position, config=slot.state.config))
        slot.announce()
        log.info("%s: retuned at position %d", name, position)
        return describe(slot, position=position)


@router.delete("/{name}", status_code=204, tags=["Delete"])
async def delete_filter(name: Name, query: Annotated[EpochQuery, Query()], request: Request) -> None:
    """Remove a filter, and close its stream."""
    async with own(request, name, restore=False) as slot:
        await slot.delete(query.epoch)
        log.info("%s: deleted", name)
