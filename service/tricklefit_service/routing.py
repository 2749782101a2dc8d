"""How a route is declared, and the checks that follow from that: its scope, its query and its JSON body."""

from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Annotated, Any, get_args, get_type_hints

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from tricklefit import limits
from tricklefit.errors import Invalid, TricklefitError, UnsupportedFormat
from tricklefit.ingest.bodies import QUICK_BYTES
from tricklefit.media import JSON
from tricklefit.schema import Scope
from tricklefit.store.scripts import ModelGone
from tricklefit_service.context import Service
from tricklefit_service.footprint import JSON_EXPANSION
from tricklefit_service.http import openapi
from tricklefit_service.http.access import Grant
from tricklefit_service.http.messages import Call, Reply
from tricklefit_service.http.problems import problem_for, shaped_for
from tricklefit_service.http.sub_path import add_prefix, prefix_of

SCOPE_FIELD = "x-scope"
MODEL = "/v1/models/{name}"


async def _service(request: Request) -> Service:
    service: Service = request.state.service
    return service


async def _call(request: Request) -> Call:
    call: Call = request.scope["call"]
    return call


async def _grant(request: Request) -> Grant:
    grant = (await _call(request)).grant
    assert grant is not None
    return grant


TheService = Annotated[Service, Depends(_service)]
TheCall = Annotated[Call, Depends(_call)]
TheGrant = Annotated[Grant, Depends(_grant)]
Name = Annotated[str, Path(description="The model's name.", examples=["and"])]


def needs(scope: Scope | None, **documentation: Any) -> dict[str, Any]:
    """A route's `openapi_extra`. A route that names no scope needs `admin`."""
    return {SCOPE_FIELD: scope, **({} if scope else {"security": []}), **documentation}


def queued_write(reply: type[Any], scope: Scope = "learn", **documentation: Any) -> dict[str, Any]:
    """The declaration that all writes to a queue share."""
    return {
        "status_code": 202,
        "response_model": reply,
        "response_description": "Queued.",
        "responses": {200: {"model": reply, "description": "Learned."}},
        "openapi_extra": needs(scope, parameters=[openapi.IDEMPOTENCY_KEY], **documentation),
    }


class GuardedRoute(APIRoute):
    """An endpoint takes its query as the parameter `options`. Any other Pydantic parameter is its JSON body."""

    @cached_property
    def key_scope(self) -> Scope | None:
        return (self.openapi_extra or {}).get(SCOPE_FIELD, "admin")  # type: ignore[no-any-return]

    @cached_property
    def options(self) -> Any:
        return get_type_hints(self.endpoint).get("options")

    @cached_property
    def takes_json(self) -> bool:
        hints = [hint for name, hint in get_type_hints(self.endpoint).items() if name != "options"]
        kinds = [kind for hint in hints for kind in get_args(hint) or [hint]]
        return any(isinstance(kind, type) and issubclass(kind, BaseModel) for kind in kinds)

    def authorize(self, service: Service, call: Call, model: str | None) -> None:
        call.route = self.name
        if scope := self.key_scope:
            call.grant = grant = call.grant or service.access.grant_for(call.headers)
            grant.require(scope, model)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        has_poll = "poll" in getattr(self.response_model, "model_fields", ())

        async def guarded(request: Request) -> Response:
            service, call = await _service(request), await _call(request)
            try:
                self.authorize(service, call, request.path_params.get("name"))
                if request.query_params and self.key_scope and not self.options:
                    field = min(request.query_params)
                    raise Invalid("there is no such field", code="unknown_field").at(field=field)
                if not self.takes_json:
                    return await handle(request)
                body = await call.body(limits.CONTROL_BODY_BYTES)
                if body.size <= QUICK_BYTES:
                    return await handle(_with_json(call, body.take()))
                async with service.lanes.reserve(call, JSON_EXPANSION * body.size):
                    return await handle(_with_json(call, body.take()))
            except TricklefitError as error:
                return shaped_for(self.path, refuse(service, error))

        async def prefixed(request: Request) -> Response:
            reply = await guarded(request)
            if prefix := prefix_of((await _service(request)).settings):
                add_prefix(reply, prefix, has_poll)
            return reply

        return prefixed


def _with_json(call: Call, body: bytes) -> Request:
    if body and call.media_type != JSON:
        raise UnsupportedFormat(f"this route takes {JSON}")

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    call.scope["headers"] = list((call.headers | {b"content-type": JSON.encode()}).items())
    return Request(call.scope, receive)


def refuse(service: Service, error: TricklefitError) -> Reply:
    service.counters.add("refusals", error.code)
    if isinstance(error, ModelGone):
        service.models.forget_id(error.model_id)
    # The traceback's frames hold the parsed body, in a cycle that would last until the next garbage collection.
    error.__traceback__ = error.__context__ = error.__cause__ = None
    return problem_for(error)


def new_router(tag: str) -> APIRouter:
    return APIRouter(route_class=GuardedRoute, tags=[tag])


def model_reply(content: BaseModel, status_code: int = 200) -> Reply:
    return Reply(content.model_dump(exclude_none=True), status_code)
