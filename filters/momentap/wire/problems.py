"""Errors on the wire: RFC 9457 problem documents, which are also the body of a stream's `error` event."""

from http import HTTPStatus
from typing import Any, NamedTuple

from momentap.errors import DivergenceError, InputError, MomentapError


class Code(NamedTuple):
    status: int
    retryable: bool = False


CODES = {
    "bad_request": Code(400),
    "unauthorized": Code(401),
    "forbidden_host": Code(403),
    "forbidden_origin": Code(403),
    "forbidden_proxy": Code(403),
    "forbidden_user": Code(403),
    "not_found": Code(404),
    "method_not_allowed": Code(405),
    "too_slow": Code(408, retryable=True),
    "config_conflict": Code(409),
    "position_conflict": Code(409),
    "epoch_changed": Code(409),
    "writer_attached": Code(409),
    "superseded": Code(409),
    "unacknowledged": Code(409),
    "skipped": Code(409),
    "corrupt_filter": Code(409),
    "too_many_filters": Code(409),
    "too_large": Code(413),
    "too_much_work": Code(413),
    "invalid_input": Code(422),
    "invalid_name": Code(422),
    "filter_too_large": Code(422),
    "diverged": Code(422),
    "too_many_streams": Code(429, retryable=True),
    "too_many_viewers": Code(429, retryable=True),
    "memory_full": Code(429, retryable=True),
    "internal_error": Code(500),
    "store_failed": Code(503, retryable=True),
    "compile_failed": Code(503, retryable=True),
    "moved": Code(503, retryable=True),
}


class ServiceError(MomentapError):
    """A refusal by the service. `code` is stable; `facts` are the further members of its problem document."""

    def __init__(self, code: str, detail: str, **facts: Any) -> None:
        super().__init__(detail)
        self.code, self.facts = code, facts
        self.status, self.retryable = CODES.get(code, Code(500))


def to_problem(error: MomentapError) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if isinstance(error, ServiceError):
        code, facts = error.code, error.facts
    elif isinstance(error, DivergenceError):
        code, facts = "diverged", {"diverged_at": error.position, "stable_step": error.stable_step}
    else:
        code = "invalid_input"
    status, retryable = CODES[code]
    standard = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": str(error)}
    return standard | {"retryable": retryable} | facts


def from_problem(problem: dict[str, Any]) -> MomentapError:
    """The error that the library would have raised, where it has one, and otherwise a ServiceError."""
    code, detail = problem["code"], problem["detail"]
    if code == "invalid_input":
        return InputError(detail)
    if code == "diverged":
        return DivergenceError(detail, position=problem["diverged_at"], stable_step=problem["stable_step"])
    standard = ("type", "title", "status", "code", "detail", "retryable")
    return ServiceError(code, detail, **{key: problem[key] for key in problem if key not in standard})
