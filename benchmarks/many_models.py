"""One-row requests spread over many models of the default rule, beside FastAPI with one River model."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks import tables, wrk
from benchmarks.peers import servers
from benchmarks.results import Comparison, Figure, alternate
from benchmarks.stack import Http, Stack

MODELS = 1000
_ROWS, _RIVER = tables.rows_of(tables.numbers(1, 10)), "FastAPI + River, one model"
ROW = {"x": _ROWS[0]}
# Each request has a value of its own, since a model that sees one row again and again has little to do.
SAMPLE = {"x": [*_ROWS[0][:-1], "RANDOM"], "y": "COIN"}


def learned(http: Http, prefix: str) -> int:
    """Waits until no model has a backlog. It asks for a few at a time, so as to take little from the worker."""
    total, after = 0, ""
    while after is not None:
        page = http.get(f"/v1/models?limit=50&search={prefix}&after={after}")
        if any(model["backlog"] for model in page["models"]):
            time.sleep(0.05)
        else:
            total, after = total + sum(model["learned"] for model in page["models"]), page.get("next")
    return total


def create(http: Http, prefix: str, rule: str) -> None:
    for number in range(MODELS):
        http.post(
            "/v1/models", {"name": f"{prefix}{number}", "rule": rule, "features": 10, "classes": [0, 1]}
        )


def learning_rate(stack: Stack, http: Http, prefix: str, models: int = MODELS) -> float:
    """Counts until the last sample is committed."""
    before = learned(http, prefix)
    sent = wrk.load(stack.url, f"/v1/models/{prefix}NUMBER/samples", SAMPLE, 64, cycle=models)
    ended = time.perf_counter()
    assert learned(http, prefix) - before >= sent.answered, "an acknowledged sample was not learned"
    return sent.answered / (sent.seconds + time.perf_counter() - ended)


def measure(stack: Stack, runs: int) -> Iterator[Comparison | Figure]:
    with stack.connect() as http, servers.asgi_app("app", stack.folder) as river:
        for rule, targets in (("auto", (2, 2.5)), ("linear", (None, None))):
            create(http, rule, rule)
            ours, theirs = alternate(
                runs,
                partial(learning_rate, stack, http, rule),
                lambda: wrk.load(river, "/learn", SAMPLE, 64).rate,
            )
            yield Comparison(
                f"One sample a request, 1,000 models, `{rule}`", ours, _RIVER, theirs, targets[0]
            )

            predict = partial(wrk.load, stack.url, f"/v1/models/{rule}NUMBER/predict", ROW, 32, cycle=MODELS)
            predict()  # Loads the models.
            ours, theirs = alternate(
                runs,
                lambda predict=predict: predict().rate,
                lambda: wrk.load(river, "/predict", ROW, 32).rate,
            )
            yield Comparison(
                f"One prediction a request, 1,000 models, `{rule}`", ours, _RIVER, theirs, targets[1]
            )

        http.post("/v1/models", {"name": "untrained", "features": 10, "task": "binary"})
        yield Figure(
            "An untrained default model in Redis",
            [stack.redis_bytes(http.get("/v1/models/untrained")["id"]) / 1000],
            "KB",
            4,
        )
