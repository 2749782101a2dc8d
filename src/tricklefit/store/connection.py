"""One way to talk to a single Redis, a cluster or a Sentinel group.

No command is ever sent twice. When a reply is lost the caller gets `Unavailable`, and decides what is safe.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from tricklefit.errors import CannotStart, Overloaded, Unavailable
from tricklefit.store.durability import check_durability

Client = Any
Command = Sequence[Any]

REPLY_SECONDS = 3.0
_SLOWEST_BYTES_A_SECOND = 10e6
_CONNECTIONS = 64
_PING_SECONDS = 2.0
_FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)

log = logging.getLogger(__name__)


class UnknownScript(Exception):
    """The server has not loaded the script, and ran nothing."""


def _options() -> dict[str, Any]:
    # Time limits are set around each call, where the size of the transfer is known.
    return {
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": None,
        "socket_connect_timeout": REPLY_SECONDS / 2,
        "socket_read_size": 1 << 20,
    }


async def open_client(url: str) -> Client:
    if urlsplit(url).scheme.endswith("+sentinel"):
        return _sentinel_client(url)
    client = Redis.from_pool(
        BlockingConnectionPool.from_url(url, max_connections=_CONNECTIONS, timeout=None, **_options())
    )
    try:
        clustered = (await client.info("cluster")).get("cluster_enabled")
    except BaseException:
        await client.aclose()
        raise
    if not clustered:
        return client
    await client.aclose()
    return RedisCluster.from_url(url, require_full_coverage=False, max_connections=2**16, **_options())


def _sentinel_client(url: str) -> Client:
    """redis+sentinel://[user:password@]host:port,host:port/service[/db][?sentinel_password=...]"""
    parts = urlsplit(url)
    credentials, _, hosts = parts.netloc.rpartition("@")
    username, _, password = (unquote(part) or None for part in credentials.partition(":"))
    service, _, db = parts.path.strip("/").partition("/")
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    shared: dict[str, Any] = dict(parse_qsl(parts.query))
    sentinel_password = shared.pop("sentinel_password", None)
    if parts.scheme.startswith("rediss"):
        shared["ssl"] = True
    sentinel = Sentinel(
        [(address.hostname or "", address.port or 26379) for address in addresses],
        sentinel_kwargs=_options() | shared | {"password": sentinel_password, "socket_timeout": 0.5},
    )
    return sentinel.master_for(
        service, db=int(db or 0), username=username, password=password, max_connections=2**16,
        **_options(), **shared,
    )  # fmt: skip


class Connection:
    """Connects on first use, and checks then that the server keeps what it acknowledges."""

    def __init__(self, url: str, *, allow_data_loss: bool = False) -> None:
        self._url, self._allow_data_loss = url, allow_data_loss
        self._client: Client = None
        self._opening = asyncio.Lock()
        self.channel_prefix = "tricklefit:0:"

    async def check(self) -> None:
        """Raises `CannotStart` for a Redis that must not be used. One that is down may yet come up."""
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                await self._open()
        except (exceptions.AuthenticationError, exceptions.NoPermissionError, ValueError) as error:
            raise CannotStart(f"cannot use the Redis URL: {error}") from None
        except _FAILURES as error:
            log.warning("Redis does not answer yet: %s", error)

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()

    async def run(self, *command: Any, size: int = 0) -> Any:
        """`size` is about how many bytes may travel."""
        async with self._guarded(size) as client:
            return await client.execute_command(*command)

    async def run_each(self, commands: Sequence[Command], size: int = 0) -> list[Any]:
        """In place of the reply to a command that failed, or whose shard is down, stands its error."""
        async with self._guarded(size) as client:
            if not isinstance(client, RedisCluster):
                pipeline = client.pipeline(transaction=False)
                for command in commands:
                    pipeline.execute_command(*command)
                replies = await pipeline.execute(raise_on_error=False)
                return [_ours(reply) if isinstance(reply, Exception) else reply for reply in replies]
        calls = (self.run(*command, size=size) for command in commands)
        return await asyncio.gather(*calls, return_exceptions=True)

    async def memory_in_use(self, key: str) -> float:
        """The share of its memory that the server holding `key` has used."""
        async with self._guarded(0) as client:
            where = (
                {"target_nodes": client.get_node_from_key(key)} if isinstance(client, RedisCluster) else {}
            )
            info = await client.info("memory", **where)
        return float(info["used_memory"] / (info["maxmemory"] or info["total_system_memory"] / 2))

    async def publish(self, channel: str, message: str) -> None:
        async with self._guarded(0) as client:
            await client.publish(self.channel_prefix + channel, message)

    async def listen(
        self, handlers: dict[str, Callable[[str], None]], on_subscribed: Callable[[], Awaitable[None]]
    ) -> None:
        """Runs for ever. Messages are lost between connections, so `on_subscribed` follows each new one."""
        while True:
            try:
                await self._listen_once(handlers, on_subscribed)
            except (*_FAILURES, Unavailable) as error:
                log.debug("not subscribed: %s", error)
                await asyncio.sleep(0.2)

    async def _listen_once(
        self, handlers: dict[str, Callable[[str], None]], on_subscribed: Callable[[], Awaitable[None]]
    ) -> None:
        async with self._guarded(0) as client:
            by_channel = {(self.channel_prefix + name).encode(): call for name, call in handlers.items()}
        async with client.pubsub() as subscription:
            async with asyncio.timeout(REPLY_SECONDS):
                await subscription.subscribe(*by_channel)
            confirmed, silent = 0, False
            while True:
                message = await subscription.get_message(timeout=_PING_SECONDS)
                if message is None and silent:
                    raise Unavailable("Redis does not answer a ping")
                silent = message is None
                if message is None:
                    await subscription.ping()
                elif message["type"] == "message":
                    by_channel[message["channel"]](message["data"].decode())
                elif message["type"] == "subscribe" and (confirmed := confirmed + 1) % len(by_channel) == 0:
                    await on_subscribed()

    async def _open(self) -> Client:
        async with self._opening:
            if self._client is None:
                client = await open_client(self._url)
                try:
                    await check_durability(client, self._allow_data_loss)
                except BaseException:
                    await client.aclose()
                    raise
                # Channels are shared by all of a server's databases.
                self.channel_prefix = f"tricklefit:{client.get_connection_kwargs().get('db', 0)}:"
                self._client = client
        return self._client

    @asynccontextmanager
    async def _guarded(self, size: int) -> AsyncIterator[Client]:
        try:
            async with asyncio.timeout(REPLY_SECONDS + size / _SLOWEST_BYTES_A_SECOND):
                yield self._client or await self._open()
        except (*_FAILURES, CannotStart) as error:
            raise _ours(error) from error


def _ours(error: Exception) -> Exception:
    if isinstance(error, exceptions.NoScriptError):
        return UnknownScript()
    if isinstance(error, exceptions.OutOfMemoryError):
        return Overloaded("Redis is at its memory limit until the queues drain", code="storage_full")
    return Unavailable(f"Redis is unavailable: {str(error)[:300] or 'it did not answer in time'}")


def raise_first_error(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies
