"""Models that share one call of a script on a real Redis keep their own fates."""

import asyncio

import numpy as np
import redis

from tricklefit.batch import NO_CHARS, Batch
from tricklefit.core.model import Model
from tricklefit.errors import Overloaded, StorageError
from tricklefit.schema import ModelSpec
from tricklefit.store import catalog, leases
from tricklefit.store.queue import Queue, Receipt, Write, append_to_each
from tricklefit.store.replica import Replica
from tricklefit.store.scripts import ModelGone


def write(rows, key=""):
    batch = Batch(np.ones((rows, 2)), np.empty((rows, 0), np.int32), NO_CHARS, np.ones(rows))
    return Write(batch, key, key and "digest")


async def new_queue(connection, name, backlog_limit=1 << 20):
    model = Model(ModelSpec(name=name, rule="perceptron", features=2))
    return Queue(connection, await catalog.create(connection, model), model.plan, backlog_limit)


def script_calls(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        return client.info("commandstats")["cmdstat_evalsha"]["calls"]


def test_each_model_of_an_append_gets_its_own_answer(with_connection):
    async def scenario(connection):
        broken, gone, repeated, sound = [await new_queue(connection, name) for name in "abcd"]
        full = await new_queue(connection, "e", backlog_limit=1)
        await connection.run("SET", broken.ref.key("queue"), "no stream")
        await catalog.delete(connection, gone.ref)
        for queue in (full, repeated):
            await queue.append(write(3, "k"))
        return await append_to_each(
            [
                *((queue, [write(1)]) for queue in (broken, gone, full)),
                (repeated, [write(1), write(3, "k")]),
                (sound, [write(2, "k"), write(2, "k"), write(5)]),
            ]
        )

    broken, gone, full, repeated, sound = with_connection(scenario)
    assert [type(results[0]) for results in (broken, gone, full)] == [StorageError, ModelGone, Overloaded]
    assert repeated == {1: Receipt(3, "", "", "digest")}
    assert sound == {0: Receipt(2, ""), 2: Receipt(7, "")}


def test_claims_share_a_call_and_so_do_commits(with_connection, redis_url):
    async def take_turn(replica):
        lease = await leases.claim(replica, 5)
        await lease.commit(leases.Progress(lease.record.tail), b"state", False, None, None, 0)

    async def scenario(connection):
        queues = [await new_queue(connection, f"m{number}") for number in range(20)]
        replicas = [Replica(connection, queue.ref) for queue in queues]
        for replica in replicas:
            await replica.catch_up(*await replica.read())
        before = script_calls(redis_url)
        await append_to_each([(queue, [write(rows)]) for rows, queue in enumerate(queues, 1)])
        await asyncio.gather(*map(take_turn, replicas))
        calls = script_calls(redis_url) - before
        return calls, await catalog.records(connection, [queue.ref for queue in queues])

    calls, records = with_connection(scenario)
    assert calls == 3
    assert [record.cursor for record in records] == list(range(1, 21))
