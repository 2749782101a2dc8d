"""Bulk learning, one request at a time, beside Vowpal Wabbit's daemon, whose connection is pipelined."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from benchmarks import tables
from benchmarks.peers import vowpal
from benchmarks.results import Comparison, Figure, alternate
from benchmarks.stack import Stack

_PARTS = 10
_WORK = [
    ("d=10", partial(tables.numbers, 40_000, 10), 10, {"Arrow": 15, "JSON": 8, "CSV": 8}),
    ("d=100", partial(tables.numbers, 10_000, 100), 5, {"Arrow": 3, "JSON": 2, "CSV": 2}),
    # Such numbers take eight bytes in the queue rather than four, and make the peer's lines longer too.
    (
        "d=100, 17 decimals",
        partial(tables.numbers, 10_000, 100, decimals=17),
        3,
        {"Arrow": 3, "JSON": 2, "CSV": 2},
    ),
    ("30 categories", partial(tables.categories, 20_000, 30), 5, {"Arrow": 2, "CSV": 2, "JSON": 2}),
]


def adaline_for(table: pa.Table) -> dict:
    """The rule that the daemon runs with --sgd."""
    features = tables.features_of(table)
    return {"rule": "adaline", "features": features, "classes": [0, 1], "params": {"learning_rate": 0.001}}


def sender(
    stack: Stack, spec: dict, parts: list[pa.Table], form: str, passes: int = 1, in_flight: int = 1
) -> Callable[[], float]:
    """A function that gives samples a second, from the first byte until the last sample is committed."""
    assert in_flight == 1 or len(parts) == 1, "bodies may overtake each other, which would change the scores"
    media_type, encode = tables.FORMATS[form]
    bodies = [encode(part) for part in parts] * passes
    reference = tables.learned_in_process(spec, parts, passes)

    def send_share(path: str, first: int) -> int:
        with stack.connect() as http:
            return max(
                http.post(f"{path}/samples", body, media_type)["position"]
                for body in bodies[first::in_flight]
            )

    def send_all() -> float:
        with stack.model(spec) as (http, path), ThreadPoolExecutor(in_flight) as threads:
            started = time.perf_counter()
            position = max(threads.map(partial(send_share, path), range(in_flight)))
            http.get(f"{path}?timeout=600&min_position={position}")
            seconds = time.perf_counter() - started
            tables.check_model(http, path, parts[0], reference)
        return position / seconds

    return send_all


def _disk_rate(stack: Stack) -> float:
    block = os.urandom(2 << 20)
    with (stack.folder / "disk").open("wb", buffering=0) as file:
        started = time.perf_counter()
        for _ in range(200):
            file.write(block)
            os.fsync(file.fileno())
        return 200 * len(block) / 1e6 / (time.perf_counter() - started)


def measure(stack: Stack, runs: int) -> Iterator[Comparison | Figure]:
    for name, make, passes, targets in _WORK:
        parts = [make(seed) for seed in range(_PARTS)]
        spec, peer_file = adaline_for(parts[0]), stack.folder / "samples.vw"
        peer_file.write_bytes(b"".join(map(vowpal.lines_of, parts)))
        senders = [sender(stack, spec, parts, form, passes) for form in targets]
        theirs, *ours = alternate(runs, partial(vowpal.rate, peer_file), *senders)
        for (form, target), rates in zip(targets.items(), ours, strict=True):
            yield Comparison(f"Bulk, {form}, {name}", rates, "Vowpal Wabbit", theirs, target)
    yield Figure(
        "Disk, appends of 2 MiB with fsync",
        [_disk_rate(stack) for _ in range(runs)],
        "MB/s",
        note="bulk's limit",
    )
