"""HTTP calls: retries where they are safe, and replies turned back into errors."""

import random
import ssl
import time
import uuid
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import httpx2
from pydantic import BaseModel, ValidationError

from tricklefit import errors
from tricklefit.client.splitting import Splitter, refused_by_proxy
from tricklefit.errors import Invalid, TricklefitError, Unavailable, shown
from tricklefit.ingest.cutting import Body
from tricklefit.replies import Problem

Reply = TypeVar("Reply", bound=BaseModel)

_ERRORS: dict[int, type[TricklefitError]] = {
    400: errors.Malformed,
    401: errors.Unauthenticated,
    403: errors.Forbidden,
    404: errors.NotFound,
    408: errors.TimedOut,
    409: errors.Conflict,
    413: errors.TooLarge,
    415: errors.UnsupportedFormat,
    422: errors.Invalid,
    429: errors.Overloaded,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_FIRST_CONTACT_SECONDS = 1.0
_REPLY_MARGIN_SECONDS = 30


class QueueWarning(UserWarning):
    """Samples are safely queued but not being learned: no worker is running, or the model is paused."""


def warn(message: str) -> None:
    warnings.warn(message, QueueWarning, stacklevel=2)


def new_key() -> str:
    return uuid.uuid4().hex


class Transport:
    def __init__(
        self, url: str, api_key: str | None, timeout: float, on_warning: Callable[[str], None]
    ) -> None:
        self.timeout, self.on_warning = timeout, on_warning
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise Invalid("the API key has characters that a key cannot have")
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise Invalid("the service's URL must be like http://127.0.0.1:8000")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._headers = {"User-Agent": "tricklefit"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key.strip()}"
        # Parsing a URL costs a fifth of a small request.
        base = str(address).rstrip("/")
        self._url_of = lru_cache(1024)(lambda target: httpx2.URL(base + target))
        self._open(
            {
                "timeout": httpx2.Timeout(timeout + _REPLY_MARGIN_SECONDS, connect=10),
                # Well before the service closes an idle connection, which could cut off a request.
                "limits": httpx2.Limits(keepalive_expiry=2),
                # Loading the trusted certificates takes 20 ms, and plain HTTP has no use for them.
                "verify": address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                # A proxy named in the environment could not reach this machine's loopback.
                "trust_env": address.host not in ("127.0.0.1", "localhost", "::1"),
            }
        )
        self._has_answered = False
        self.splitter = Splitter()

    def _open(self, options: dict[str, Any]) -> None:
        self._http = httpx2.Client(**options)

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        return self._http.send(request)

    def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        self._http.close()

    def call(self, shape: type[Reply], method: str, path: str, body: Body | None = None, **how: Any) -> Reply:
        return parsed(shape, self.request(method, path, body, **how))

    def request(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        *,
        query: Mapping[str, Any] = {},
        key: str | None = None,
        repeatable: bool = False,
        retry: bool = True,
        accept: int | None = None,
    ) -> httpx2.Response:
        """A request that may have arrived is repeated only if it is a GET, is `repeatable` or has a `key`."""
        repeatable = repeatable or method == "GET" or key is not None
        request = self._built(method, path, body, query, key)
        first_failure, pause = None, 0.05
        while True:
            asked_pause = 0.0
            try:
                response = self._send(request)
            except httpx2.RequestError as failure:
                error: TricklefitError = self._unreachable(failure)
                again = repeatable or isinstance(failure, _NEVER_SENT)
            else:
                self._has_answered = True
                if response.is_success or response.status_code == accept:
                    return response
                error = _error_from(response, body)
                again = response.status_code == 429 or (repeatable and isinstance(error, Unavailable))
                if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
                    asked_pause = float(retry_after)
            first_failure = first_failure or time.monotonic()
            # A wrong address should fail at once; a service that is restarting deserves patience.
            patience = self.timeout if self._has_answered else min(self.timeout, _FIRST_CONTACT_SECONDS)
            delay = max(asked_pause, pause * random.uniform(0.5, 1))
            if not (again and retry) or time.monotonic() + delay > first_failure + patience:
                raise error
            self._sleep(delay)
            pause = min(2 * pause, 2.0)

    def _built(
        self, method: str, path: str, body: Body | None, query: Mapping[str, Any], key: str | None
    ) -> httpx2.Request:
        headers = self._headers | ({"Idempotency-Key": quote(key, safe=":")} if key else {})
        if body:
            headers["Content-Type"] = body.media_type
            query = {**query, **body.options}
        params = urlencode({name: value for name, value in query.items() if value is not None})
        url = self._url_of(f"{path}?{params}" if params else path)
        return httpx2.Request(method, url, headers=headers, content=body.content if body else None)

    def _unreachable(self, failure: httpx2.RequestError) -> Unavailable:
        hint = "" if self._has_answered else "; start one with `tricklefit up`, or set TRICKLEFIT_URL"
        error = Unavailable(f"no answer from the service at {self.url} ({failure}){hint}", code="unreachable")
        error.__cause__ = failure
        return error


def parsed(shape: type[Reply], response: httpx2.Response) -> Reply:
    try:
        return shape.model_validate_json(response.content)
    except ValidationError as error:
        raise TricklefitError(
            f"the reply is not Tricklefit's: {shown(response.text)}", code="bad_reply"
        ) from error


def _error_from(response: httpx2.Response, body: Body | None) -> TricklefitError:
    kind = _ERRORS.get(response.status_code, TricklefitError)
    try:
        problem = Problem.model_validate_json(response.content)
    except ValidationError:
        if kind is errors.TooLarge and body:
            return refused_by_proxy(body)
        return kind(f"the service answered {response.status_code}: {shown(response.text, 200)}")
    where = problem.model_dump(exclude={"type", "title", "status", "code", "detail"})
    return kind(problem.detail, code=problem.code, **where)
