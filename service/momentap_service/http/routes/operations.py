"""Health, metrics and limits."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.responses import PlainTextResponse

from momentap.wire import ServiceError
from momentap_service.http.routes.exchange import TheService, json_response
from momentap_service.messages.schemas import Health
from momentap_service.settings import Limits

router = APIRouter(tags=["Operations"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", response_model=Health, openapi_extra={"security": []})
async def health(service: TheService) -> Response:
    """200 while filters can be made and changes can be made durable, and otherwise 503."""
    if service.storage.fault:  # Anyone may ask, so the cause stays in the log.
        raise ServiceError("store_failed", "the store is failing; the server's log has the cause")
    if service.kernels.broken:
        raise ServiceError("compile_failed", "the server cannot make a filter; its log has the cause")
    return json_response({"status": "ok"})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: TheService) -> Response:
    """Prometheus metrics."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/limits", response_model=Limits)
async def get_limits(service: TheService) -> Response:
    """The limits in force."""
    return json_response(service.settings.in_force())
