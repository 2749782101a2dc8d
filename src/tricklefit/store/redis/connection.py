"""One way to talk to a single Redis, a cluster or a Sentinel group.

No command ever runs twice. When a reply is lost the caller gets `Unavailable`, and decides what is safe.
"""

import asyncio
import logging
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, Self

from redis import exceptions
from redis.asyncio import Redis

from tricklefit.errors import CannotStart, StorageError, TricklefitError, Unavailable
from tricklefit.settings import Settings
from tricklefit.store.grouping import SHARED_BYTES, Grouper
from tricklefit.store.key_names import REPLICATION_MARKS
from tricklefit.store.redis.commands import Command, raise_first_error
from tricklefit.store.redis.durability import check_durability, read_hello
from tricklefit.store.redis.failures import FAILURES, REDIRECTIONS, translated
from tricklefit.store.redis.node import SLOWEST_BYTES_A_SECOND, UNKNOWN_CAPACITY, Memory, Node
from tricklefit.store.redis.topology import Cluster, OneNode, first_answer, open_client
from tricklefit.store.redis.urls import RedisUrl

REPLY_SECONDS = 3.0
PROBE_SECONDS = 0.5
_PING_SECONDS = 2.0
_RIGHTS = "~tricklefit:* &tricklefit:* +@all -@dangerous"

log = logging.getLogger(__name__)


class Connection:
    """Connects on first use."""

    def __init__(
        self,
        url: str,
        *,
        allow_data_loss: bool = False,
        wait_for_replica: bool = True,
        capacity: int | None = None,
    ) -> None:
        self._url = RedisUrl(url, self._on_connect)
        self._allow_data_loss = allow_data_loss
        self._new_server = partial(Node, wait_for_replica=wait_for_replica, capacity=capacity)
        self._warned: set[str] = set()
        self._clustered = False
        self._topology: OneNode | None = None
        self._opening = asyncio.Lock()
        self._pipelines: dict[tuple[Node, bool], Grouper[Command, Any]] = {}
        self._probes: dict[Node, Grouper[None, None]] = {}
        self._watchers: list[asyncio.Task[None]] = []
        self._hub: Node | None = None
        """The server that carries this process's messages. A cluster passes them on to the others."""
        self.channel_prefix = "tricklefit:0:"
        self.uploading_bytes = 0
        self.upload_lock = asyncio.Lock()
        """These two keep the blobs that are on their way from filling Redis: see payloads.py."""
        self.script_calls: dict[Hashable, Grouper[Any, Any]] = {}
        """Where models gather for one call of a script: see scripts.py."""

    @classmethod
    def for_settings(cls, settings: Settings) -> Self:
        return cls(
            settings.redis_url,
            allow_data_loss=settings.allow_data_loss,
            wait_for_replica=settings.wait_for_replica,
            capacity=settings.redis_capacity,
        )

    async def check(self) -> None:
        """Raises `CannotStart` for a Redis that must not be used. One that is down may yet come up."""

        async def reach(server: Node) -> None:
            with _only_warning_if_down():
                async with _time_limit(REPLY_SECONDS):
                    await self._probe(server)
                if server.lacking_rights:
                    raise CannotStart(_lacking_rights(server))
                if server.memory.capacity == UNKNOWN_CAPACITY:
                    self._warn_once(
                        "Redis does not show its maxmemory, so one model could fill it. "
                        "Allow INFO, or state it with --redis-capacity (TRICKLEFIT_REDIS_CAPACITY)"
                    )

        with _only_warning_if_down():
            async with _time_limit(REPLY_SECONDS):
                topology = await self._open()
            raise_first_error(await asyncio.gather(*map(reach, topology.primaries), return_exceptions=True))

    async def faults(self) -> list[str | None]:
        """For each primary, why it is not fit for use just now, or None."""

        async def fault_of(server: Node) -> str | None:
            try:
                async with self._guarded(0):
                    await self._probe(server)
                server.check_replica()
            except TricklefitError as error:
                return error.detail
            return _lacking_rights(server) if server.lacking_rights else None

        try:
            primaries = await self.primaries()
        except TricklefitError as error:
            return [error.detail]
        return await asyncio.gather(*map(fault_of, primaries))

    @property
    def may_be_cluster(self) -> bool:
        return self._clustered or self._topology is None

    @property
    def memories(self) -> list[Memory]:
        """The memory of each primary, as last probed."""
        return [server.memory for server in self._topology.primaries] if self._topology else []

    @property
    def out_of_memory(self) -> bool:
        return any(memory.exhausted for memory in self.memories)

    async def memory(self, key: bytes) -> Memory:
        """The memory of the server that holds `key`, as last probed."""
        return (await self._probed_holder(key)).memory

    async def close(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(
            *self._watchers, *(one.close() for one in self._probes.values()), return_exceptions=True
        )
        if self._topology is not None:
            await self._topology.close()
        await self._url.close()

    async def run(self, *words: Any, size: int = 0, acknowledged: bool = False, staged: int = 0) -> Any:
        """`size` is about how many bytes may travel. Small commands share a round trip, and so an fsync.

        An `acknowledged` write returns only once a replica has it, where there are any, and with it the `staged` bytes
        that went ahead. It must write even if it changes nothing, or Redis would have nothing to wait for.
        """
        command = Command(*words, acknowledged=acknowledged)
        if acknowledged:
            server = await self._probed_holder(command.key)
        elif self._topology:
            server = self._topology.holder_of(command.key)
        else:
            return await self._run_alone(command, size)
        waits = acknowledged and server.needs_replica
        size += staged * waits
        if size < SHARED_BYTES:
            # Writes that wait for a replica go apart, so that a slow one holds up nothing else.
            if (server, waits) not in self._pipelines:
                self._pipelines[server, waits] = Grouper(partial(self._send_to, server))
            with suppress(*REDIRECTIONS):
                return await self._pipelines[server, waits].submit(command, size)
        return await self._run_alone(command, size)

    async def run_each(self, commands: Sequence[Command], size: int = 0) -> list[Any]:
        """In place of the reply to a command that failed, or whose shard is down, stands its error.

        Raises only if no server answers.
        """
        places: dict[Node, list[int]] = defaultdict(list)
        async with self._guarded(0) as topology:
            for place, command in enumerate(commands):
                places[topology.holder_of(command.key)].append(place)
        calls = (self._run_on(server, [commands[at] for at in own], size) for server, own in places.items())
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        if all(isinstance(outcome, BaseException) for outcome in outcomes):
            raise_first_error(outcomes)
        replies: list[Any] = [None] * len(commands)
        for own, outcome in zip(places.values(), outcomes, strict=True):
            for number, place in enumerate(own):
                replies[place] = outcome if isinstance(outcome, BaseException) else outcome[number]
        return replies

    async def primaries(self) -> list[Node]:
        async with self._guarded(0) as topology:
            return topology.primaries

    async def ask(self, server: Node, *words: str) -> Any:
        """For a command that concerns a whole server."""
        async with self._guarded(0):
            (reply,) = await server.send([Command(*words)])
        if isinstance(reply, Exception):
            raise StorageError(f"Redis refuses {words[0]}: {reply}")
        return reply

    async def publish(self, channel: str, message: str) -> None:
        async with self._guarded(0) as topology:
            try:
                hub = await self._live_hub(topology)
                raise_first_error(
                    await hub.send([Command("PUBLISH", self.channel_prefix + channel, message)])
                )
            except BaseException:
                self._hub = None
                raise

    async def listen(
        self, handlers: dict[str, Callable[[str], None]], on_subscribed: Callable[[], Awaitable[None]]
    ) -> None:
        """Runs for ever. Messages are lost between connections, so `on_subscribed` follows each new one."""
        while True:
            try:
                await self._listen_once(handlers, on_subscribed)
            except (*FAILURES, TricklefitError) as error:
                log.debug("not subscribed: %s", error)
                self._hub = None
                await asyncio.sleep(0.2)

    async def _listen_once(
        self, handlers: dict[str, Callable[[str], None]], on_subscribed: Callable[[], Awaitable[None]]
    ) -> None:
        async with self._guarded(0) as topology:
            hub = await self._live_hub(topology)
        by_channel = {(self.channel_prefix + name).encode(): call for name, call in handlers.items()}
        async with hub.client.pubsub() as subscription:
            async with _time_limit(REPLY_SECONDS):
                await subscription.connect()  # type: ignore[no-untyped-call]
                assert subscription.connection is not None
                await hub.renew_if_old(subscription.connection)
                await subscription.subscribe(*by_channel)
            confirmed, silent, address = 0, False, hub.address
            while (address := address or hub.address) == hub.address:
                # The limit is for a reconnection that redis-py may make on its own.
                async with _time_limit(_PING_SECONDS + REPLY_SECONDS):
                    message = await subscription.get_message(timeout=_PING_SECONDS)
                    if message is None and not silent:
                        await subscription.ping()
                if message is None and silent:
                    raise Unavailable("Redis does not answer a ping")
                silent = message is None
                if message is None:
                    continue
                if message["type"] == "message":
                    by_channel[message["channel"]](message["data"].decode())
                elif message["type"] == "subscribe" and (confirmed := confirmed + 1) % len(by_channel) == 0:
                    await on_subscribed()
        # Another server has taken this one's place, and so the messages too.
        hub.renew_links()

    async def _live_hub(self, topology: OneNode) -> Node:
        if self._hub is None:
            self._hub, _ = await first_answer(topology.primaries, lambda server: server.client.ping())
        return self._hub

    async def _run_on(self, server: Node, commands: list[Command], size: int) -> list[Any]:
        replies = await self._send_to(server, commands, size)
        moved = [place for place, reply in enumerate(replies) if isinstance(reply, REDIRECTIONS)]
        again = await asyncio.gather(
            *(self._run_alone(commands[at], size) for at in moved), return_exceptions=True
        )
        for place, reply in zip(moved, again, strict=True):
            replies[place] = reply
        return replies

    async def _send_to(self, server: Node, commands: list[Command], size: int = 0) -> list[Any]:
        """Redirections are left to the caller, so that one slot on the move holds up no other."""
        async with self._guarded(size):
            replies = await server.send(commands, size)
        return [
            self._ours(reply)
            if isinstance(reply, Exception) and not isinstance(reply, REDIRECTIONS)
            else reply
            for reply in replies
        ]

    async def _run_alone(self, command: Command, size: int) -> Any:
        async def send(server: Node, commands: list[Command]) -> list[Any]:
            if command.acknowledged and not server.probed:
                await self._probe(server)
            return await server.send(commands, size)

        async with self._guarded(size) as topology:
            return await topology.execute(command, send)

    async def _probed_holder(self, key: bytes) -> Node:
        if self._topology and (server := self._topology.holder_of(key)).probed:
            return server
        async with self._guarded(0) as topology:
            await self._probe(server := topology.holder_of(key))
        return server

    def _probe(self, server: Node) -> Awaitable[None]:
        return self._probes[server].submit(None)

    def _watched_server(self, client: Redis) -> Node:
        server = self._new_server(client)
        self._probes[server] = Grouper(partial(self._probe_for, server))
        self._watchers.append(asyncio.create_task(self._keep_probing(server)))
        return server

    async def _keep_probing(self, server: Node) -> None:
        while True:
            with suppress(TricklefitError):
                async with self._guarded(0) as topology:
                    if server in topology.primaries:
                        await self._probe(server)
            await asyncio.sleep(PROBE_SECONDS)

    async def _probe_for(self, server: Node, asks: list[None]) -> list[None]:
        """Probes with the first key in `REPLICATION_MARKS` that the server holds. Without one, it has no models."""
        assert self._topology is not None
        async with _time_limit(REPLY_SECONDS):
            for key in REPLICATION_MARKS:
                if self._topology.holder_of(key.encode()) is server:
                    try:
                        await server.probe(key, self.channel_prefix + "changes")
                        break
                    except REDIRECTIONS:
                        self._topology.doubt()
        return asks

    async def _open(self) -> OneNode:
        async with self._opening:
            if self._topology is None:
                client = await open_client(self._url)
                # Channels are shared by all of a server's databases.
                self.channel_prefix = f"tricklefit:{client.connection_pool.connection_kwargs.get('db', 0)}:"
                if self._clustered:
                    self._topology = cluster = Cluster(self._url, client, self._watched_server)
                    await cluster.refresh()
                elif self._url.lists_several_hosts:
                    await client.aclose()
                    raise CannotStart("the Redis URL lists several hosts, but they are not a cluster")
                else:
                    self._topology = OneNode(self._watched_server(client))
        return self._topology

    async def _on_connect(self, link: Any) -> None:
        """Checking every new link also covers a server that comes up late, and a replica that takes over."""
        await link.on_connect()
        hello = await read_hello(link)
        self._clustered = hello.get("mode") == "cluster"
        if hello.get("role") == "replica" and not self._clustered:
            raise exceptions.ConnectionError("its address leads to a replica, not to the primary")
        if warning := await check_durability(link, hello.get("version", ""), self._allow_data_loss):
            self._warn_once(warning)

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning(warning)

    @asynccontextmanager
    async def _guarded(self, size: int) -> AsyncIterator[OneNode]:
        try:
            async with _time_limit(REPLY_SECONDS + size / SLOWEST_BYTES_A_SECOND):
                yield self._topology or await self._open()
        except (*FAILURES, CannotStart) as error:
            raise self._ours(error) from error

    def _ours(self, error: Exception) -> Exception:
        ours = translated(error)
        if isinstance(ours, Unavailable) and self._topology:
            self._topology.doubt()
        return ours


@asynccontextmanager
async def _time_limit(seconds: float) -> AsyncIterator[None]:
    """On Python 3.11 redis-py can swallow a cancellation, and a process would then never stop. This raises it again."""
    task = asyncio.current_task()
    assert task is not None
    before = task.cancelling()
    async with asyncio.timeout(seconds):
        try:
            yield
        finally:
            if task.cancelling() > before:
                raise asyncio.CancelledError


def _lacking_rights(server: Node) -> str:
    return f"the Redis user may not run {server.lacking_rights} as Tricklefit does; give it {_RIGHTS}"


@contextmanager
def _only_warning_if_down() -> Iterator[None]:
    try:
        yield
    except exceptions.AuthenticationError:
        raise CannotStart("Redis wants another user name or password than the Redis URL has") from None
    except exceptions.NoPermissionError as error:
        raise CannotStart(f"the Redis user lacks a right ({error}); give it {_RIGHTS}") from None
    except FAILURES as error:
        ours = translated(error)
        if not isinstance(ours, Unavailable) or isinstance(error.__context__, ssl.SSLCertVerificationError):
            raise CannotStart(f"cannot use this Redis: {error}") from None
        log.warning("waiting for Redis. %s", ours.detail)
