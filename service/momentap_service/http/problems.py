"""Every way that an HTTP call can fail, as a problem document."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response

from momentap import wire
from momentap.errors import InputError, MomentapError
from momentap.wire import ServiceError
from momentap_service.workers import log


def problem_response(connection: HTTPConnection, error: Exception) -> Response:
    problem = wire.to_problem(_translate(error))
    connection.app.state.service.metrics.errors.labels(problem["code"]).inc()
    if problem["code"] == "internal_error":
        connection.app.state.service.kernels.doubt()
    log.debug("refused with %s: %r", problem["code"], problem["detail"])
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if problem["retryable"]:
        headers["Retry-After"] = "1"
    if problem["code"] == "unauthorized":
        headers["WWW-Authenticate"] = "Bearer"
    return Response(wire.encode(problem), problem["status"], headers, "application/problem+json")


def install(app: FastAPI) -> None:
    async def handle(connection: HTTPConnection, error: Exception) -> Response:
        return problem_response(connection, error)

    for kind in (MomentapError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, handle)


def _translate(error: Exception) -> MomentapError:
    match error:
        case MomentapError():
            return error
        case RequestValidationError():
            # The input is left out: it may be long, or something that JSON cannot hold.
            faults = (f"{fault['loc'][-1]!s:.64}: {fault['msg']}" for fault in error.errors()[:8])
            return InputError("; ".join(faults))
        case HTTPException(status_code=404):
            return ServiceError("not_found", "there is nothing at this path; /docs lists the calls")
        case HTTPException(status_code=405):
            return ServiceError("method_not_allowed", "this path does not take that method")
        case HTTPException() | ClientDisconnect():
            return ServiceError("bad_request", "the request could not be read")
    return ServiceError("internal_error", "the server failed; its log has the cause")
