"""The pages' files, with the headers that keep a browser from running anything else."""

import hashlib
from functools import cached_property
from pathlib import Path

from fastapi import Request, Response

# Named here because the system's table varies, and a browser refuses a module of the wrong type.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; "
)
_OWN = "style-src 'self'; img-src 'self'; require-trusted-types-for 'script'"
_DOCS = "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:"  # RapiDoc sets style attributes.


class Asset:
    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _body(self) -> bytes:
        return self._path.read_bytes()

    @cached_property
    def _headers(self) -> dict[str, str]:
        return {
            # From the content, so that all replicas agree; checked at each load, so that an upgrade shows at once.
            "ETag": f'"{hashlib.sha256(self._body).hexdigest()[:32]}"',
            "Cache-Control": "no-cache",
            "Content-Security-Policy": _POLICY + (_DOCS if self._path.name == "docs.html" else _OWN),
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
        }

    def response(self, request: Request) -> Response:
        if self._headers["ETag"] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=self._headers)
        return Response(self._body, 200, self._headers, _TYPES.get(self._path.suffix, "text/plain"))


def collect(folder: Path) -> dict[str, Asset]:
    """The files under `folder`, by relative path. Only these are served, so no request names a path on disk."""
    return {path.relative_to(folder).as_posix(): Asset(path) for path in folder.rglob("*") if path.is_file()}
