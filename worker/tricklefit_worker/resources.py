"""What one worker's turns share: its limits, its threads and its copies of models."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tricklefit.batch import Layout
from tricklefit.core.persistence.patches import Changes
from tricklefit.settings import Settings
from tricklefit.store.counters import Counters
from tricklefit.store.key_names import ModelRef
from tricklefit.store.redis.connection import Connection
from tricklefit.store.replica import PYTHON_BYTES_A_MODEL, Replica
from tricklefit_worker.pace import Pace

Result = TypeVar("Result")

TURNS_AT_ONCE = 32
"""Their claims share one call to Redis, and so do their commits."""
_THREADS = 8
LARGE_STATE_BYTES = 1 << 20
"""A larger state is packed in a thread."""


@dataclass
class Copy:
    """A worker's copy of a model, and what it has found out about it."""

    replica: Replica
    changes: Changes | None = None
    nbytes: int = 0
    pace: Pace = field(default_factory=Pace)
    packing_seconds: float = 0
    """What it last took to turn the model's changes into bytes."""
    stored_params: dict[str, Any] | None = None
    first_layout: Layout | None = None


class Resources:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.connection, self.settings = connection, settings
        self.counters = Counters(connection)
        self.learned = 0
        """This worker's own share; the counters hold only totals."""
        self.stopping = asyncio.Event()
        self.slots = asyncio.Semaphore(TURNS_AT_ONCE)
        """First come, first served, which is what makes the worker fair between models."""
        self._threads = ThreadPoolExecutor(_THREADS, "learn")
        self._fit_thread = ThreadPoolExecutor(1, "fit")
        self._copies: dict[ModelRef, Copy] = {}
        self._copied_bytes = 0

    def take_copy(self, ref: ModelRef) -> Copy:
        """A copy goes back only if it equals what is stored, so a failed turn leaves no trace."""
        copy = self._copies.pop(ref, None) or Copy(Replica(self.connection, ref, serving=False))
        self._copied_bytes -= copy.nbytes
        return copy

    def put_back(self, copy: Copy) -> None:
        if copy.replica.model is None:
            return
        # Twice the state, since changes are found by comparison.
        copy.nbytes = 2 * copy.replica.nbytes + PYTHON_BYTES_A_MODEL
        while self._copies and self._copied_bytes + copy.nbytes > self.settings.cache_bytes:
            self.take_copy(next(iter(self._copies)))
        self._copies[copy.replica.ref] = copy
        self._copied_bytes += copy.nbytes

    async def compute(self, work: Callable[[], Result], *, heavy: bool) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work) if heavy else work()

    async def compute_fit(self, work: Callable[[], Result]) -> Result:
        """All fits take turns on one thread, so that they cannot starve the streams."""
        return await asyncio.get_running_loop().run_in_executor(self._fit_thread, work)

    @asynccontextmanager
    async def slot_released(self) -> AsyncIterator[None]:
        self.slots.release()
        try:
            yield
        finally:
            await self.slots.acquire()

    def close(self) -> None:
        self._threads.shutdown()
        self._fit_thread.shutdown()
