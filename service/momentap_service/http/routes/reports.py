"""What the monitor sees: on request, or as server-sent events."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from momentap import wire
from momentap.errors import MomentapError
from momentap.filter import Filter
from momentap.monitor import Response as FrequencyResponse
from momentap.monitor.report import Details, Report
from momentap_service import limits
from momentap_service.http.routes.exchange import Name, TheService, json_response
from momentap_service.live.reports import MIN_INTERVAL_SECONDS
from momentap_service.messages.schemas import EveryReport
from momentap_service.service import Service
from momentap_service.workers import first_of

router = APIRouter(prefix="/v1/filters/{name}", tags=["Reports"])

Which = Annotated[int, Query(ge=0, le=2**31, description="Which output, or which channel of a bank, from 0.")]
Interval = Annotated[float, Query(ge=MIN_INTERVAL_SECONDS, le=3600, description="Least seconds between reports.")]
Count = Annotated[int | None, Query(ge=1, examples=[1], description="End after this many reports; by default, never.")]
KEEP_ALIVE_SECONDS = 10


@router.get("/report", response_model=Report)
async def get_report(name: Name, service: TheService, output: Which = 0) -> Response:
    """Whether the filter is working, measured and predicted."""
    return json_response((await service.reports.current(name, output))[0])


@router.get("/reports", response_model=EveryReport)
async def get_reports(name: Name, service: TheService) -> Response:
    """The report of every output, or of every channel of a bank, all at one position."""
    reports = await service.reports.current(name, None)
    return json_response({"reports": reports, "position": reports[0]["position"]})


@router.get("/details", response_model=Details)
async def get_details(name: Name, service: TheService, output: Which = 0, matrices: bool = False) -> Response:
    """The history, the variance of each tap and, on request, the matrices behind the report."""

    def look(filter: Filter) -> Response:
        return Response(filter.details(output, matrices).model_dump_json(), media_type="application/json")

    return await service.registry.inspect(name, look)


@router.get("/response", response_model=FrequencyResponse)
async def get_response(name: Name, service: TheService, output: Which = 0) -> Response:
    """The frequency response, with its error bars, its coherence, and the bands that x has not excited."""

    def look(filter: Filter) -> Response:
        return Response(filter.response(output).model_dump_json(), media_type="application/json")

    return await service.registry.inspect(name, look)


class Events(StreamingResponse):
    """Holds a viewer's place while it is sent, and ends when the server stops."""

    media_type = "text/event-stream"
    service: Service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service = self.service
        if service.viewers >= service.settings.max_viewers:
            raise limits.refusal("too_many_viewers", "too many viewers", "max_viewers", service.settings)
        service.viewers += 1
        try:
            stopping = service.stopping.wait()
            if await first_of(stopping, self.listen_for_disconnect(receive), self.stream_response(send)) == 0:
                await send({"type": "http.response.body"})
        finally:
            service.viewers -= 1


@router.get("/events", response_class=Events, status_code=200)
async def watch(
    name: Name, service: TheService, output: Which = 0, interval: Interval = 0.5, count: Count = None
) -> Events:
    """A `report` event now and after every change. A slow viewer skips reports."""
    reports = service.reports.follow(name, output, interval)
    first = await anext(reports)  # A filter that cannot be reported on is an error, not an empty stream.

    async def events() -> AsyncIterator[bytes]:
        report, sent, reported = first, time.monotonic(), 0
        with suppress(MomentapError):
            while True:
                if report or time.monotonic() - sent > KEEP_ALIVE_SECONDS:
                    yield b"event: report\ndata: %b\n\n" % wire.encode(report[0]) if report else b":\n\n"
                    sent = time.monotonic()
                if (reported := reported + bool(report)) == count:
                    return
                report = await anext(reports)

    response = Events(events(), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
    response.service = service
    return response
