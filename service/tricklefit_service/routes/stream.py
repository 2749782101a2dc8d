"""`/stream`: NDJSON lines queued as they arrive."""

import asyncio
import time
from typing import Annotated

import xxhash
from fastapi import Query

from tricklefit import limits
from tricklefit.batch import Batch
from tricklefit.errors import Overloaded, TricklefitError, UnsupportedFormat
from tricklefit.ingest.bodies import QUICK_BYTES, is_quick
from tricklefit.ingest.json.by_row import RowCollector, long_line
from tricklefit.ingest.json.documents import numbered_lines
from tricklefit.media import JSON, NDJSON
from tricklefit.replies import Accepted
from tricklefit.schema import WaitOptions
from tricklefit.store.queue import Receipt, Write
from tricklefit_service.context import Service, key_reused
from tricklefit_service.http import openapi
from tricklefit_service.http.messages import Call, Reply
from tricklefit_service.http.spool import Spool
from tricklefit_service.lanes import Lane
from tricklefit_service.routing import MODEL, Name, TheCall, TheService, new_router, queued_write
from tricklefit_service.serving.cached_model import CachedModel

router = new_router("learning")
Lines = list[tuple[int, bytes]]
"""Lines that are not blank, each with its number."""

_PATIENCE_WITH_BACKLOG_SECONDS = 5


@router.post(f"{MODEL}/stream", **queued_write(Accepted, requestBody=openapi.STREAM_BODY))
async def stream_samples(
    service: TheService, call: TheCall, name: Name, options: Annotated[WaitOptions, Query()]
) -> Reply:
    """Queue samples while the request is open. After an error, `accepted` says how many were taken."""
    if call.media_type not in (JSON, NDJSON):
        raise UnsupportedFormat(f"a stream is {NDJSON}")
    cached = await service.models.get(name)
    stream, text = _Stream(service, call, cached), call.new_spool()
    try:
        async for chunk in call.chunks(limits.STREAM_IDLE_SECONDS):
            if end := chunk.rfind(b"\n") + 1:
                text.write(chunk[:end])
                await stream.take(text)
            text.write(chunk[end:])
            if text.size > limits.LINE_BYTES:
                raise long_line(stream.line)
        await stream.take(text)
        receipt = await stream.finish()
    except TricklefitError as error:
        error.where["accepted"] = stream.accepted
        raise
    return await service.acknowledge(call, cached, receipt, options, {"accepted": stream.accepted})


class _Stream:
    """With a key, each append also stores how many lines are in, and their hash, if nobody else has since."""

    def __init__(self, service: Service, call: Call, cached: CachedModel) -> None:
        self._service, self._call, self._cached, self._key = service, call, cached, call.idempotency_key
        self._seen, self._hash = 0, xxhash.xxh3_128()
        self._stored = ""
        self._receipt: Receipt | None = None
        self.accepted, self.line = 0, 1

    async def take(self, text: Spool) -> None:
        """Empties the text. While the backlog is full it waits, which tells the sender to slow down."""
        before, ends = self._seen, time.monotonic() + _PATIENCE_WITH_BACKLOG_SECONDS
        while True:
            try:
                await self._try_to_take(text, self._seen - before)
                break
            except Overloaded:
                if time.monotonic() > ends or self._service.live_workers.none_alive:
                    raise
            await asyncio.sleep(0.1)
        self.line += text.take().count(b"\n")

    async def finish(self) -> Receipt:
        if self._receipt is None:
            await self._append(self._read([])[0], [])
        if self._seen < self.accepted:
            raise key_reused()
        assert self._receipt is not None
        return self._receipt

    async def _try_to_take(self, text: Spool, done: int) -> None:
        if text.size <= QUICK_BYTES and is_quick(text.read(), self._cached.columns):
            return await self._take_lines(self._lines(text)[done:], None)
        footprint = await self._service.footprint(text, NDJSON, self._cached)
        async with self._service.lanes.reserve(self._call, footprint) as lane:
            await self._take_lines((await lane.run(self._lines, text))[done:], lane)

    def _lines(self, text: Spool) -> Lines:
        return [line for lines in numbered_lines(text.read(), self.line) for line in lines]

    async def _take_lines(self, lines: Lines, lane: Lane | None) -> None:
        while lines:
            if repeated := self.accepted - self._seen:
                self._hash = self._hash_with(lines[:repeated])
                self._seen, lines = self._seen + len(lines[:repeated]), lines[repeated:]
                if self._seen == self.accepted and self._stored != self._digest(self._seen, self._hash):
                    raise key_reused()
                continue
            columns = self._cached.columns
            batch, fault = await lane.run(self._read, lines) if lane else self._read(lines)
            if fault:
                await self._cached.check_revision()
                if self._cached.columns is not columns:
                    continue
            if await self._append(batch, lines[: len(batch)]):
                if fault:
                    raise fault
                return

    def _read(self, lines: Lines) -> tuple[Batch, TricklefitError | None]:
        """The rows before the first bad line, and its error."""
        rows = RowCollector(self._cached.columns, labelled=True, first_row=self._seen)
        try:
            rows.add_lines(lines)
        except TricklefitError as fault:
            return rows.parsed().batch, fault
        return rows.parsed().batch, None

    async def _append(self, batch: Batch, lines: Lines) -> bool:
        """False if the key shows that an earlier request got further."""
        self._call.check_key()
        total, new_hash = self._seen + len(lines), self._hash_with(lines)
        write = Write(batch, self._key, self._digest(total, new_hash), self._stored)
        self._receipt = await self._cached.append(write)
        if self._receipt.first_digest is None:
            self._service.counters.add("samples_accepted", amount=len(lines))
            self._seen = self.accepted = total
            self._hash, self._stored = new_hash, write.digest
            return True
        self._stored = self._receipt.first_digest
        count, is_stream, _ = self._stored.partition("/")
        if not is_stream or int(count) < self._seen:
            raise key_reused()
        self.accepted = int(count)
        return False

    def _hash_with(self, lines: Lines) -> xxhash.xxh3_128:
        extended = self._hash.copy()
        if self._key and lines:
            extended.update(b"\n".join([line.strip() for _, line in lines]) + b"\n")
        return extended

    @staticmethod
    def _digest(count: int, lines_hash: xxhash.xxh3_128) -> str:
        return f"{count}/{lines_hash.hexdigest()}"
