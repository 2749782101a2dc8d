"""uvicorn's HTTP/1.1, with one write for a reply, a limit on a request's head, and an end to stalled connections."""

import asyncio
from typing import Any, cast
from weakref import WeakKeyDictionary

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tricklefit import limits

# Longer than clients keep an idle connection, so that they never send on one that is just being closed.
CHECK_SECONDS = 80


# For each loop, the connections that began a write in this round of it. One callback serves them all.
_WRITING: WeakKeyDictionary[asyncio.AbstractEventLoop, list["_JoinedWrites"]] = WeakKeyDictionary()


class _JoinedWrites:
    """Sends a reply's head with its body. A second system call would be a fifth of a small request's cost."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._call_soon = transport, loop.call_soon
        self.is_closing = transport.is_closing
        self._held: bytes | None = None
        self._writing = _WRITING.setdefault(loop, [])

    def write(self, data: bytes) -> None:
        if self._held is None:
            self._held = data
            if not self._writing:
                self._call_soon(self._flush_all)
            self._writing.append(self)
        else:
            held, self._held = self._held, None
            self._transport.writelines((held, data))

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush_all(self) -> None:
        while self._writing:
            if (connection := self._writing.pop())._held is not None:
                connection._flush()

    def _flush(self) -> None:
        if self._held is not None and not self.is_closing():
            held, self._held = self._held, None
            self._transport.write(held)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _JoinedWrites(transport, self.loop)))
        self._head_bytes = self._body_bytes = 0
        self._check_stall(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        before = self.cycle
        in_body = before is not None and before.more_body and not before.response_complete
        super().data_received(data)
        if self.cycle is not before:
            self._head_bytes = 0
        elif in_body:
            self._body_bytes += len(data)
        elif self.scope is not None and (before is None or self.scope is not before.scope):
            self._head_bytes += len(data)
            if self._head_bytes > limits.HEAD_BYTES:
                self.send_400_response("The request's line and headers are too long.")

    def on_response_complete(self) -> None:
        # uvicorn would set a timer for each reply, but `_check_stall` ends idle connections too.
        if self.pipeline:
            super().on_response_complete()
        else:
            self.flow.resume_reading()

    def _check_stall(self, last_seen: object) -> None:
        cycle = self.cycle
        answering = cycle is not None and not cycle.response_complete
        seen = (cycle, answering, self._body_bytes, self.transport.get_write_buffer_size())
        if seen == last_seen and not (
            answering and (not cycle.more_body or cycle.scope["path"].endswith("/stream"))
        ):
            self.transport.abort()
        self._next_check = self.loop.call_later(CHECK_SECONDS, self._check_stall, seen)
