"""Three shards and several workers."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.samples import Samples
from tests.faults.stored_bytes import StoredModel
from tests.support.main_job import AND, assert_knows_and, connect, expect, post_until_taken, teach_and
from tests.support.redis_servers import RedisCluster, RedisServer
from tests.support.system import System
from tricklefit.errors import Unavailable
from tricklefit.store.redis.connection import Connection

NAMES = [f"model-{number}" for number in range(12)]


@pytest.mark.parametrize(
    ("fail", "shard"),
    [
        (RedisServer.kill, 0),
        *(pytest.param(RedisServer.kill, shard, marks=pytest.mark.slow) for shard in (1, 2)),
        *(pytest.param(RedisServer.freeze, shard, marks=pytest.mark.slow) for shard in (0, 1, 2)),
    ],
)
def test_a_dead_shard_affects_only_its_own_models(tmp_path, fail, shard):
    cluster = RedisCluster(tmp_path)
    url = "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in cluster.nodes)
    with System(tmp_path, redis=cluster, redis_url=url) as system, connect(system.url) as http:
        for name in NAMES:
            teach_and(system.url, name)
        dead = cluster.nodes[shard]
        lost = [name for name in NAMES if StoredModel(cluster, name).node is dead]
        spared = [name for name in NAMES if name not in lost]
        assert lost and spared

        def learn(names: list[str]) -> list[int]:
            paths = [f"/v1/models/{name}/samples?wait=true" for name in names]
            return [expect(200, http.post(path, json=AND))["position"] for path in paths]

        fail(dead)
        expect(503, http.post(f"/v1/models/{lost[0]}/samples", json=AND))
        assert expect(200, http.post(f"/v1/models/{lost[0]}/predict", json={"x": [1, 1]}))["y"] == 1
        assert set(learn(spared)) == {8}
        page = expect(200, http.get("/v1/models"))
        assert (page["incomplete"], {model["name"] for model in page["models"]}) == (True, set(spared))

        # Processes can also start while a shard is down.
        system.workers[0].restart()
        system.apis[0].restart().wait_for_workers(1)
        assert set(learn(spared)) == {12}

        dead.restart()
        for name in lost:
            expect(200, post_until_taken(http, f"/v1/models/{name}/samples?wait=true", json=AND))
            assert_knows_and(system.url, name)


def test_a_worker_that_joins_takes_its_share(tmp_path):
    body = Samples("auto", seed=1, count=10_000).as_json()
    with System(tmp_path, redis=RedisCluster(tmp_path)) as system, connect(system.url) as http:
        for name in NAMES:
            expect(
                201,
                http.post(
                    "/v1/models", json={"name": name, "rule": "linear", "classes": [-1, 1], "features": 4}
                ),
            )

        def load(name: str) -> None:
            expect(
                200,
                post_until_taken(
                    http, f"/v1/models/{name}/samples?wait=true", name + str(turn), content=body
                ),
            )

        with ThreadPoolExecutor(len(NAMES)) as pool:
            for turn in range(9):
                list(pool.map(load, NAMES))
                if turn == 0:
                    system.add_worker()
                    system.apis[0].wait_for_workers(2)

        assert [worker.stop() for worker in system.workers] == [0, 0]
    shares = [json.loads(worker.log.splitlines()[-1])["learned"] for worker in system.workers]
    assert min(shares) > sum(shares) / 10


def test_messages_find_another_shard_when_theirs_dies(tmp_path):
    def publishers() -> list[RedisServer]:
        running = [node for node in cluster.nodes if node.running]
        return [node for node in running if "cmdstat_publish" in node.call("INFO", "commandstats")]

    async def publish_past_a_death() -> None:
        connection = Connection(cluster.url)
        await connection.publish("workers", "")
        publishers()[0].kill()
        with pytest.raises(Unavailable):
            await connection.publish("workers", "")
        await connection.publish("workers", "")
        await connection.close()

    with RedisCluster(tmp_path) as cluster:
        asyncio.run(publish_past_a_death())
        assert len(publishers()) == 1
