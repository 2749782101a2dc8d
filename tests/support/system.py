"""A whole deployment on loopback."""

from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tests.support.processes import Api, Worker
from tests.support.redis_servers import RedisCluster, RedisServer, new_redis


class System:
    """Redis, workers and API processes, all ready once entered. Further keywords are `Settings` fields."""

    def __init__(
        self,
        folder: Path,
        *,
        apis: int = 1,
        workers: int = 1,
        redis: RedisServer | RedisCluster | None = None,
        redis_url: str | None = None,
        **settings: object,
    ) -> None:
        self.folder = folder
        self.redis = redis or new_redis(folder / "redis")
        self.redis_url = redis_url or self.redis.url
        self.settings = settings
        self.apis: list[Api] = []
        self.workers: list[Worker] = []
        self._counts = apis, workers
        self._stack = ExitStack()

    @property
    def url(self) -> str:
        return self.apis[0].url

    def add_api(self) -> Api:
        api = Api(self.redis_url, self.folder / f"api-{len(self.apis)}.log", **self.settings)
        self._stack.callback(api.close)
        self.apis.append(api)
        return api.start()

    def add_worker(self) -> Worker:
        worker = Worker(self.redis_url, self.folder / f"worker-{len(self.workers)}.log", **self.settings)
        self._stack.callback(worker.close)
        self.workers.append(worker)
        return worker.start()

    def __enter__(self) -> Self:
        apis, workers = self._counts
        try:
            self._stack.enter_context(self.redis)
            for _ in range(workers):
                self.add_worker()
            for api in [self.add_api() for _ in range(apis)]:
                api.wait_for_workers(workers)
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
