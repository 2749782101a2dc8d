"""Applies a turn's queue entries to the model, in order."""

import asyncio
import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
import orjson

from tricklefit.batch import Batch, Layout, concatenate
from tricklefit.core.changes import applying
from tricklefit.core.model import Model
from tricklefit.core.persistence import entries
from tricklefit.core.persistence.entries import Challenge, ChangeParams, Entry, Fit, Promote, Restore
from tricklefit.errors import Conflict, Damaged, Invalid
from tricklefit.schema import ModelChange
from tricklefit.store import catalog, payloads
from tricklefit.store.leases import Lease, Progress, QueuedEntry
from tricklefit_worker import auto_snapshots
from tricklefit_worker.pace import Pace
from tricklefit_worker.resources import Resources

Argument = TypeVar("Argument")

_FIT_TURN_SECONDS = 0.05
_GATHERED_BYTES = 16 << 10
# A young model's time goes into Python, for a few milliseconds a slice. Threads would only fight over the interpreter.
_YOUNG_SAMPLES, _YOUNG_BYTES = 256, 4 << 10
_DECODE_IN_THREAD_BYTES = 4 << 20

log = logging.getLogger(__name__)


class Interrupted(Exception):
    """A fit was given up, because the worker is stopping or no longer owns the model."""


class Consumer:
    def __init__(
        self,
        resources: Resources,
        lease: Lease,
        model: Model,
        pace: Pace,
        interrupted: Callable[[], bool],
        first_layout: Layout | None,
    ) -> None:
        """`first_layout` is needed once the model has been revised."""
        self.model, self._first_layout = model, first_layout
        self.progress = Progress(lease.record.cursor)
        self._resources, self._lease, self._pace, self._interrupted = resources, lease, pace, interrupted
        self._counted = lease.record.learned + lease.record.skipped
        self._gathered: list[tuple[QueuedEntry, Batch]] = []
        self._gathered_bytes = 0
        self._ends = 0.0

    async def run(self, seconds: float) -> None:
        """Stops when the time is up, if need be inside an entry. A fit is committed by itself."""
        lease, self._ends = self._lease, time.monotonic() + seconds
        if not lease.entries and not lease.record.paused:
            self._account(QueuedEntry(lease.record.tail, lease.record.accepted, payloads.inline(b"")))
        for queued in lease.entries:
            entry = await self._read(queued)
            if (
                self._gathered
                and not self._joins_gathered(queued, entry)
                and not await self._learn_gathered()
            ):
                return
            if isinstance(entry, Batch):
                self._gathered.append((queued, self._unlearned_rows(queued, entry)))
                self._gathered_bytes += entry.nbytes
                enough = self._gathered_bytes > _GATHERED_BYTES or not self._joins_gathered(queued, entry)
                if enough and not await self._learn_gathered():
                    return
            elif isinstance(entry, Fit) and self.progress.consumed:
                return
            else:
                self._account(queued)
                with _unless_impossible(self._lease, queued.position):
                    await self._apply(entry, queued.position)
                if isinstance(entry, Fit) or time.monotonic() > self._ends:
                    return
        if self._gathered:
            await self._learn_gathered()

    def _joins_gathered(self, queued: QueuedEntry, entry: Entry | None) -> bool:
        """Small batches are learned together, since each call of a model has a cost of its own."""
        if not isinstance(entry, Batch) or entry.served is not None or queued.payload.blob:
            return False
        return entry.layout == self._gathered[0][1].layout

    async def skip_to_restore(self) -> None:
        """For a halted model. The restore would have undone all that is before it; a reset keeps the params."""
        *passed_over, last = await self._lease.entries_until(self._lease.record.restore_at)
        for queued in passed_over:
            # Only an entry that brought no samples can be a command.
            entry = await self._read(queued) if queued.accepted <= self._counted else None
            self._account(queued, reason="damaged_state")
            if isinstance(entry, ChangeParams):
                with _unless_impossible(self._lease, queued.position):
                    self.model.change_params(entry.params)
            elif isinstance(entry, Restore):
                await self._restore(entry, queued.position)
        restore = await self._read(last)
        if not isinstance(restore, Restore):
            raise Damaged("the queued restore is damaged too; send another")
        self._account(last)
        await self._restore(restore, last.position)

    async def _read(self, queued: QueuedEntry) -> Entry | None:
        try:
            packed = await payloads.fetch(self._resources.connection, queued.payload)
            if len(packed) > _DECODE_IN_THREAD_BYTES:
                return await asyncio.to_thread(entries.decode, packed, self._first_layout)
            return entries.decode(packed, self._first_layout)
        except Damaged as error:
            # If the lease is lost, the new owner may simply have learned and dropped the blob.
            await self._lease.renew()
            extra = {"model": self._lease.record.name, "position": queued.position}
            log.error("a queue entry is skipped: %s", error, extra=extra)
            return None

    def _unlearned_rows(self, queued: QueuedEntry, batch: Batch) -> Batch:
        """An earlier turn may have ended inside the entry, each of whose rows has a position."""
        learned = len(batch) - (queued.position - self._lease.record.cursor)
        return batch.take(np.arange(learned, len(batch))) if learned > 0 else batch

    def _account(
        self, queued: QueuedEntry, rows: int = 0, left: int = 0, reason: str = "damaged_entry"
    ) -> None:
        """Moves the cursor over an entry of `rows` samples, but for the last `left` of them."""
        lost = max(queued.accepted - self._counted - rows, 0)
        self._counted += rows - left + lost
        if lost:
            self.progress.skips[reason] += lost
        self.progress.cursor = queued.position - left
        if not left:
            self.progress.consumed.append(queued.payload)

    async def _learn_gathered(self) -> bool:
        """Returns whether the turn has time for more."""
        gathered, self._gathered, self._gathered_bytes = self._gathered, [], 0
        batch = concatenate([batch for _, batch in gathered])
        if len(batch.labels) > self.model.outputs:
            self._pace.forget()
        learned = 0
        for rows in self._pace.slices(batch):
            learn = partial(self._pace.measure, partial(self.model.learn, rows))
            light = self._pace.is_light and len(rows) <= self.model.quick_rows
            light |= self.model.trainer.samples + len(rows) <= _YOUNG_SAMPLES and rows.nbytes <= _YOUNG_BYTES
            skipped = await self._resources.compute(learn, heavy=not light)
            retired = self.model.retired_rows(rows)
            self.progress.learned += len(rows) - skipped - retired
            self.progress.skips.update(overflow=skipped, retired_class=retired)
            learned += len(rows)
            if time.monotonic() > self._ends:
                break
        for queued, part in gathered:
            if learned > 0:
                self._account(queued, len(part), max(len(part) - learned, 0))
            learned -= len(part)
        return learned == 0 and time.monotonic() <= self._ends

    async def _apply(self, entry: Entry | None, position: int) -> None:
        match entry:
            case ChangeParams(params):
                self.model.change_params(params)
            case Fit():
                replica = self._lease.replica
                cancelled = await catalog.fit_result(replica.connection, replica.ref, position)
                self.progress.fit_result = cancelled or orjson.dumps(await self._fit(entry))
            case Restore(checkpoint):
                await self._keep_for_undoing(position, "a restore" if checkpoint else "a reset")
                await self._restore(entry, position)
            case ModelChange():
                await self._keep_for_undoing(position, "a change")
                await self._replace_model(applying.changed, entry)
            case Challenge(spec):
                await self._keep_for_undoing(
                    position, "a new challenger" if spec else "the challenger's removal"
                )
                await self._replace_model(applying.challenged, spec)
            case Promote():
                await self._keep_for_undoing(position, "a promotion")
                await self._replace_model(applying.promoted, position)

    async def _keep_for_undoing(self, position: int, what: str) -> None:
        await auto_snapshots.take(
            self._resources, self._lease.replica.ref, self.model, position - 1, f"before {what}"
        )

    async def _replace_model(self, make: Callable[[Model, Argument], Model], argument: Argument) -> None:
        self.model = await asyncio.to_thread(make, self.model, argument)
        self._pace.forget()

    async def _restore(self, restore: Restore, position: int) -> None:
        await self._replace_model(applying.restored, restore)
        applying.mark_restore(self.model, restore, position)

    async def _fit(self, job: Fit) -> dict[str, Any]:
        pace = Pace()
        steps = applying.fit_both(self.model, job, pace.slices)
        async with self._resources.slot_released():
            while (result := await self._resources.compute_fit(lambda: _run_steps(steps, pace))) is None:
                if self._interrupted():
                    raise Interrupted
        return result


@contextmanager
def _unless_impossible(lease: Lease, position: int) -> Iterator[None]:
    """A command was checked before it was queued, so it fails only if one before it was lost to damage."""
    try:
        yield
    except (Invalid, Conflict) as error:
        log.error("a command is skipped: %s", error, extra={"model": lease.record.name, "position": position})


def _run_steps(steps: Generator[None, None, dict[str, Any]], pace: Pace) -> dict[str, Any] | None:
    ends = time.monotonic() + _FIT_TURN_SECONDS
    try:
        while time.monotonic() < ends:
            pace.measure(steps.__next__)
    except StopIteration as finished:
        return dict(finished.value)
    return None
