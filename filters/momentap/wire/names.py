"""Filter names, which are a segment of a URL's path and must pass proxies unchanged."""

import re

from momentap.wire.problems import ServiceError

NAME_PATTERN = "^[A-Za-z0-9_][A-Za-z0-9_.-]*$"


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ServiceError(
            "invalid_name", "a name is letters, digits, '_', '-' and '.', and does not start with '.' or '-'"
        )
