"""What a fault run acts on: a deployment behind proxies, under a steady load."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import httpx2

from tests.faults import changes
from tests.faults.samples import SPECS
from tests.faults.writers import Acknowledged, LateLabeller, SampleWriter, StreamWriter, Writer
from tests.support.main_job import connect, expect
from tests.support.proxy import Proxy
from tests.support.redis_servers import RedisCluster, RedisServer, ReplicatedRedis
from tests.support.system import System
from tests.support.waiting import wait_until

T = TypeVar("T")
LEASE_SECONDS = 1.0


@dataclass
class Bench:
    system: System
    http: httpx2.Client
    redis_proxies: list[Proxy]
    api_proxies: list[Proxy]
    sample_writers: list[SampleWriter]
    labellers: list[LateLabeller]
    changers: list[changes.NamedSampleWriter]

    @property
    def writers(self) -> list[Writer]:
        return [*self.sample_writers, *self.labellers, *self.changers]

    @property
    def repeats(self) -> Counter[str]:
        return sum((writer.repeats.copy() for writer in self.writers), Counter())

    @property
    def acknowledged(self) -> list[Acknowledged]:
        return [ack for writer in self.sample_writers for ack in writer.acknowledged]

    def wait_until(self, check: Callable[[], T | None], what: str) -> T:
        """Fails at once if a writer or a server does."""

        def checked() -> T | None:
            value = check()
            for writer in self.writers:
                if writer.failure:
                    raise writer.failure
            for server in (*self.system.apis, *self.system.workers):
                assert server.running, f"{server.log_path} ended by itself:\n{server.log[-3000:]}"
            return value

        return wait_until(checked, what)

    def wait_for_writes(self) -> None:
        """Until each writer has had another round acknowledged."""
        rounds = {writer: writer.rounds for writer in self.writers}
        self.wait_until(lambda: all(one.rounds > before for one, before in rounds.items()), "writes go on")

    def finish_writing(self) -> None:
        for writer in self.writers:
            writer.finishing.set()
        self.wait_until(lambda: not any(writer.is_alive() for writer in self.writers), "the writers finish")


@contextmanager
def loaded_system(
    folder: Path, redis: RedisServer | ReplicatedRedis | RedisCluster, seed: int, program: Sequence[str]
) -> Iterator[Bench]:
    with ExitStack() as stack:
        if isinstance(redis, ReplicatedRedis):
            redis_proxies = [redis.entrance]
        else:
            redis_proxies = [stack.enter_context(Proxy(node.port)) for node in redis.nodes]
            for node, proxy in zip(redis.nodes, redis_proxies, strict=True):
                node.configure(cluster_announce_port=proxy.port)
        system = System(
            folder,
            apis=2,
            workers=2,
            redis=redis,
            redis_url=f"redis://127.0.0.1:{redis_proxies[0].port}",
            program=program,
            lease_seconds=LEASE_SECONDS,
            snapshot_seconds=5,
        )
        stack.enter_context(system)
        http = stack.enter_context(connect(system.url))
        for spec in (*SPECS.values(), LateLabeller.SPEC, changes.SPEC):
            expect(201, http.post("/v1/models", json=spec.model_dump(exclude_unset=True)))

        api_proxies = [stack.enter_context(Proxy(api.port)) for api in system.apis]
        urls = [f"http://127.0.0.1:{proxy.port}" for proxy in api_proxies]
        shared = [name for name in SPECS if name != "streamed"]
        sample_writers = [SampleWriter(urls, f"{seed}-samples-{n}", shared, most_rows=2000) for n in range(3)]
        sample_writers.append(StreamWriter(urls, f"{seed}-stream", ["streamed"], most_rows=1000))
        labellers = [LateLabeller(urls, f"{seed}-labels-{n}") for n in range(2)]
        history = changes.History()
        changers = [
            kind(urls, f"{seed}-{kind.__name__}", history)
            for kind in (changes.Changer, changes.NamedSampleWriter)
        ]
        bench = Bench(system, http, redis_proxies, api_proxies, sample_writers, labellers, changers)
        for writer in bench.writers:
            writer.start()
            stack.callback(writer.abandon)
        yield bench
