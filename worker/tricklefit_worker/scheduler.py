"""Finds the models that need a turn. Every worker hears of each, and the first to claim it gets it."""

import asyncio
import logging
from contextlib import suppress

from tricklefit.errors import StorageError, TricklefitError, Unavailable
from tricklefit.settings import Settings
from tricklefit.store import catalog, erasure, leases, presence
from tricklefit.store.key_names import ModelRef
from tricklefit.store.redis.connection import Connection
from tricklefit_worker.resources import Resources
from tricklefit_worker.turn import take_turn

_POLL_SECONDS = 1.0
# A full Redis may refuse the subscription that brings hints, so then the worker looks this many times as often.
_FULL_POLLS = 10
# Each rewrite of its log makes Redis fork, so deletions are gathered for this long.
_ERASE_SECONDS = 60

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        self._resources = Resources(connection, settings)
        self._tasks: dict[ModelRef, asyncio.Task[None]] = {}
        self._wanted: set[ModelRef] = set()
        self._heartbeat_asked = asyncio.Event()

    @property
    def learned(self) -> int:
        return self._resources.learned

    @property
    def stopping(self) -> bool:
        return self._resources.stopping.is_set()

    def stop(self) -> None:
        """Turns under way are finished; a fit is given up, to be run again by the next worker."""
        self._resources.stopping.set()

    async def run(self) -> None:
        handlers = {"work": self._hear, presence.HEARTBEAT_REQUESTS: lambda _: self._heartbeat_asked.set()}
        counters = self._resources.counters
        async with asyncio.TaskGroup() as group:
            chores = [
                group.create_task(chore)
                for chore in (
                    self._connection.listen(handlers, self._poll),
                    self._keep_polling(),
                    self._keep_beating(),
                    self._keep_erasing(),
                    counters.keep_sending(),
                )
            ]
            await self._resources.stopping.wait()
            for chore in chores:
                chore.cancel()
        await asyncio.gather(*self._tasks.values())
        await asyncio.gather(presence.beat(self._connection, alive=False), counters.send())
        self._resources.close()

    def _hear(self, hint: str) -> None:
        model_id, milliseconds = hint.split()
        self._wake_in(int(milliseconds) / 1000, ModelRef(model_id))

    def _wake_in(self, seconds: float, ref: ModelRef) -> None:
        if seconds > 0:
            # A little late, since Redis would say "not yet" to a claim that is a little early.
            asyncio.get_running_loop().call_later(seconds + 0.002, self._wake_in, 0, ref)
        elif not self._resources.stopping.is_set():
            self._wanted.add(ref)
            if ref not in self._tasks:
                self._tasks[ref] = asyncio.create_task(self._attend(ref))

    async def _attend(self, ref: ModelRef) -> None:
        try:
            while ref in self._wanted:
                async with self._resources.slots:
                    self._wanted.discard(ref)
                    if not self._resources.stopping.is_set():
                        await take_turn(self._resources, ref)
        finally:
            del self._tasks[ref]

    async def _poll(self) -> None:
        """Catches what hints miss: ended leases, distant deadlines, and work from before this worker."""
        with suppress(Unavailable):
            for seconds, ref in await leases.due_models(self._connection, _POLL_SECONDS):
                self._wake_in(seconds, ref)

    async def _keep_polling(self) -> None:
        visited = False
        while True:
            await asyncio.sleep(_POLL_SECONDS / (_FULL_POLLS if self._connection.out_of_memory else 1))
            await self._poll()
            visited = visited or await self._visit_all()

    async def _visit_all(self) -> bool:
        """A claim also schedules the expiry of idempotency keys, which data from an earlier release lacks."""
        with suppress(Unavailable, StorageError):
            refs, complete = await catalog.all_names(self._connection)
            for ref in refs.values():
                self._wake_in(0, ref)
            return complete
        return False

    async def _keep_erasing(self) -> None:
        while True:
            await asyncio.sleep(_ERASE_SECONDS)
            with suppress(TricklefitError):
                await erasure.erase_deleted(self._connection)

    async def _keep_beating(self) -> None:
        while True:
            self._heartbeat_asked.clear()
            await presence.beat(self._connection)
            with suppress(TimeoutError):
                async with asyncio.timeout(presence.HEARTBEAT_SECONDS):
                    await self._heartbeat_asked.wait()
