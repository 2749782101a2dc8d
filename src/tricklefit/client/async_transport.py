"""The transport's sending and sleeping, done on an event loop."""

import asyncio
from typing import Any

import httpx2

from tricklefit.client.awaiting import pause
from tricklefit.client.transport import Transport

# More would help only calls that wait long, and a process may often open just 1,024 files.
_CONNECTIONS = 256


class AsyncTransport(Transport):
    """Holds one httpx client for each connection, since a shared pool checks every connection for each request."""

    def _open(self, options: dict[str, Any]) -> None:
        if options["verify"] is True:
            options["verify"] = httpx2.create_ssl_context(trust_env=options["trust_env"])
        self._options = options
        self._opened: list[httpx2.AsyncClient] = []
        self._idle: list[httpx2.AsyncClient] = []
        self._room = asyncio.Semaphore(_CONNECTIONS)
        self._is_closed = False

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        return pause(self._exchange(request))

    async def _exchange(self, request: httpx2.Request) -> httpx2.Response:
        async with self._room:
            if self._is_closed:
                raise RuntimeError("Cannot send a request, as the client has been closed.")
            if self._idle:
                http = self._idle.pop()
            else:
                self._opened.append(http := httpx2.AsyncClient(**self._options))
            try:
                return await http.send(request)
            finally:
                self._idle.append(http)

    def _sleep(self, seconds: float) -> None:
        pause(asyncio.sleep(seconds))

    def close(self) -> None:
        self._is_closed = True
        for http in self._opened:
            pause(http.aclose())
