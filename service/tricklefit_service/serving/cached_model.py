"""One model as this process serves it: a cached copy to read from, and its queue to write to."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from tricklefit.batch import Batch
from tricklefit.core.model import Model
from tricklefit.core.persistence import entries
from tricklefit.core.persistence.packing import NewerFormat
from tricklefit.core.specs import plan_for
from tricklefit.errors import Damaged, Invalid, Unavailable
from tricklefit.replies import IdStatus
from tricklefit.settings import Settings
from tricklefit.store import revisions
from tricklefit.store.grouping import Grouper
from tricklefit.store.key_names import ModelRef
from tricklefit.store.model_record import Record
from tricklefit.store.pending import Pending
from tricklefit.store.queue import Queue, Receipt, Write
from tricklefit.store.redis.connection import Connection
from tricklefit.store.replica import Replica
from tricklefit.store.revisions import Revision
from tricklefit.store.scripts import ModelGone
from tricklefit_service.lanes import Lane
from tricklefit_service.serving.batching import LARGEST_ROW, Appender, Row

Result = TypeVar("Result")

_POLL_SECONDS = 0.5
_READ_ATTEMPTS = 5
_SMALL_WRITE_BYTES = 32 << 10


class CachedModel:
    def __init__(
        self,
        connection: Connection,
        ref: ModelRef,
        revision: Revision,
        settings: Settings,
        appender: Appender,
        on_refresh: Callable[["CachedModel"], None],
    ) -> None:
        self.ref, self._connection, self._settings, self._appender = ref, connection, settings, appender
        self._take(revision)
        self.revising = False
        """A change of the spec is queued that the copy does not have yet."""
        self.row_batchers: dict[bool, Grouper[Row, dict[str, Any] | None]] = {}
        """One-row predictions are scored together: those with an id in one batch, and those without in another."""
        self.replica = Replica(connection, ref)
        self.followed = False
        """It has been read here, so its commits matter. A model that is only written to needs no copy."""
        self.stale = self.gone = False
        self.used_at = self.checked_at = time.monotonic()
        self.predicted_at = self.row_predicted_at = -math.inf
        self.nbytes = 0
        self._damage = ""
        self._on_refresh = on_refresh
        self._refreshes = Grouper(self._refresh_for)
        self._waiters: dict[asyncio.Future[None], int] = {}

    def _take(self, revision: Revision) -> None:
        self.revision, self.plan = revision, plan_for(revision.spec, revision=revision.number)
        self.columns, late_labels = self.plan.columns, revision.spec.late_labels
        if revision.challenger:
            class_limit = min(self.plan.class_limit, plan_for(revision.challenger).class_limit)
            self.plan = replace(self.plan, class_limit=class_limit)
        self.queue = Queue(self._connection, self.ref, self.plan, self._settings.max_backlog_bytes)
        self._pending = (
            Pending(self.queue, self.columns, late_labels, self._settings) if late_labels else None
        )

    async def check_revision(self, latest: int | None = None) -> None:
        """Afterwards requests are read by the latest revision."""
        if latest is None:
            latest = await revisions.latest_number(self._connection, self.ref)
        if latest != self.revision.number:
            known, revision = self.revision, await revisions.read(self._connection, self.ref, latest)
            if self.revision is known or latest > self.revision.number:
                self._take(revision)

    @property
    def model(self) -> Model:
        if self.replica.model is None:
            raise Damaged(f"{self._damage}; restore a snapshot or reset the model", code="model_damaged")
        return self.replica.model

    @property
    def pending(self) -> Pending:
        if self._pending is None:
            raise Invalid('ids need a model created with "late_labels"', code="no_late_labels").at(field="id")
        return self._pending

    async def keep(self, pending: Pending, ids: list[str], records: list[bytes]) -> list[IdStatus]:
        """Those that are kept count as pending at once, so that the next predictions get later places in line."""
        checked_at = self.checked_at
        statuses = await pending.keep(ids, records)
        # A refresh that began meanwhile may have counted them already.
        if self.replica.model and self.checked_at == checked_at:
            self.replica.model.pending += statuses.count("kept")
        return statuses

    def append_row(self, row: Row) -> asyncio.Future[Receipt | None]:
        """Queues a one-row body with others. None if one of them is at fault, so that each must be read alone."""
        return self._appender.submit(self.queue, row, max(LARGEST_ROW, 8 * len(self.columns.types)))

    async def append(self, write: Write) -> Receipt:
        """Queues samples. Small writes share an append with those that come at the same time."""
        assert isinstance(write.entry, Batch)
        size = write.entry.nbytes + entries.header_bytes(write.entry)
        shares = size <= _SMALL_WRITE_BYTES and write.entry.layout is self.columns.layout
        receipt = await self._appender.submit(self.queue, write, size) if shares else None
        return receipt or await self.queue.append(write)

    @property
    def awaited(self) -> bool:
        return bool(self._waiters)

    async def refresh(self) -> Record:
        """Afterwards the copy includes all that was committed before this call, unless that is damaged."""
        return await self._refreshes.submit(None)

    def refresh_soon(self) -> None:
        # Nobody awaits this one. A failure comes up again in the waiters' own refresh.
        self._refreshes.submit(None).add_done_callback(asyncio.Future.exception)

    async def reach(self, position: int) -> None:
        """Waits until the copy includes the position."""
        loop = asyncio.get_running_loop()
        while self.replica.model is None or self.replica.position < position:
            reached = loop.create_future()
            self._waiters[reached] = position
            try:
                # The write is safe in the queue, so a Redis that is away is waited for like a slow worker.
                with suppress(Unavailable):
                    await self.refresh()
                await asyncio.wait([reached], timeout=_POLL_SECONDS)
            finally:
                del self._waiters[reached]

    async def read_in_thread(self, read: Callable[[Model, int], Result], lane: Lane | None = None) -> Result:
        """`read` gets the model and its position."""
        async with self.replica.lock:
            return await (lane.run if lane else asyncio.to_thread)(read, self.model, self.replica.position)

    async def _refresh_for(self, asks: list[None]) -> list[Record]:
        self.followed, self.stale, self.checked_at = True, False, time.monotonic()
        try:
            record = await self._catch_up()
            await self.check_revision(record.revision)
            self.revising = record.revised_at > record.cursor
            return [record] * len(asks)
        except ModelGone:
            self.gone = True
            raise
        finally:
            self._on_refresh(self)
            for reached, position in self._waiters.items():
                if (self.gone or self.replica.position >= position) and not reached.done():
                    reached.set_result(None)

    async def _catch_up(self) -> Record:
        failed_version = None
        for _ in range(_READ_ATTEMPTS):
            record, patches = await self.replica.read()
            try:
                await self.replica.catch_up(record, patches)
            except (Damaged, NewerFormat) as error:
                # A new checkpoint may just have replaced the blobs; only a second failure is damage.
                if failed_version != record.version:
                    failed_version = record.version
                    continue
                record.damage = self._damage = str(error)
                if isinstance(error, Damaged):
                    await self.replica.report_damage(self._damage)
            return record
        raise Unavailable("the model's stored state changes faster than it can be read")
