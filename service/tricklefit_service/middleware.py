"""What every request passes: its key is checked, its errors become problems, and it is counted."""

import logging
import time
from collections.abc import Container, Sequence
from functools import lru_cache
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tricklefit.errors import TricklefitError, from_validation
from tricklefit_service.context import Service
from tricklefit_service.http.messages import Call, Reply
from tricklefit_service.http.problems import internal_error, shaped_for
from tricklefit_service.http.sub_path import remove_prefix
from tricklefit_service.http.uvicorn_adapter import send_at_once
from tricklefit_service.routing import GuardedRoute, refuse

_MODELS_PREFIX = "/v1/models/"

log = logging.getLogger(__name__)


class RequestMiddleware:
    """The service's only middleware. Any other goes around it, and so sees every route."""

    def __init__(
        self, app: ASGIApp, routes: Sequence[GuardedRoute], direct: Container[object], prefix: str
    ) -> None:
        """`direct` are endpoints of a model that skip FastAPI's dispatch, which costs five times their work."""
        self._app, self._prefix = app, prefix
        self._direct = {route.path.rpartition("/")[2]: route for route in routes if route.endpoint in direct}
        self._open = [route.path_regex for route in routes if route.key_scope is None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if self._prefix:
            remove_prefix(scope, self._prefix)
        service: Service = scope["state"]["service"]
        started, path, call = time.perf_counter(), scope["path"], Call(scope, receive, service.spool_space)
        reply: Reply | None = None
        status = 0
        try:
            name, _, action = path[len(_MODELS_PREFIX) :].partition("/")
            route = self._direct.get(action)
            if route and scope["method"] == "POST" and path.startswith(_MODELS_PREFIX):
                route.authorize(service, call, name)
                reply = await route.endpoint(
                    service, call, name, _options(route.options, scope["query_string"])
                )
            else:
                # Without a key, even a path that does not exist gets 401.
                if not any(pattern.fullmatch(path) for pattern in self._open):
                    call.grant = service.access.grant_for(call.headers)
                status = await self._through_fastapi(call, receive, send)
        except TricklefitError as error:
            reply = shaped_for(path, refuse(service, error))
        except Exception:
            log.exception("a request failed", extra={"route": call.route})
            reply = shaped_for(path, internal_error())
        try:
            if reply is not None:
                status = reply.status_code
                if not (reply.body and send_at_once(send, status, reply.raw_headers, reply.body)):
                    await reply(scope, receive, send)
        finally:
            call.clear_spools()
        service.counters.add("requests", call.route, status)
        service.counters.observe("request_seconds", call.route, time.perf_counter() - started)

    async def _through_fastapi(self, call: Call, receive: Receive, send: Send) -> int:
        status = 0

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        call.scope["call"] = call
        try:
            await self._app(call.scope, receive, noting_status)
        except Exception:
            # Starlette has answered already.
            log.exception("a request failed", extra={"route": call.route})
        return status


@lru_cache(maxsize=256)
def _options(model: type[BaseModel], query: bytes) -> BaseModel:
    try:
        return model.model_validate(dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True)))
    except ValidationError as error:
        raise from_validation(error.errors()) from None
