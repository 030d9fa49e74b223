"""Every refusal has one shape: `{"error": {"code", "message"}}`."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path

from tidemill.api.bodies import as_json
from tidemill.datatypes.http_messages import Refusal
from tidemill.errors import Forbidden, Malformed, NotFound, Problem, SetupError, TooLarge, UsageError
from tidemill.store.columns import printable
from tidemill.system.outages import as_outage

log = logging.getLogger(__name__)

CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    415: "unsupported_media_type",
    422: "invalid",
    429: "rate_limited",
    503: "unavailable",
}
_STATUSES: dict[type, int] = {Forbidden: 403, NotFound: 404, TooLarge: 413, Malformed: 422}


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return as_json(Refusal(Problem(CODES.get(status, "error"), printable(message))), status, headers)


def handle_faults(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, UsageError, SetupError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _answer)


def _allowed(request: Request) -> dict[str, str] | None:
    """The router names only the methods of the first route with this path."""
    for template, operations in request.app.openapi()["paths"].items():
        if compile_path(template)[0].match(request.scope["path"]):
            return {"Allow": ", ".join(sorted(operations)).upper()}
    return None


def explained(error: Exception) -> Problem:
    """For a caller that is past the point at which it could be given a status."""
    status, message = _status_of(error)
    return Problem(CODES.get(status, "error"), printable(message))


async def _answer(request: Request, error: Exception) -> Response:
    status, message = _status_of(error)
    if isinstance(error, HTTPException):
        headers = _allowed(request) if status == 405 else None
        return refusal(status, message, headers or error.headers)
    return refusal(status, message, {"Retry-After": "2"} if status == 503 else None)


def _status_of(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, " ".join(f"{one['loc'][-1]}: {one['msg']}." for one in error.errors())
    if isinstance(error, UsageError):
        return _STATUSES.get(type(error), 409), str(error)
    if isinstance(error, ClientDisconnect):
        return 400, "The request broke off."
    fault = error if isinstance(error, SetupError) else as_outage(error)
    if fault is None:
        raise error
    # The cause names the server's own hosts and paths.
    log.warning("%s", fault)
    return 503, "The server cannot do this now. Its log says why."
