"""What the routes of one API process share, and the steps that they all take the same way."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import xxhash

from tricklefit import limits
from tricklefit.batch import Parsed
from tricklefit.core import warming
from tricklefit.core.specs import Plan
from tricklefit.errors import Conflict, Invalid, Overloaded, TimedOut, Unavailable, shown
from tricklefit.ingest.bodies import QUICK_MATRIX_BYTES, RowOptions, check_format, read_if_quick, read_rows
from tricklefit.process import settle_memory
from tricklefit.schema import PredictOptions, ReadOptions, SamplesOptions, WaitOptions
from tricklefit.settings import Settings
from tricklefit.store import api_keys
from tricklefit.store.counters import Counters
from tricklefit.store.presence import LiveWorkers
from tricklefit.store.queue import Receipt
from tricklefit.store.redis.connection import Connection
from tricklefit_service import footprint
from tricklefit_service.http.access import Access
from tricklefit_service.http.messages import SHORT_BYTES, Call, Reply
from tricklefit_service.http.spool import Spool, SpoolSpace
from tricklefit_service.lanes import Lane, Lanes
from tricklefit_service.serving import predictor
from tricklefit_service.serving.cache import ModelCache
from tricklefit_service.serving.cached_model import CachedModel

Result = TypeVar("Result")

WARNINGS = {
    "paused": "the model is paused: samples wait in its queue until it is resumed",
    "damaged": "the model's stored state is damaged: samples wait in its queue",
    "no_worker": "no worker is running: samples wait in the queue until one starts (`tricklefit worker`)",
}

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.connection = Connection.for_settings(settings)
        self.models = ModelCache(self.connection, settings)
        self.access = Access(self.connection, settings)
        self.live_workers = LiveWorkers(self.connection)
        self.counters = Counters(self.connection)
        self.compiled, self.stopping = asyncio.Event(), asyncio.Event()
        self.started = asyncio.Event()
        """Its kernels are compiled, or that takes so long that it goes on without waiting for all of them."""
        self.failure = ""
        """Why the process cannot go on."""
        self.spool_space, self.lanes = SpoolSpace(), Lanes()
        self.row_predictor = predictor.RowPredictor(self.lanes.light)
        self._waiting = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.access.reload()
        handlers = self.live_workers.handlers | {
            "changes": self.models.on_change,
            api_keys.CHANGES: self._on_keys_changed,
        }
        self._tasks |= {
            asyncio.create_task(task)
            for task in (
                self.connection.listen(handlers, self._on_subscribed),
                self.access.keep_reloading(),
                self.counters.keep_sending(),
                self.live_workers.keep_reading_stored(),
                self._compile(),
            )
        }
        try:
            yield
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, self.models.close(), return_exceptions=True)
            await self.counters.send()
            await self.connection.close()
            self.lanes.close()

    @property
    def is_ready(self) -> bool:
        return self.started.is_set() and not self.failure

    async def wait_compiled(self, plan: Plan) -> None:
        """Until a model of this plan can be used."""
        if not self.compiled.is_set():
            await self.started.wait()
            if not (self.failure or warming.is_ready_for(plan)):
                await self._try_compiling(partial(warming.compile_for, plan))
        if self.failure:
            raise Unavailable(self.failure, code="compile_failed")

    async def receive(self, call: Call, name: str, limit: int) -> Spool:
        if not 0 <= call.length <= SHORT_BYTES or b"content-encoding" in call.headers:
            # Nothing is kept for a model that does not exist.
            await self.models.get(name)
        return await call.body(limit)

    def receive_rows(self, call: Call, name: str, options: RowOptions) -> Awaitable[Spool]:
        check_format(call.media_type, options)
        return self.receive(call, name, self.settings.max_body_bytes)

    async def with_rows(
        self,
        call: Call,
        body: Spool,
        cached: CachedModel,
        options: RowOptions,
        use: Callable[[Parsed, Lane | None], Awaitable[Result]],
        *,
        is_quick: Callable[[Parsed], bool] | None = bool,
        bytes_a_row: int = 0,
    ) -> Result:
        """Reads the body and uses its rows: in a lane, unless both are quick enough for the event loop."""
        if is_quick and body.size <= QUICK_MATRIX_BYTES and not body.on_disk:
            # A fault may only mean that this process has not heard of a change, so such a body is read again below.
            parsed = None
            with suppress(Invalid):
                parsed = read_if_quick(body.read(), call.media_type, cached.columns, options)
            if parsed and not parsed.rejected and is_quick(parsed):
                return await use(parsed, None)
            del parsed
        try:
            # Before a place in a lane is taken, so that a silent shard holds up no other's requests.
            await cached.check_revision()
        except Unavailable:
            # Predictions go on by what is known. Samples must be sent again, not refused or cut by an old spec.
            if isinstance(options, SamplesOptions):
                raise
        nbytes = await self.footprint(body, call.media_type, cached, bytes_a_row)
        async with self.lanes.reserve(call, nbytes) as lane:
            return await use(
                await lane.run(lambda: read_rows(body.take(), call.media_type, cached.columns, options)), lane
            )

    def with_rows_to_predict(
        self,
        call: Call,
        body: Spool,
        cached: CachedModel,
        options: PredictOptions,
        reply: Callable[[Parsed, Lane | None], Awaitable[Reply]],
    ) -> Awaitable[Reply]:
        async def counted(parsed: Parsed, lane: Lane | None) -> Reply:
            answer = await reply(parsed, lane)
            self.counters.add("predictions", amount=len(parsed.batch))
            return answer

        return self.with_rows(
            call,
            body,
            cached,
            options,
            counted,
            is_quick=lambda parsed: predictor.is_quick(cached.model, parsed, options),
            bytes_a_row=predictor.bytes_a_row(cached, options),
        )

    async def footprint(self, body: Spool, media_type: str, cached: CachedModel, bytes_a_row: int = 0) -> int:
        if body.on_disk and body.size > limits.MIB:
            return footprint.UNKNOWN
        width = len(cached.columns.types)
        return await self.lanes.light.run(
            lambda: footprint.of_rows(body.read(), media_type, width, bytes_a_row)
        )

    async def latest(self, call: Call, name: str, options: ReadOptions) -> CachedModel:
        """The model as last committed or, without Redis, as cached."""
        cached = await self.models.get(name)
        if cached.replica.model is not None:
            with suppress(Unavailable):
                await cached.refresh()
        await self.readable(call, cached, options)
        return cached

    async def readable(self, call: Call, cached: CachedModel, options: ReadOptions) -> None:
        """Makes sure that there is a copy to read, and that it includes `min_position`."""
        if cached.replica.model is None:
            await self.wait_compiled(cached.plan)
            await cached.refresh()
        if options.min_position > cached.replica.position:
            self.check_room_to_wait()
            if not await self.wait_for(call, cached, options.min_position, options.timeout):
                reason = self.warning("") or f"the model is at {cached.replica.position}"
                raise TimedOut(
                    f"position {options.min_position} was not reached: {reason}", code="not_reached"
                )
        call.check_key()

    def check_room_to_wait(self) -> None:
        if self._waiting >= limits.WAITERS:
            raise Overloaded(f"{limits.WAITERS} requests are waiting already", code="too_many_waiters")

    async def wait_for(self, call: Call, cached: CachedModel, position: int, timeout: float) -> bool:
        """Gives up early if the client leaves or the process is stopping."""

        async def reach() -> None:
            with suppress(Unavailable):
                await self.wait_compiled(cached.plan)
            await cached.reach(position)

        waits = [asyncio.ensure_future(wait) for wait in (reach(), call.hung_up(), self.stopping.wait())]
        self._waiting += 1
        try:
            await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiting -= 1
            for wait in waits:
                wait.cancel()
        if waits[0].done():
            waits[0].result()
        return cached.replica.model is not None and cached.replica.position >= position

    async def acknowledge(
        self, call: Call, cached: CachedModel, receipt: Receipt, options: WaitOptions, fields: dict[str, Any]
    ) -> Reply:
        """The reply to a write that is safely queued."""
        call.clear_spools()
        fields["position"] = receipt.position
        if options.wait and await self.wait_for(call, cached, receipt.position, options.timeout):
            return Reply(fields)
        if warning := self.warning(receipt.halted):
            fields["warning"] = warning
        return Reply(fields, 202)

    def warning(self, halted: str) -> str | None:
        return WARNINGS[halted or "no_worker"] if halted or self.live_workers.none_alive else None

    async def _compile(self) -> None:
        asyncio.get_running_loop().call_later(warming.LOAD_SECONDS, self.started.set)
        await self._try_compiling(partial(warming.compile_rest, self.stopping.is_set))
        if not self.failure:
            settle_memory()
            self.compiled.set()
        self.started.set()

    async def _try_compiling(self, work: Callable[[], None]) -> None:
        try:
            await asyncio.to_thread(work)
        except Exception as error:
            log.exception("the kernels cannot be compiled")
            self.failure = f"the kernels cannot be compiled: {shown(str(error), 300)}"

    async def _on_subscribed(self) -> None:
        self.models.recheck_all()
        await self.live_workers.ask_for_heartbeats()
        await self.access.reload()

    def _on_keys_changed(self, _: str) -> None:
        task = asyncio.create_task(self.access.reload())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def digest_of(*meaning: object, body: Spool | None = None) -> str:
    """Tells a repeat of a write from another one under the same key. `meaning` is what else decides its effect."""
    digest = xxhash.xxh3_128(repr(meaning).encode())
    for chunk in body.chunks() if body else ():
        digest.update(chunk)
    return digest.hexdigest()


def check_repeat(receipt: Receipt, digest: str) -> None:
    if receipt.first_digest is not None and receipt.first_digest != digest:
        raise key_reused()


def key_reused() -> Conflict:
    return Conflict("this Idempotency-Key was used for a different request", code="idempotency_key_reused")
