"""The dashboard and `/docs`: static pages that use the public HTTP calls and load nothing from elsewhere."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from starlette.routing import NoMatchFound

from momentap_service.dashboard.assets import Asset, collect
from momentap_service.dashboard.catalogue import catalogue

_HERE = Path(__file__).resolve().parent
_CLIENT_IN_WHEEL = _HERE / "momentap.js"
_CLIENT_IN_CHECKOUT = _HERE.parents[2] / "clients" / "javascript" / "momentap.js"


def install(app: FastAPI) -> None:
    """Serve the pages. They hold no data, so they need no token; the catalogue does."""
    assets = collect(_HERE / "static")
    assets["momentap.js"] = Asset(_CLIENT_IN_WHEEL if _CLIENT_IN_WHEEL.is_file() else _CLIENT_IN_CHECKOUT)
    router = APIRouter(include_in_schema=False)

    @router.get("/static/access.json")
    async def access() -> dict[str, bool]:
        return {"token": app.state.service.settings.token is not None}

    @router.get("/dashboard/catalogue")
    def get_catalogue() -> dict[str, Any]:
        replicated = "://" in app.state.service.settings.store
        return catalogue() | {"demo": _is_demo(app), "replicated": replicated}

    def page(path: str, asset: Asset) -> None:
        def send(request: Request) -> Response:
            return asset.response(request)

        router.add_api_route(path, send, methods=["GET", "HEAD"])

    page("/", assets["index.html"])
    page("/docs", assets["docs.html"])
    page("/favicon.ico", assets["icon.svg"])

    @router.api_route("/static/{name:path}", methods=["GET", "HEAD"])
    def static(name: str, request: Request) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return assets[name].response(request)

    app.include_router(router)


def _is_demo(app: FastAPI) -> bool:
    """`momentap demo` adds calls of its own, and the first page then shows its race."""
    try:
        return bool(app.url_path_for("get_demo"))
    except NoMatchFound:
        return False
