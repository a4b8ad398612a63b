"""The dashboard: static pages that use the public HTTP calls, served with nothing fetched from elsewhere."""

from pathlib import Path

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles


def install(app: FastAPI) -> None:
    """Serve `/static/`."""
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
