"""Clients that keep writing through a fault run, and record what was acknowledged."""

import random
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import httpx2
import orjson

from tests.faults.samples import Samples
from tests.faults.violation import require
from tests.support.main_job import connect, expect
from tests.support.waiting import PATIENCE_SECONDS
from tricklefit.schema import LateLabels, ModelSpec

PAUSE_SECONDS = 0.02


class Writer(threading.Thread, ABC):
    """Repeats each request, with one idempotency key and on any API process, until it is acknowledged."""

    def __init__(self, urls: list[str], seed: str) -> None:
        super().__init__(name=seed, daemon=True)
        self.random = random.Random(seed)
        self.repeats: Counter[str] = Counter()
        self.rounds = 0
        self.failure: BaseException | None = None
        self.finishing = threading.Event()
        self.abandoned = False
        self._urls = urls

    @abstractmethod
    def write(self) -> None:
        """One round."""

    def run(self) -> None:
        try:
            with ExitStack() as stack:
                self._apis = [stack.enter_context(connect(url, timeout=30)) for url in self._urls]
                while not self.finishing.wait(PAUSE_SECONDS):
                    self.write()
                    self.rounds += 1
        except BaseException as failure:
            self.failure = failure

    def abandon(self) -> None:
        self.abandoned = True
        self.finishing.set()
        self.join()

    def post(
        self, path: str, body: Callable[[], Any], status: int, method: str = "POST", **headers: str
    ) -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and not self.abandoned:
            try:
                # Not the seeded generator: what is sent must not depend on how often it was repeated.
                reply = random.choice(self._apis).request(method, path, content=body(), headers=headers)
            except httpx2.TransportError:
                self.repeats["no reply"] += 1
            else:
                if reply.status_code not in (429, 503):
                    return expect(status, reply)
                self.repeats[str(reply.status_code)] += 1
            time.sleep(PAUSE_SECONDS)
        raise TimeoutError(f"{path} was never acknowledged")

    def queue(
        self, path: str, body: Callable[[], Any], content_type: str = "application/json", method: str = "POST"
    ) -> Any:
        headers = {"Idempotency-Key": f"{self.name}-{self.rounds}", "Content-Type": content_type}
        return self.post(path, body, 202, method, **headers)


@dataclass(frozen=True)
class Acknowledged:
    samples: Samples
    position: int


class SampleWriter(Writer):
    def __init__(self, urls: list[str], seed: str, models: list[str], most_rows: int) -> None:
        super().__init__(urls, seed)
        self.acknowledged: list[Acknowledged] = []
        self._models = models
        self._most_rows = most_rows

    def write(self) -> None:
        count = self.random.randint(1, self.random.choice([1, 20, 20, 200, self._most_rows]))
        samples = Samples(self.random.choice(self._models), self.random.getrandbits(63), count)
        reply = self.send(samples)
        require(reply["accepted"] == count, f"sent {count} samples, got {reply}")
        self.acknowledged.append(Acknowledged(samples, reply["position"]))

    def send(self, samples: Samples) -> dict:
        body = samples.as_json()
        return self.queue(f"/v1/models/{samples.model}/samples", lambda: body)


class StreamWriter(SampleWriter):
    """A stream's lines mingle with other writes, so only one writer may use its model."""

    def send(self, samples: Samples) -> dict:
        body = samples.as_ndjson()

        def trickle() -> Iterator[bytes]:
            # Each repeat is cut in other places, and in the middle of lines.
            size = 1 + len(body) // random.randint(1, 8)
            for start in range(0, len(body), size):
                yield body[start : start + size]
                time.sleep(PAUSE_SECONDS)

        return self.queue(f"/v1/models/{samples.model}/stream", trickle, "application/x-ndjson")


class LateLabeller(Writer):
    """Each id is a category of its own, whose weight tells what it learned and how often.

    One step takes a weight half way to the label. No step, or two, leave another value.
    """

    LABEL, DEFAULT = 2, -2
    SPEC = ModelSpec(
        name="late",
        rule="adaline",
        features={"token": "category"},
        params={"learning_rate": 0.5, "learn_bias": False},
        late_labels=LateLabels(wait_seconds=0.3, default=DEFAULT),
    )

    def __init__(self, urls: list[str], seed: str) -> None:
        super().__init__(urls, seed)
        self.expected_labels: dict[str, int] = {}

    def write(self) -> None:
        ids = [f"{self.name}-{self.rounds}-{number}" for number in range(self.random.randint(1, 30))]
        rows = orjson.dumps({"x": [[id_] for id_ in ids], "id": ids})
        self.post("/v1/models/late/predict", lambda: rows, 200)
        self.expected_labels |= dict.fromkeys(ids, self.DEFAULT)

        # Now and then, race the expiry.
        time.sleep(self.random.choice([0, 0, self.random.uniform(0.28, 0.32)]))
        labelled = self.random.sample(ids, (len(ids) + 1) // 2)
        labels = orjson.dumps([{"id": id_, "y": self.LABEL} for id_ in labelled])
        for result in self.queue("/v1/models/late/labels", lambda: labels)["results"]:
            require(result["status"] in ("accepted", "expired"), f"late: {result}")
            if result["status"] == "accepted":
                self.expected_labels[result["id"]] = self.LABEL
