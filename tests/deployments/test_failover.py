"""A replica takes over from a primary that is dead, or only silent."""

import pytest

from tests.faults.stored_bytes import StoredModel
from tests.support.main_job import assert_goes_on_learning, assert_knows_and, teach_and
from tests.support.redis_servers import RedisCluster, RedisServer
from tests.support.sentinel import SentinelGroup
from tests.support.system import System

SILENT = pytest.param(RedisServer.freeze, marks=pytest.mark.slow)


@pytest.mark.parametrize("fail", [RedisServer.kill, SILENT])
def test_sentinel(tmp_path, fail):
    group = SentinelGroup(tmp_path)
    with System(tmp_path, redis=group) as system:
        teach_and(system.url)
        group.replica.wait_replicated(group.primary)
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
        replica.wait_replicated(primary)
        fail(primary)
        assert_goes_on_learning(system.url, position=8)
        assert_knows_and(system.url)
        system.apis[0].wait_for_workers(1)
