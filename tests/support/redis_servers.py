"""Real Redis servers on loopback, with the durability that `tricklefit up` uses.

TRICKLEFIT_TEST_REDIS names the server program; TRICKLEFIT_TEST_TOPOLOGY=cluster makes `new_redis` a cluster.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.processes import Server
from tests.support.waiting import wait_until
from tricklefit.cli.supervisor.private_redis import DURABLE_CONFIG, as_arguments
from tricklefit.cli.supervisor.redis_binary import find_redis

SLOTS = 16384


@cache
def redis_program() -> str:
    return os.environ.get("TRICKLEFIT_TEST_REDIS") or str(find_redis().path)


class RedisServer(Server):
    """Keyword arguments are Redis settings, with underscores for hyphens."""

    def __init__(self, folder: Path, **config: object) -> None:
        super().__init__([redis_program()], folder / "redis.log")
        self.folder = folder
        self.port = self.reserve_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.password = config.get("requirepass")
        self.configure(**DURABLE_CONFIG, bind="127.0.0.1", port=self.port, dir=folder)
        self.configure(**config)

    def configure(self, **config: object) -> None:
        """Takes effect at the next start."""
        self.command += as_arguments({name.replace("_", "-"): value for name, value in config.items()})

    @property
    def nodes(self) -> list["RedisServer"]:
        return [self]

    def client(self) -> redis.Redis:
        return redis.Redis(
            "127.0.0.1",
            self.port,
            password=self.password,
            protocol=2,
            socket_timeout=60,
            retry=Retry(NoBackoff(), 0),
        )

    def call(self, *command: object) -> Any:
        with self.client() as client:
            return client.execute_command(*command)

    def is_ready(self) -> bool:
        try:
            return self.call("PING")
        except redis.ConnectionError:
            return False

    def node_for(self, key: bytes | str) -> "RedisServer":
        return self


class RedisCluster:
    """Three shards with no replicas."""

    def __init__(self, folder: Path, **config: object) -> None:
        self.nodes = [RedisServer(folder / f"shard-{number}", **config) for number in range(3)]
        self._bus_ports = [node.reserve_port() for node in self.nodes]
        for node, bus_port in zip(self.nodes, self._bus_ports, strict=True):
            node.configure(cluster_enabled="yes", cluster_port=bus_port, cluster_require_full_coverage="no")
        self.url = self.nodes[0].url

    def __enter__(self) -> Self:
        try:
            self._form()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            node.close()

    def _form(self) -> None:
        for number, node in enumerate(self.nodes):
            node.restart()
            node.call("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            node.call("CLUSTER", "ADDSLOTSRANGE", SLOTS * number // 3, SLOTS * (number + 1) // 3 - 1)
        for number, node in enumerate(self.nodes):
            for other, bus_port in zip(self.nodes[:number], self._bus_ports, strict=False):
                node.call("CLUSTER", "MEET", "127.0.0.1", other.port, bus_port)
        wait_until(self.is_ready, "the cluster has formed")

    def is_ready(self) -> bool:
        reports = [node.call("CLUSTER", "INFO") for node in self.nodes]
        return all(b"cluster_state:ok" in text and b"cluster_slots_ok:16384" in text for text in reports)

    def slot_of(self, key: bytes | str) -> int:
        return self.nodes[0].call("CLUSTER", "KEYSLOT", key)

    def owner_of(self, slot: int) -> RedisServer:
        ranges = self.nodes[0].call("CLUSTER", "SLOTS")
        owner = next(primary[2] for first, last, primary, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.call("CLUSTER", "MYID") == owner)

    def node_for(self, key: bytes | str) -> RedisServer:
        return self.owner_of(self.slot_of(key))

    def move_slot(self, slot: int, target: RedisServer) -> None:
        """A key at a time, so that clients meet a slot that is split between two shards."""
        source = self.owner_of(slot)
        if source is target:
            return
        target_id = target.call("CLUSTER", "MYID")
        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.call("CLUSTER", "MYID"))
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, 1):
            source.call("MIGRATE", "127.0.0.1", target.port, keys[0], 0, 60_000)
        for node in sorted(self.nodes, key=lambda node: node is not target):
            node.call("CLUSTER", "SETSLOT", slot, "NODE", target_id)


def new_redis(folder: Path, **config: object) -> RedisServer | RedisCluster:
    """The topology that this test run is for. Enter it to start it."""
    topologies = {"single": RedisServer, "cluster": RedisCluster}
    return topologies[os.environ.get("TRICKLEFIT_TEST_TOPOLOGY") or "single"](folder, **config)
