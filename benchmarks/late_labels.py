"""Predictions with ids and their labels, beside plain samples; then again behind a million pending ids."""

import json
from collections.abc import Iterator

from benchmarks import wrk
from benchmarks.results import Comparison
from benchmarks.small_requests import ROW, ROWS, SAMPLE, SPEC, learning_rate
from benchmarks.stack import Stack

_LATE = SPEC | {"late_labels": {"wait_seconds": 3600, "default": 0}}
_SECONDS = 3


def _keep(stack: Stack, path: str, prefix: str, count: int) -> None:
    with stack.connect() as http:
        for start in range(0, count, 10_000):
            ids = [f"{prefix}{number}" for number in range(start, start + 10_000)]
            http.raw("POST", f"{path}/predict", json.dumps({"x": ROWS * 10, "id": ids}).encode())


def _rates(stack: Stack, path: str, run: int) -> list[float]:
    plain = learning_rate(stack, path, "samples", SAMPLE, seconds=_SECONDS)
    predicting = wrk.load(stack.url, f"{path}/predict", ROW | {"id": f"p{run}-NUMBER"}, 64, _SECONDS).rate
    # More ids than the labels can use up, so that every label is joined.
    _keep(stack, path, f"l{run}-", round(1.5 * _SECONDS * plain))
    labelling = learning_rate(stack, path, "labels", {"id": f"l{run}-NUMBER", "y": 1}, seconds=_SECONDS)
    return [plain, predicting, labelling, wrk.load(stack.url, f"{path}/predict", ROW, 32, _SECONDS).rate]


def measure(stack: Stack, runs: int) -> Iterator[Comparison]:
    with stack.model(_LATE) as (_, few), stack.model(_LATE) as (_, many):
        _keep(stack, many, "old", 1_000_000)
        rounds = [_rates(stack, few, run) + _rates(stack, many, run) for run in range(runs)]
    columns = [list(column) for column in zip(*rounds, strict=True)]
    names = ["Samples", "Predictions with an id", "Labels", "Predictions without an id"]
    for name, rates in zip(names[1:3], columns[1:3], strict=True):
        yield Comparison(name, rates, "plain samples", columns[0], 0.5)
    for name, without, behind in zip(names, columns[:4], columns[4:], strict=True):
        yield Comparison(f"{name}, a million ids pending", behind, "the same without them", without, None)
