"""Errors as RFC 9457 problem documents, and in the shape of the Open Inference Protocol."""

import json
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from tricklefit import errors
from tricklefit.errors import TricklefitError
from tricklefit_service.http.messages import Reply

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[TricklefitError], int] = {
    errors.Malformed: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.TimedOut: 408,
    errors.Conflict: 409,
    errors.Damaged: 409,
    errors.TooLarge: 413,
    errors.UnsupportedFormat: 415,
    errors.Invalid: 422,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


def problem(status: int, code: str, detail: str, **where: Any) -> Reply:
    title = HTTPStatus(status).phrase
    document = {
        "type": "about:blank",
        "title": title,
        "status": status,
        "code": code,
        "detail": detail,
        **where,
    }
    return Reply(document, status, _HEADERS.get(status), MEDIA_TYPE)


def shaped_for(path: str, reply: Reply) -> Reply:
    """A problem as it is, or as the Open Inference Protocol's error on that protocol's paths."""
    if not is_open_inference(path):
        return reply
    document = json.loads(bytes(reply.body))
    headers = {name: value for name, value in reply.headers.items() if not name.startswith("content-")}
    return Reply({"error": document["detail"], "code": document["code"]}, reply.status_code, headers)


def is_open_inference(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def problem_for(error: TricklefitError) -> Reply:
    status = next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)
    return problem(status, error.code, error.detail, **error.where)


def internal_error() -> Reply:
    return problem(500, "internal_error", "the service failed; its log has the cause")


def handle_framework_errors(app: FastAPI) -> None:
    """Our own errors are answered in routing.py."""

    @app.exception_handler(Exception)
    async def failed(request: Request, _: Exception) -> Reply:
        return shaped_for(request.scope["path"], internal_error())

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Reply:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return problem_for(errors.Malformed(f"not valid JSON: {first['ctx']['error']}"))
        # A place starts with "body", "query" or "path", which adds nothing to a field's name.
        found = [one | {"loc": one["loc"][1:] or one["loc"]} for one in error.errors()]
        return problem_for(errors.from_validation(found))

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Reply:
        code = {400: errors.Malformed.code}.get(error.status_code, HTTPStatus(error.status_code).name.lower())
        reply = problem(error.status_code, code, error.detail)
        reply.headers.update(error.headers or {})
        return shaped_for(request.scope["path"], reply)
