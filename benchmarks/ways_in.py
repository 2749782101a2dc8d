"""The default rule through each way in, and each change to it, for a small and a large input."""

import asyncio
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tritonclient.http as triton

from benchmarks import tables
from benchmarks.in_process import rate_of
from benchmarks.results import Figure
from benchmarks.stack import Stack
from tricklefit import AsyncClient, Client, local
from tricklefit.cli.supervisor.guarded_process import TRICKLEFIT
from tricklefit.sklearn import TricklefitClassifier

_SIZES = (1000, 100_000)


def _milliseconds(what: str, works: dict[str, Callable[[], object]]) -> Figure:
    times = [1000 / rate_of(1, work) for work in works.values()]
    return Figure(f"{what}: {' / '.join(works)}", times, "ms", series=True)


def _infer(stack: Stack, name: str, x: np.ndarray) -> None:
    tensor = triton.InferInput("x", list(x.shape), "FP64").set_data_from_numpy(x)
    with triton.InferenceServerClient(f"127.0.0.1:{stack.port}") as client:
        assert len(client.infer(name, [tensor]).as_numpy("y")) == len(x)


def _one_size(stack: Stack, rows: int) -> Iterator[Figure]:
    table = tables.curved(rows, seed=rows)
    frame, file = table.to_pandas(), stack.folder / "rows.csv"
    x, y = np.ascontiguousarray(frame.drop(columns="y")), frame["y"].to_numpy()
    file.write_bytes(tables.FORMATS["CSV"][1](table))
    features, spec = tables.features_of(table), {"classes": [0, 1]}
    own, estimator = local(features, **spec), TricklefitClassifier()

    with (
        Client(stack.url) as client,
        stack.model(spec | {"features": features}) as (_, path),
        stack.model(spec | {"features": features}) as (_, awaited_path),
        stack.model(spec | {"features": features}) as (_, command_path),
    ):
        model = client.model(Path(path).name)

        async def awaited(method: str, *args: object) -> None:
            async with AsyncClient(stack.url) as other:
                await getattr(other.model(Path(awaited_path).name), method)(*args)

        def command(verb: str, *options: str) -> None:
            words = [*TRICKLEFIT, verb, Path(command_path).name, file, *options, "--url", stack.url]
            subprocess.run(words, check=True, capture_output=True)

        yield _milliseconds(
            f"Learn {rows:,} rows",
            {
                "client": lambda: model.learn(x, y),
                "async": lambda: asyncio.run(awaited("learn", x, y)),
                "command": lambda: command("learn", "--target", "y"),
                "local": lambda: (own.learn(x, y), own.info()),
                "scikit-learn": lambda: estimator.fit(x, y),
            },
        )
        yield _milliseconds(
            f"Predict {rows:,} rows",
            {
                "client": lambda: model.predict(x),
                "async": lambda: asyncio.run(awaited("predict", x)),
                "command": lambda: command("predict"),
                "local": lambda: own.predict(x),
                "scikit-learn": lambda: estimator.predict(x),
                "`/v2`": lambda: _infer(stack, model.name, x),
            },
        )
        yield _milliseconds(
            f"After {rows:,} rows",
            {
                "start a challenger": lambda: model.challenger(rule="auto"),
                "learn them again with it": lambda: model.learn(x, y),
                "promote": model.promote,
                "add a feature": lambda: model.add_features({"plan": "category"}),
                "drop one": lambda: model.drop_features(next(iter(features))),
                "rename a class": lambda: model.rename_classes({0: "no"}),
            },
        )


def measure(stack: Stack, _: int) -> Iterator[Figure]:
    # The first pass also loads what this process has not used yet.
    list(_one_size(stack, 100))
    for rows in _SIZES:
        yield from _one_size(stack, rows)
