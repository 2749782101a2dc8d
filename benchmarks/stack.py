"""Tricklefit as `tricklefit up` runs it, with its default durability."""

import itertools
import json
import re
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import psutil
import redis

from tests.support.processes import HttpServer

JSON = "application/json"


class Http:
    """One kept-alive connection, with as little work as can be on the sender's side."""

    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=600)
        self._used = time.monotonic()

    def raw(
        self, method: str, path: str, body: bytes | Iterable[bytes] = b"", media_type: str = JSON
    ) -> bytes:
        if time.monotonic() - self._used > 60:
            self._connection.close()  # The server is about to; the next request opens another.
        while True:
            self._connection.request(method, path, body, {"content-type": media_type})
            reply = self._connection.getresponse()
            content, self._used = reply.read(), time.monotonic()
            if reply.status != 429:
                assert reply.status < 300, (reply.status, content[:500])
                return content
            time.sleep(0.02)

    def post(self, path: str, body: object = b"", media_type: str = JSON) -> dict:
        encoded = json.dumps(body).encode() if isinstance(body, dict | list) else body
        return json.loads(self.raw("POST", path, encoded, media_type))

    def get(self, path: str) -> dict:
        return json.loads(self.raw("GET", path))

    def close(self) -> None:
        self._connection.close()


class Stack:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.server = HttpServer(["up", "--data-dir", str(folder / "data")], folder / "up.log")
        self.port, self.url = self.server.port, self.server.url
        self._numbers = itertools.count()

    def start(self) -> None:
        self.server.start()
        self.server.wait_for(
            lambda: "Ready" in self.server.log.rpartition("Data ")[2] and self.server.is_ready(), "up"
        )

    @contextmanager
    def connect(self) -> Iterator[Http]:
        http = Http(self.port)
        try:
            yield http
        finally:
            http.close()

    @contextmanager
    def model(self, spec: dict) -> Iterator[tuple[Http, str]]:
        """A connection, and the path of a new model that is deleted afterwards."""
        with self.connect() as http:
            name = f"bench-{next(self._numbers)}"
            http.post("/v1/models", spec | {"name": name})
            yield http, f"/v1/models/{name}"
        with self.connect() as http:
            http.raw("DELETE", f"/v1/models/{name}")

    def processes(self) -> dict[str, psutil.Process]:
        found = {}
        for child in psutil.Process(self.server.pid).children():
            command = child.cmdline()
            if command[-1] in ("api", "worker"):
                found[command[-1]] = child
            elif "-server" in command[0]:
                found["redis"] = child
        return found

    def redis_bytes(self, model_id: str) -> int:
        with redis.Redis(unix_socket_path=re.findall(r"private, at (.*)", self.server.log)[-1]) as client:
            return sum(
                client.memory_usage(key, samples=0) for key in client.scan_iter(f"*{model_id}*", 10_000)
            )

    def cpu_seconds(self) -> dict[str, float]:
        return {name: sum(process.cpu_times()[:2]) for name, process in self.processes().items()}


def wait_learned(http: Http, path: str) -> dict:
    info = http.get(path)
    return http.get(f"{path}?timeout=600&min_position={info['position'] + info['backlog']}")


@contextmanager
def running_stack() -> Iterator[Stack]:
    # Beside the project, since a system's folder for temporary files may be in memory, where fsync is free.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=Path(__file__).parents[1]) as folder:
        stack = Stack(Path(folder))
        try:
            stack.start()
            yield stack
            stack.server.stop()
        finally:
            stack.server.close()
