"""Learning without a server: the kernels beside scikit-learn, and `linear` and `tricklefit.local` beside River."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from river import linear_model, preprocessing
from sklearn.linear_model import Perceptron, SGDRegressor

import tricklefit
from benchmarks.results import Comparison, Figure, alternate
from tricklefit.batch import NO_CHARS, Batch
from tricklefit.core.jit.compiled import compile_all
from tricklefit.core.model import Model
from tricklefit.core.predicting import predict
from tricklefit.core.weights import dense_weights
from tricklefit.schema import ModelSpec, PredictOptions

_RATE = 1e-4


def rate_of(rows: int, work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return rows / (time.perf_counter() - started)


def _batch(x: np.ndarray, y: np.ndarray) -> Batch:
    return Batch(x, np.empty((len(x), 0), np.int32), NO_CHARS, y)


def _samples(rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(width)
    x = random.normal(size=(rows, width))
    return x, x @ random.normal(size=width)


def _kernel(rule: str, width: int, target: float, runs: int) -> Comparison:
    x, net = _samples(20_000_000 // width, width)
    y = net if rule == "adaline" else (net > 0).astype(np.float64)
    last = {}

    def ours() -> float:
        last["ours"] = Model(ModelSpec(name="m", rule=rule, features=width, params={"learning_rate": _RATE}))
        return rate_of(len(x), lambda: last["ours"].learn(_batch(x, y)))

    def theirs() -> float:
        options = {"shuffle": False, "penalty": None, "eta0": _RATE}
        if rule == "adaline":
            last["theirs"] = SGDRegressor(learning_rate="constant", **options)
            return rate_of(len(x), lambda: last["theirs"].partial_fit(x, y))
        last["theirs"] = Perceptron(**options)
        return rate_of(len(x), lambda: last["theirs"].partial_fit(x, y, classes=[0, 1]))

    our_rates, their_rates = alternate(runs, ours, theirs)
    np.testing.assert_allclose(dense_weights(last["ours"])[0][0], last["theirs"].coef_.reshape(-1), atol=1e-9)
    return Comparison(f"Kernel, {rule}, d={width}", our_rates, "scikit-learn", their_rates, target)


def _linear(width: int, runs: int) -> Comparison:
    x, net = _samples(200_000 // width, width)
    y = net + np.random.default_rng(0).normal(size=len(x)) > 0
    rows = [(dict(enumerate(row)), label) for row, label in zip(x.tolist(), y.tolist(), strict=True)]

    def ours() -> float:
        model = Model(ModelSpec(name="m", rule="linear", task="binary", features=width))
        rate = rate_of(len(x), lambda: model.learn(_batch(x, y.astype(np.float64))))
        assert model.scoreboard.headline() > 0.8
        return rate

    def theirs() -> float:
        model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        return rate_of(len(x), lambda: [model.learn_one(row, label) for row, label in rows])

    our_rates, their_rates = alternate(runs, ours, theirs)
    return Comparison(f"`linear` in process, d={width}", our_rates, "River", their_rates, 2)


def _one_row_a_call(rule: str, runs: int) -> Iterator[Figure]:
    x, net = _samples(3000, 10)
    rows = _batch(x, (net > 0).astype(np.float64)).split(1)
    model = Model(ModelSpec(name="m", rule=rule, task="binary", features=10))
    options = PredictOptions()
    calls = {"learn": model.learn, "predict": lambda row: predict(model, row, options)}
    for name, call in calls.items():
        times = [1e6 / rate_of(len(rows), partial(list, map(call, rows))) for _ in range(runs)]
        yield Figure(f"One row in process, `{rule}`, d=10: {name}", times, "µs")
    assert model.scoreboard.headline() > 0.9


def local_beside_river(runs: int, width: int = 10) -> Iterator[Comparison]:
    """In CPU time. Each side starts from 2,000 learned rows, and ends with a prediction, so that nothing waits."""
    x, net = _samples(102_000, width)
    y = (net + np.random.default_rng(0).normal(size=len(x)) > 0).astype(int)
    names = [f"x{place + 1}" for place in range(width)]
    samples = [
        (dict(zip(names, row, strict=True)), label)
        for row, label in zip(x[:12_000].tolist(), y.tolist(), strict=False)
    ]
    first, rows, x, y = samples[:2000], samples[2000:], x[2000:], y[2000:]

    def rate(work: Callable[..., object], count: int, *, ours: bool) -> float:
        if ours:
            model = tricklefit.local(width, task="binary", rule="linear")
            learn, predict = model.learn, model.predict
        else:
            model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
            learn, predict = model.learn_one, model.predict_one
        _learn_each(first, learn, predict)
        predict(first[0][0])
        started = time.process_time()
        work(learn, predict)
        predict(first[0][0])
        return count / (time.process_time() - started)

    learn_each, predict_each, in_turn = (
        partial(loop, rows) for loop in (_learn_each, _predict_each, _in_turn)
    )
    for name, work, count, theirs, target in (
        ("learn, a row a call", learn_each, len(rows), learn_each, 1),
        ("predict, a row a call", predict_each, len(rows), predict_each, 1),
        ("predict, then learn, a row a call", in_turn, len(rows), in_turn, None),
        ("learn an array", lambda learn, _: learn(x, y), len(x), learn_each, 20),
        ("predict an array", lambda _, predict: predict(x), len(x), predict_each, 20),
    ):
        our_rates, their_rates = alternate(
            runs, partial(rate, work, count, ours=True), partial(rate, theirs, len(rows), ours=False)
        )
        yield Comparison(f"`local`, `linear`, d={width}: {name}", our_rates, "River", their_rates, target)


def _learn_each(rows: list, learn: Callable, _: Callable) -> None:
    for row, label in rows:
        learn(row, label)


def _predict_each(rows: list, _: Callable, predict: Callable) -> None:
    for row, _label in rows:
        predict(row)


def _in_turn(rows: list, learn: Callable, predict: Callable) -> None:
    for row, label in rows:
        predict(row)
        learn(row, label)


def measure(runs: int) -> Iterator[Comparison | Figure]:
    compile_all()
    for rule in ("perceptron", "adaline"):
        for width, target in ((10, 2), (100, 3), (1000, 3)):
            yield _kernel(rule, width, target, 2 * runs + 1)
    for width in (10, 100):
        yield _linear(width, runs)
    yield from local_beside_river(runs)
    for rule in ("perceptron", "linear", "auto"):
        yield from _one_row_a_call(rule, 2 * runs + 1)
    x = np.ones(20_000_000)
    rates = [rate_of(x.nbytes, lambda: x @ x) / 1e9 for _ in range(2 * runs + 1)]
    yield Figure("Memory bandwidth of one core", rates, "GB/s", note="the kernels' limit")
