"""Commands that share a round trip to a real Redis keep their own fates."""

import asyncio
from contextlib import suppress
from unittest.mock import AsyncMock

from redis.asyncio.client import PubSub

from tricklefit.errors import StorageError


def test_many_commands_take_few_reads_and_get_their_own_replies(with_connection):
    async def scenario(connection):
        async def reads():
            info = await connection._topology.primaries[0].client.info("stats")
            return info["total_reads_processed"]

        before = await reads()
        replies = await asyncio.gather(*(connection.run("INCRBY", f"{{a}}{n}", n) for n in range(200)))
        assert replies == list(range(200))
        assert await reads() - before < 20

    with_connection(scenario)


def test_a_refused_unsendable_or_abandoned_command_spoils_no_other(with_connection):
    async def scenario(connection):
        await connection.run("SET", "text", "a")
        commands = [("INCR", "text"), ("GET", "\ud800"), ("INCRBY", "left", 5), ("GET", "text")]
        tasks = [asyncio.create_task(connection.run(*command)) for command in commands]
        await asyncio.sleep(0)
        tasks[2].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    refused, unsendable, abandoned, answered = with_connection(scenario)
    assert isinstance(refused, StorageError) and "not an integer" in refused.detail
    assert isinstance(unsendable, UnicodeError)
    assert isinstance(abandoned, asyncio.CancelledError)
    assert answered == b"a"


def test_a_listener_ends_even_if_redis_py_swallows_its_cancellation(with_connection, monkeypatch):
    subscribe = PubSub.subscribe

    async def swallowing(self, *channels):
        monkeypatch.undo()
        await subscribe(self, *channels)
        asyncio.current_task().cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0)

    async def scenario(connection):
        listener = asyncio.create_task(connection.listen({"work": print}, AsyncMock()))
        await asyncio.wait([listener], timeout=10)
        return listener.cancelled()

    monkeypatch.setattr(PubSub, "subscribe", swallowing)
    assert with_connection(scenario)
