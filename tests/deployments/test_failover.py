"""A replica takes over from a primary that is dead, or only silent."""

import asyncio
from contextlib import suppress

import pytest
from redis import ResponseError

from tests.faults.stored_bytes import StoredModel
from tests.support.main_job import AND, assert_goes_on_learning, assert_knows_and, connect, expect, teach_and
from tests.support.processes import readiness
from tests.support.redis_servers import RedisCluster, RedisServer, ReplicatedRedis
from tests.support.sentinel import SentinelGroup
from tests.support.system import System
from tests.support.waiting import wait_until
from tricklefit.core.model import Model
from tricklefit.core.persistence.entries import ChangeParams
from tricklefit.errors import Unavailable
from tricklefit.schema import ModelSpec
from tricklefit.store import catalog
from tricklefit.store.queue import Queue, Write
from tricklefit.store.redis.connection import Connection
from tricklefit.store.redis.failures import translated

SILENT = pytest.param(RedisServer.freeze, marks=pytest.mark.slow)


@pytest.mark.parametrize("fail", [RedisServer.kill, SILENT])
def test_sentinel(tmp_path, fail):
    group = SentinelGroup(tmp_path)
    with System(tmp_path, redis=group) as system:
        teach_and(system.url)
        fail(group.primary)
        assert_goes_on_learning(system.url, position=8)
        assert_knows_and(system.url)
        system.apis[0].wait_for_workers(1)


@pytest.mark.slow
@pytest.mark.parametrize("fail", [RedisServer.kill, RedisServer.freeze])
def test_cluster(tmp_path, fail):
    cluster = RedisCluster(tmp_path, cluster_node_timeout=2000)
    with System(tmp_path, redis=cluster) as system:
        teach_and(system.url)
        primary = StoredModel(cluster, "and").node
        replica = cluster.add_replica(primary)
        for node in cluster.nodes:
            node.wait_for(lambda node=node: b"slave" in node.call("CLUSTER", "NODES"), "it knows the replica")
        wait_until(lambda: primary.call("KEYS", "*:replicated"), "the replica is noticed")
        # The worker may have noticed it first. This makes the API look too.
        readiness(system.url)
        replica.freeze()
        with connect(system.url) as http:
            refused = http.post("/v1/models/and/samples", json=AND, headers={"Idempotency-Key": "up-to-8"})
        assert expect(503, refused)["code"] == "no_replica"
        replica.thaw()
        assert_goes_on_learning(system.url, position=8)
        fail(primary)
        assert_goes_on_learning(system.url, position=12)
        assert_knows_and(system.url)
        system.apis[0].wait_for_workers(1)


def test_no_kind_of_write_is_acknowledged_while_the_replica_is_cut_off(tmp_path):
    redis, late = (
        ReplicatedRedis(tmp_path),
        {"features": 2, "rule": "perceptron", "late_labels": {"wait_seconds": 600}},
    )
    admin = {"headers": {"Authorization": "Bearer admin"}}
    with System(tmp_path, redis=redis, api_key="admin") as system, connect(system.url, **admin) as http:
        expect(201, http.post("/v1/models", json={"name": "m", **late}))
        expect(200, http.post("/v1/models/m/predict", json={"x": [1, 1], "id": "kept"}))
        key = expect(201, http.post("/v1/keys", json={"scope": "learn"}))
        expect(202, http.post("/v1/models/m/samples", json=AND))

        redis.cut_off_replica()
        wait_until(lambda: not readiness(system.url), "readiness tells the truth")
        assert "replica" in http.get("/readyz").json()["warning"]
        # A process that never saw the replica must know of it too.
        system.apis[0].start().wait_for(lambda: "startup complete" in system.apis[0].log, "it listens")
        for path, body in {
            "models": {"name": "other", **late},
            "keys": {"scope": "learn"},
            "models/m/samples": AND,
            "models/m/predict": {"x": [1, 1], "id": "new"},
            "models/m/labels": [{"id": "kept", "y": 1}],
            "models/m/snapshots": None,
            "models/m/reset": None,
            "models/m/pause": None,
        }.items():
            assert expect(503, http.post(f"/v1/{path}", json=body))["code"] == "no_replica", path
        expect(503, http.delete("/v1/models/m"))
        expect(200, http.post("/v1/models/m/predict", json={"x": [1, 1]}))
        # A revocation is not promised to last, but takes effect.
        expect(503, http.delete(f"/v1/keys/{key['id']}"))
        assert key["id"] not in http.get("/v1/keys").text

        redis.primary.call("DEL", "tricklefit:{system}:replicated")
        wait_until(lambda: readiness(system.url), "the primary goes on alone")
        assert expect(202, http.post("/v1/models/m/samples", json=AND))["position"] == 8


def test_a_repeat_is_not_acknowledged_before_the_replica_has_the_first(tmp_path):
    async def scenario():
        first, second = Connection(redis.url), Connection(redis.url)
        model = Model(ModelSpec(name="m", rule="perceptron", features=2))
        ref, plan = await catalog.create(first, model), model.plan
        await Queue(second, ref, plan, 1 << 20).append(Write(ChangeParams({})))
        redis.replica.freeze()
        write = Write(ChangeParams({}), "key", "digest")
        attempts = [Queue(connection, ref, plan, 1 << 20).append(write) for connection in (first, second)]
        outcomes = await asyncio.gather(*attempts, return_exceptions=True)
        await asyncio.gather(first.close(), second.close())
        return outcomes

    with ReplicatedRedis(tmp_path) as redis:
        assert [getattr(outcome, "code", outcome) for outcome in asyncio.run(scenario())] == [
            "no_replica"
        ] * 2
        assert StoredModel(redis, "m").tail == 2


def test_after_readonly_behind_one_address_every_link_is_renewed(tmp_path):
    async def scenario():
        connection = Connection(redis.url, wait_for_replica=False)
        await asyncio.gather(*(connection.run("SET", "a", 1, size=1 << 20) for _ in range(8)))
        redis.promote()
        redis.attach_replica()
        with suppress(Unavailable):
            await connection.run("SET", "a", 2)
        await asyncio.gather(*(connection.run("INCR", "b", size=1 << 20) for _ in range(8)))
        await connection.close()

    with ReplicatedRedis(tmp_path) as redis:
        asyncio.run(scenario())
        assert redis.primary.call("GET", "b") == b"8"


def test_a_primary_that_steps_down_before_the_wait_is_an_outage(tmp_path):
    with ReplicatedRedis(tmp_path) as pair, pytest.raises(ResponseError) as refused:
        pair.replica.call("WAIT", 1, 1)
    assert isinstance(translated(refused.value), Unavailable)
