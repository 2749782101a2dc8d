"""Wide rather than deep: each rule, feature type and format, and each size at ten times the last.

Every case is run once, and its scores are checked against the same samples learned in this process.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from benchmarks import tables
from benchmarks.bulk import adaline_for, sender
from benchmarks.in_process import rate_of
from benchmarks.many_models import learning_rate
from benchmarks.operations import create_models
from benchmarks.results import Figure, short
from benchmarks.stack import Stack, wait_learned
from tricklefit.core.specs import RULES

_KINDS = {
    "10 numbers": partial(tables.numbers, 40_000, 10),
    "30 categories": partial(tables.categories, 10_000, 30),
    "text": partial(tables.texts, 2_000),
}


def _rate(stack: Stack, spec: dict, parts: list[pa.Table], form: str = "Arrow", passes: int = 1) -> float:
    return sender(stack, spec | {"features": tables.features_of(parts[0])}, parts, form, passes)()


def _series(what: str, cases: dict[object, Callable[[], float]], unit: str = "rows/s") -> Figure:
    values = [case() for case in cases.values()]
    return Figure(f"{what}: {' / '.join(map(str, cases))}", values, unit, series=True)


def _rules_and_formats(stack: Stack) -> Iterator[Figure]:
    data = {kind: [make(seed) for seed in range(10)] for kind, make in _KINDS.items()}
    for name, rule in RULES.items():
        spec = {"rule": name, "classes": [0, 1]}
        yield _series(
            f"`{rule.name}`",
            {
                kind: partial(_rate, stack, spec, parts)
                for kind, parts in data.items()
                if rule.reads_text or kind != "text"
            },
        )
    for kind, parts in data.items():
        spec = adaline_for(parts[0])
        yield _series(
            kind.capitalize(), {form: partial(_rate, stack, spec, parts, form) for form in tables.FORMATS}
        )


def _sizes(stack: Stack) -> Iterator[Figure]:
    auto = {"task": "binary"}

    def by_rows(rows: int) -> float:
        part = tables.numbers(min(rows, 50_000), 10)
        return _rate(stack, auto, [part], passes=rows // len(part))

    yield _series(
        "`auto`, by rows", {short(rows): partial(by_rows, rows) for rows in (1, 1000, 10**5, 10**6)}
    )

    def by_width(width: int) -> float:
        return width * _rate(stack, auto, [tables.numbers(400_000 // width, width)], passes=10)

    widths = (10, 100, 1000, 10_000)
    yield _series(
        "`auto`, by features", {short(width): partial(by_width, width) for width in widths}, "values/s"
    )

    for kind, make in (
        ("10 numbers", partial(tables.numbers, 20_000, 10)),
        ("text", partial(tables.texts, 10_000)),
    ):
        for rule in ("multiclass_perceptron", "auto"):
            spec = {"rule": rule, "task": "multiclass"}
            cases = {
                count: partial(_rate, stack, spec, [make(classes=count)]) for count in (2, 10, 100, 1000)
            }
            yield _series(f"`{rule}`, {kind}, by classes", cases)


def _by_active_models(stack: Stack, count: int) -> float:
    create_models(stack, f"active{count}-", count)
    with stack.connect() as http:
        return learning_rate(stack, http, f"active{count}-", count)


def _streamed(stack: Stack, passes: int) -> float:
    part = tables.numbers(20_000, 10)
    spec, body = adaline_for(part), tables.FORMATS["NDJSON"][1](part)
    with stack.model(spec) as (http, path):
        rate = rate_of(
            passes * len(part), lambda: http.raw("POST", f"{path}/stream?wait=true", iter([body] * passes))
        )
        tables.check_model(http, path, part, tables.learned_in_process(spec, [part], passes))
    return rate


def _fitted(stack: Stack, rows: int, epochs: int) -> float:
    part = tables.numbers(rows, 10)
    spec, body = adaline_for(part), tables.FORMATS["Arrow"][1](part)
    with stack.model(spec) as (http, path):
        started = time.perf_counter()
        done = http.post(f"{path}/fit?wait=true&tolerance=0&max_epochs={epochs}", body, tables.ARROW)[
            "epochs"
        ]
        seconds = time.perf_counter() - started
        tables.check_model(http, path, part, tables.learned_in_process(spec, [part], done))
    return rows * done / seconds


def _joined(stack: Stack, count: int) -> float:
    part = tables.numbers(count, 10)
    spec, rows, labels = adaline_for(part), tables.rows_of(part), part["y"].to_pylist()
    with stack.model(spec | {"late_labels": {"wait_seconds": 3600}}) as (http, path):
        started = time.perf_counter()
        for route, field, values in (("predict", "x", rows), ("labels", "y", labels)):
            for first in range(0, count, 5000):
                chunk = values[first : first + 5000]
                http.post(f"{path}/{route}", {field: chunk, "id": list(range(first, first + len(chunk)))})
        wait_learned(http, path)
        seconds = time.perf_counter() - started
        tables.check_model(http, path, part, tables.learned_in_process(spec, [part]))
    return count / seconds


def _life_cycle(stack: Stack, rows: int) -> Figure:
    part = tables.texts(rows, classes=77)
    with stack.model({"task": "multiclass", "features": tables.features_of(part)}) as (http, path):
        http.post(f"{path}/samples?wait=true", tables.FORMATS["Arrow"][1](part), tables.ARROW)
        weights, kept = http.get(f"{path}/weights?limit=100")["weights"], {}
        steps = {
            "snapshot": lambda: kept.update(http.post(f"{path}/snapshots")),
            "restore": lambda: http.post(f"{path}/restore?wait=true", {"snapshot": kept["id"]}),
            "export": lambda: kept.update(file=http.raw("GET", f"{path}/export")),
            "import": lambda: http.post(f"{path}-copy/import", kept["file"], "application/octet-stream"),
        }
        what = f"A model of {http.get(path)['state_bytes'] / 1e6:.0f} MB"
        figure = _series(
            what, {name: lambda step=step: 1 / rate_of(1e-3, step) for name, step in steps.items()}, "ms"
        )
        assert http.get(f"{path}-copy/weights?limit=100")["weights"] == weights
        http.raw("DELETE", f"{path}-copy")
    return figure


def measure(stack: Stack, _: int) -> Iterator[Figure]:
    yield from _rules_and_formats(stack)
    yield from _sizes(stack)
    yield _series("`/stream`, by rows", {short(20_000 * n): partial(_streamed, stack, n) for n in (5, 50)})
    fits = {
        short(rows): partial(_fitted, stack, rows, epochs)
        for rows, epochs in ((4, 2000), (4000, 200), (400_000, 20))
    }
    yield _series("`fit`, by rows", fits, "steps/s")
    yield _series(
        "Predict with ids, then label", {short(n): partial(_joined, stack, n) for n in (50_000, 500_000)}
    )
    yield from (_life_cycle(stack, rows) for rows in (2_000, 20_000))
    cases = {short(count): partial(_by_active_models, stack, count) for count in (1, 100, 1000)}
    yield _series("One sample a request, by active models", cases)
