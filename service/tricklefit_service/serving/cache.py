"""The models that this process serves, kept up to date by messages from the workers."""

import asyncio
import gc
import time
from contextlib import suppress
from functools import partial

from tricklefit.errors import Unavailable
from tricklefit.settings import Settings
from tricklefit.store import catalog, revisions
from tricklefit.store.key_names import ModelRef
from tricklefit.store.redis.connection import Connection
from tricklefit.store.replica import PYTHON_BYTES_A_MODEL
from tricklefit.store.revisions import Revision
from tricklefit.store.scripts import ModelGone
from tricklefit_service.serving.batching import Appender
from tricklefit_service.serving.cached_model import CachedModel

_RECHECK_SECONDS, _RECHECK_A_MODEL = 1.0, 0.01
_GARBAGE_BYTES = 32 << 20
_IN_USE_SECONDS, _CATCH_UP_SECONDS = 600, 0.5
# The rest between two refreshes of a model grows with the number of models that are changing, up to a limit.
# A model that nobody has predicted with lately can afford to be staler.
_REST_A_MODEL, _LONGEST_REST = 0.001, 0.25
_UNUSED_REST_A_MODEL, _UNUSED_LONGEST_REST = 0.02, 20.0


class ModelCache:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection, self._settings, self._appender = connection, settings, Appender()
        self._by_name: dict[str, CachedModel] = {}
        self._by_id: dict[str, CachedModel] = {}
        self._opening: dict[str, asyncio.Task[CachedModel]] = {}
        self._followers: dict[CachedModel, asyncio.Task[None]] = {}
        self._bytes = self._garbage_bytes = 0

    async def get(self, name: str) -> CachedModel:
        """Asks Redis only for a model that is not cached. Its state is loaded by the first `refresh`."""
        cached = self._by_name.get(name)
        if cached is None:
            return await self._open(name)
        cached.used_at = now = time.monotonic()
        if (
            now - cached.checked_at > _RECHECK_SECONDS + _RECHECK_A_MODEL * len(self._by_id)
            and cached.followed
        ):
            # A message can be lost, so a model in use is checked now and then, behind the request.
            self._follow(cached)
        return cached

    async def for_predicting(self, name: str) -> CachedModel:
        """A model that nobody has predicted with lately is followed slowly, so it first catches up.

        So does one with a change in its queue, which must hold from the next prediction in every process.
        """
        cached = await self.get(name)
        if cached.revising or (
            cached.used_at - cached.predicted_at > _IN_USE_SECONDS and cached in self._followers
        ):
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_CATCH_UP_SECONDS):
                    await cached.refresh()
            if follower := self._followers.pop(cached, None):
                follower.cancel()
            self._follow(cached)
        cached.predicted_at = cached.used_at
        return cached

    async def current(self, name: str) -> CachedModel:
        """For commands, which must not reach an earlier model of the same name."""
        cached = await self.get(name)
        try:
            if cached.ref == await catalog.find(self._connection, name):
                return cached
        except ModelGone:
            pass
        self.forget(name)
        return await self.get(name)

    def forget(self, name: str) -> None:
        if cached := self._by_name.pop(name, None):
            del self._by_id[cached.ref.id]
            self._bytes -= cached.nbytes
            self._garbage_bytes += cached.nbytes
            if self._garbage_bytes > _GARBAGE_BYTES:
                # A copy is part of reference cycles, and Python collects those by count, whatever their size.
                self._garbage_bytes = 0
                asyncio.get_running_loop().call_later(_RECHECK_SECONDS, gc.collect)

    def forget_id(self, model_id: str) -> None:
        if cached := self._by_id.get(model_id):
            self.forget(cached.plan.spec.name)

    def on_change(self, message: str) -> None:
        model_id, change = message.split()
        if cached := self._by_id.get(model_id):
            cached.revising |= change == "revised"
            if cached.followed:
                self._follow(cached)
            if change == "deleted" or (change == "revised" and not cached.followed):
                self.forget_id(model_id)

    def recheck_all(self) -> None:
        """After a gap in the subscription."""
        for name, cached in list(self._by_name.items()):
            if cached.followed:
                self._follow(cached)
            else:
                self.forget(name)

    async def close(self) -> None:
        for follower in self._followers.values():
            follower.cancel()
        await asyncio.gather(*self._followers.values(), return_exceptions=True)

    async def _open(self, name: str) -> CachedModel:
        if name not in self._opening:
            self._opening[name] = asyncio.create_task(self._load(name))
            self._opening[name].add_done_callback(partial(self._opened, name))
        return await asyncio.shield(self._opening[name])

    def _opened(self, name: str, task: asyncio.Task[CachedModel]) -> None:
        del self._opening[name]
        if not task.cancelled():
            task.exception()  # Marks it as seen, in case all who asked have left.

    async def _load(self, name: str) -> CachedModel:
        ref = await catalog.find(self._connection, name)
        revision = await revisions.read(
            self._connection, ref, await revisions.latest_number(self._connection, ref)
        )
        return self._by_name.get(name) or self.add(ref, revision)

    def add(self, ref: ModelRef, revision: Revision) -> CachedModel:
        """In place of any earlier model of the same name."""
        name = revision.spec.name
        self.forget(name)
        cached = CachedModel(self._connection, ref, revision, self._settings, self._appender, self._account)
        self._by_name[name] = self._by_id[ref.id] = cached
        self._account(cached)
        return cached

    def _account(self, cached: CachedModel) -> None:
        if self._by_id.get(cached.ref.id) is not cached:
            return
        nbytes = PYTHON_BYTES_A_MODEL + 200 * len(cached.columns.types) + cached.replica.nbytes
        self._bytes += nbytes - cached.nbytes
        cached.nbytes = nbytes
        if cached.gone:
            self.forget(cached.plan.spec.name)
        if self._bytes > self._settings.cache_bytes:
            for other in sorted(self._by_name.values(), key=lambda one: one.used_at):
                if (
                    self._bytes > 0.9 * self._settings.cache_bytes
                    and other is not cached
                    and not other.awaited
                ):
                    self.forget(other.plan.spec.name)

    def _follow(self, cached: CachedModel) -> None:
        cached.stale = True
        if cached.awaited:
            cached.refresh_soon()
        elif cached not in self._followers:
            self._followers[cached] = asyncio.create_task(self._keep_up(cached))

    async def _keep_up(self, cached: CachedModel) -> None:
        try:
            while cached.stale:
                # Models that change all the time must leave the process its time for requests.
                others = len(self._followers) - 1
                if time.monotonic() - cached.predicted_at > _IN_USE_SECONDS:
                    await asyncio.sleep(min(_UNUSED_REST_A_MODEL * others, _UNUSED_LONGEST_REST))
                started = time.monotonic()
                with suppress(Unavailable, ModelGone):
                    await cached.refresh()
                await asyncio.sleep(
                    min(2 * (time.monotonic() - started) + _REST_A_MODEL * others, _LONGEST_REST)
                )
        finally:
            if self._followers.get(cached) is asyncio.current_task():
                del self._followers[cached]
