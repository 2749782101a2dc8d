"""The only code that uses uvicorn's private parts, so pyproject.toml sets an upper bound on uvicorn.

It adds a limit on a request's head, an end to stalled connections, requests with `Upgrade`, and one write a reply.
"""

import asyncio

import httptools
from starlette.types import Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from tricklefit import limits

# Longer than clients keep an idle connection, so that they never send on one that is just being closed.
CHECK_SECONDS = 80

_LARGEST_JOINED_BODY = 64 << 10
_HEADER_LINE = b"%s: %s\r\n"


def send_at_once(
    send: Send, status: int, headers: list[tuple[bytes, bytes]], body: bytes | memoryview
) -> bool:
    """A small reply to a POST in one write. ASGI's two messages and two writes would add a quarter to its cost.

    False if the reply must go the ordinary way. The headers are our own, so they need no checking.
    """
    cycle = getattr(send, "__self__", None)
    if type(cycle) is not RequestResponseCycle or len(body) > _LARGEST_JOINED_BODY:
        return False
    writable = not (cycle.disconnected or cycle.flow.write_paused)
    if not (writable and cycle.keep_alive and cycle.scope["method"] == "POST"):
        return False
    lines = [_HEADER_LINE % header for header in headers]
    cycle.transport.write(b"".join([STATUS_LINE[status], *lines, b"\r\n", body]))
    cycle.response_started = cycle.response_complete = True
    cycle.waiting_for_100_continue = False
    cycle.message_event.set()
    cycle.on_response()
    return True


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_bytes = self._body_bytes = 0
        self._check_stall(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        before = self.cycle
        in_body = before is not None and before.more_body and not before.response_complete
        self._parse(data)
        if self.cycle is not before:
            self._head_bytes = 0
        elif in_body:
            self._body_bytes += len(data)
        elif self.scope is not None and (before is None or self.scope is not before.scope):
            self._head_bytes += len(data)
            if self._head_bytes > limits.HEAD_BYTES:
                self.send_400_response("The request's line and headers are too long.")

    def on_response_complete(self) -> None:
        """Without a timer for each idle connection, since `_check_stall` ends those too."""
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
        else:
            self.flow.resume_reading()

    def _should_upgrade(self) -> bool:
        """Makes uvicorn start nothing for a request with `Upgrade`, which `_parse` then gives it anew."""
        return True

    def _parse(self, data: bytes) -> None:
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
            except httptools.HttpParserUpgrade as upgrade:
                # httptools would skip the body, so the request is parsed again without the offer to upgrade.
                method, version = self.parser.get_method(), self.parser.get_http_version().encode()
                if method == b"CONNECT":
                    return self.send_400_response("This is not a proxy.")
                lines = [_HEADER_LINE % header for header in self.headers if header[0] != b"upgrade"]
                start = b"%s %s HTTP/%s\r\n" % (method, self.url, version)
                data = b"".join([start, *lines, b"\r\n", data[upgrade.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def _check_stall(self, last_seen: object) -> None:
        cycle = self.cycle
        answering = cycle is not None and not cycle.response_complete
        seen = (cycle, answering, self._body_bytes, self.transport.get_write_buffer_size())
        if seen == last_seen and not (
            answering and (not cycle.more_body or cycle.scope["path"].endswith("/stream"))
        ):
            self.transport.abort()
        self._next_check = self.loop.call_later(CHECK_SECONDS, self._check_stall, seen)
