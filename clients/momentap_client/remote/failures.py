"""Which failures are worth another try, and for how long."""

import asyncio
import random
import time

from momentap import wire
from momentap.errors import InputError, MomentapError
from momentap.wire import ServiceError
from momentap_client.remote.session import Interrupted, log

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.02, 0.5
_TRANSIENT = (500, 502, 503, 504)
"""With no problem document, these come from a proxy, or from a server that is stopping."""


def broken(server: str, cause: object) -> Interrupted:
    return Interrupted(ServiceError("unreachable", f"cannot reach {server}: {str(cause) or 'no answer'}"))


def foreign(server: str, status: int) -> ServiceError:
    return ServiceError("bad_response", f"{server} answered {status}, and not as a momentap service does")


def refusal(server: str, status: int, body: bytes) -> Exception:
    """What to raise for an HTTP answer that is not the expected one."""
    try:
        problem = wire.decode(body)
        error = wire.from_problem(problem)
    except (InputError, KeyError):
        return broken(server, f"it answered {status}") if status in _TRANSIENT else foreign(server, status)
    if problem["code"] == "unauthorized":
        return ServiceError("unauthorized", f"the token for {server} is missing or wrong: set MOMENTAP_TOKEN")
    return Interrupted(error) if problem.get("retryable") else error


class Backoff:
    """The pauses between tries, which begin short and end when `seconds` have passed."""

    def __init__(self, seconds: float) -> None:
        self._deadline, self._pause = time.monotonic() + seconds, FIRST_PAUSE_SECONDS

    async def pause(self, cause: MomentapError) -> None:
        if time.monotonic() >= self._deadline:
            raise cause from None
        log.info("trying again: %s", cause)
        # At random, so that the clients of a failed server do not all come back at once.
        await asyncio.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
