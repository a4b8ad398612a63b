"""Where a filter is, and the token that opens it."""

import ipaddress
import os
import ssl
from typing import Any
from urllib.parse import urlencode, urlsplit

from momentap import wire
from momentap.errors import InputError

_SECURE = {"http": False, "ws": False, "https": True, "wss": True}


class Address:
    def __init__(self, url: str, name: str, token: str | None) -> None:
        wire.check_name(name)
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            usable = parts.scheme in _SECURE and parts.port != 0 and not (parts.query or parts.fragment)
        except ValueError:
            usable = False
        # The URL is not quoted in the message, since what is wrong with it may be a password.
        if not (usable and parts.hostname and parts.username is None and url.isprintable()):
            raise InputError("the server's URL should look like http://127.0.0.1:8000, with no user or query")
        secure = _SECURE[parts.scheme]
        self.name = name
        self.server = f"http{'s' * secure}://{parts.netloc}{parts.path.rstrip('/')}"
        self.filter = f"{self.server}/v1/filters/{name}"
        self.tls = ssl.create_default_context() if secure else None
        self.may_use_proxy = not _is_loopback(parts.hostname)
        """A proxy named in the environment cannot reach this machine's loopback, and must not see its token."""
        token = (os.environ.get("MOMENTAP_TOKEN", "") if token is None else token).strip()
        if not token.isprintable():
            raise InputError("the token holds a line break or another control character")
        self.headers = {"Authorization": f"Bearer {token}".encode()} if token else {}

    def stream(self, query: dict[str, Any]) -> str:
        return f"ws{self.filter.removeprefix('http')}/stream?{urlencode(query)}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
