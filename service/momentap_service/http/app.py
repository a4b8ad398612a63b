"""The ASGI application: routes, guards and the OpenAPI schema."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from pydantic.json_schema import models_json_schema
from starlette.middleware.cors import CORSMiddleware

from momentap.config import Config
from momentap.presets import PRESETS
from momentap.rules import RULES
from momentap.wire.events import Output, Samples, Update
from momentap_service import dashboard
from momentap_service.http import problems
from momentap_service.http.access import AccessControl
from momentap_service.http.routes import filters, operations, reports, samples, state
from momentap_service.messages import schemas
from momentap_service.metrics import CountRequests
from momentap_service.service import Service

DESCRIPTION = """Streaming adaptive filters. Every change is durable before its answer.

Samples also flow through `WS /v1/filters/{name}/stream?format=f32&output=ye`: each binary message of
interleaved little-endian `x…, d` is answered by one of `y, e`.

The examples work as they stand, in the order shown, on a filter named `room`."""
TAGS = ("Create", "Samples", "Filters", "Reports", "State", "Operations", "Delete")
"""The order of the page. Within a group, the viewer would put GET before the PUT that makes its filter."""


def create_app(service: Service, routers: Sequence[APIRouter] = ()) -> FastAPI:
    problem = {"schema": {"$ref": "#/components/schemas/Problem"}}
    app = FastAPI(
        title="momentap",
        version=version("momentap"),
        description=DESCRIPTION,
        openapi_tags=[{"name": tag} for tag in TAGS],
        lifespan=lambda _: service.running(),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"description": "A problem", "content": {"application/problem+json": problem}}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for router in (samples.router, filters.router, state.router, reports.router, operations.router, *routers):
        app.include_router(router)
    dashboard.install(app)
    problems.install(app)

    # The last one added sees a request first.
    app.add_middleware(AccessControl, settings=service.settings)
    if origins := [origin.rstrip("/") for origin in service.settings.allowed_origins]:
        exposed = ["Momentap-Position", "Momentap-Pending", "Momentap-Epoch", "Momentap-Clipped"]
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"], expose_headers=exposed
        )
    app.add_middleware(CountRequests, metrics=service.metrics)

    generate = app.openapi
    app.openapi = cache(lambda: _complete(generate(), service))  # type: ignore[method-assign]
    return app


def _complete(openapi: dict[str, Any], service: Service) -> dict[str, Any]:
    """Add the schemas of the bodies that the routes read themselves."""
    models = (Samples, Output, Update, schemas.NewWeights, schemas.TrueWeights, schemas.Problem, Config)
    _, found = models_json_schema([(m, "validation") for m in models], ref_template="#/components/schemas/{model}")
    components = openapi["components"]
    known = components["schemas"] = found["$defs"] | components["schemas"]
    preset = {"type": "object", "required": ["preset"], "properties": {"preset": {"enum": list(PRESETS)}}}
    known["NewFilter"] = {
        "description": "The arguments of `Filter`, or a preset and its options.",
        "anyOf": [{"$ref": "#/components/schemas/Config"}, preset],
    }
    parameters = {name: {} for rule in RULES.values() for name in rule.model_fields}  # type: ignore[var-annotated]
    known["Retune"] = {
        "description": "New values for parameters of the filter's rule.",
        "type": "object",
        "properties": parameters,
    }
    if service.settings.token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        openapi["security"] = [{"token": []}]
    return openapi
