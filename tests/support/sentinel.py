"""A primary, its replica and a Sentinel that watches them."""

from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tests.support.redis_servers import RedisServer


class SentinelGroup:
    PASSWORD, SENTINEL_PASSWORD = "data-secret", "sentinel-secret"

    def __init__(self, folder: Path, tls: dict[str, object] | None = None) -> None:
        config = {"requirepass": self.PASSWORD, "masterauth": self.PASSWORD}
        self.nodes = [RedisServer(folder / name, tls, **config) for name in ("primary", "replica")]
        self.primary, self.replica = self.nodes
        self.replica.command += ["--replicaof", "127.0.0.1", str(self.primary.client_port)]

        self.sentinel = RedisServer(folder / "sentinel", tls, requirepass=self.SENTINEL_PASSWORD)
        self._config_path = folder / "sentinel.conf"
        self.sentinel.command[1:1] = [str(self._config_path), "--sentinel"]
        self.sentinel.configure(appendonly="no")

        # Nothing listens on the first address, as when one Sentinel of several is down.
        hosts = f"127.0.0.1:{self.sentinel.reserve_port()},127.0.0.1:{self.sentinel.client_port}"
        scheme = "rediss" if tls else "redis"
        self.url = (
            f"{scheme}+sentinel://:{self.PASSWORD}@{hosts}/main?sentinel_password={self.SENTINEL_PASSWORD}"
        )
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for node in self.nodes:
                stack.enter_context(node)
            self.replica.wait_replicated(self.primary)
            self._config_path.write_text(
                f"sentinel monitor main 127.0.0.1 {self.primary.client_port} 1\n"
                f"sentinel auth-pass main {self.PASSWORD}\n"
                "sentinel down-after-milliseconds main 2000\n"
                "sentinel failover-timeout main 10000\n"
            )
            stack.enter_context(self.sentinel)
            self.sentinel.wait_for(lambda: "+slave" in self.sentinel.log, "it knows of the replica")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
