"""Every call goes to a real service and to a local model. Replies, errors and state must be the same to the bit."""

import inspect
import io
import json
import re
import time
import uuid
import warnings
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import BaseModel

import tricklefit
from tricklefit import Body, Model, QueueWarning, TricklefitError

FEATURES = {"size": "number", "age": "number", "plan": "category", "note": "text"}
# They name or place one copy of a model.
OWN_FIELDS = dict.fromkeys(["id", "name", "created", "bytes", "backlog_bytes", "poll"], True)
# A default of 12 is 12.0 once it has been stored. `state` compares these as numbers.
LEARNERS_PARAMS = {"candidates": {"__all__": {"params"}}}


def table(count, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 2)), columns=["size", "age"])
    frame["plan"] = random.choice(["free", "pro", "team"], count)
    frame["note"] = random.choice(["pay my bill", "the app is slow", "thanks a lot"], count)
    frame["y"] = np.where(frame["size"] > 0.5, "big", np.where(frame["plan"] == "pro", "paid", "small"))
    frame.loc[::17, "age"] = np.nan
    return frame


def plain(reply):
    if isinstance(reply, list):
        return list(map(plain, reply))
    return reply.model_dump(exclude=OWN_FIELDS | LEARNERS_PARAMS) if isinstance(reply, BaseModel) else reply


def outcome(call, model):
    try:
        reply = call(model)
    except TricklefitError as error:
        return type(error), error.code, error.detail, error.where
    # As text, since 1, 1.0 and True are equal.
    return type(reply), repr(plain(reply)).split(", ")


def state(model):
    arrays = {name: array.tobytes() for name, array in np.load(io.BytesIO(model.export())).items()}
    return arrays | {"header": json.loads(arrays["header"])}


class Twins:
    def __init__(self, served, local):
        self.served, self.local = served, local

    def same(self, call, *, fails=False):
        theirs, ours = outcome(call, self.served), outcome(call, self.local)
        assert ours[1] == theirs[1]
        assert ours == theirs
        assert issubclass(ours[0], TricklefitError) == fails, ours

    def __getattr__(self, method):
        def both(*arguments, fails=False, **options):
            self.same(lambda model: getattr(model, method)(*arguments, **options), fails=fails)

        return both

    def check(self):
        self.info()
        self.metrics()
        assert state(self.local) == state(self.served)


@pytest.fixture
def twins(client):
    def make(features, max_state_bytes=4 << 20, **spec):
        name, spec = f"local-{uuid.uuid4().hex}", spec | {"max_state_bytes": max_state_bytes}
        return Twins(client.create(name, features, **spec), tricklefit.local(features, name=name, **spec))

    return make


def test_every_method_of_the_client_is_compared_here():
    """A local model inherits the client's methods, so only a call shows that it can answer one."""
    source = inspect.getsource(inspect.getmodule(Twins))
    methods = [name for name in dir(Model) if not name.startswith("_")]
    assert [
        name for name in methods if not re.search(rf"\b(both|self|one|model|local)\.{name}\(", source)
    ] == []


def test_learning_in_every_shape(twins):
    both, frame = twins(FEATURES, task="multiclass"), table(60)
    x, y = frame.drop(columns="y"), frame["y"]
    rows, records = x.to_dict("records"), frame.to_dict("records")
    for row, label in zip(rows[:8], y, strict=False):
        both.learn(row, label)
        both.learn(list(row.values()), label)
    both.learn(rows[0], "big", weight=2.5)
    both.learn(rows[0], "weightless", weight=0)
    both.learn(x.iloc[1], y[1])
    both.learn(frame, target="y")
    both.learn(x, y, weight=np.linspace(0, 2, 60))
    both.learn(frame.sort_values("y").assign(extra=1), target="y")
    both.learn(frame, target="y", shuffle=True)
    both.learn(pl.from_pandas(frame), target="y")
    both.learn(pa.table(frame), target="y")
    both.learn(frame.to_dict("list"), target="y")
    both.learn(rows, list(y))
    both.learn(records, target="y")
    both.learn(list(zip(rows, y, strict=True)))
    both.learn({"x": rows[0], "y": "new"})
    both.learn(Body(frame.to_csv(index=False).encode(), "text/csv"), target="y")
    both.learn([rows[0], {"size": "large"}, rows[1]], ["big"] * 3, on_error="skip")
    both.learn([], [])
    both.same(lambda one: one.learn(iter(records), target="y"))
    both.same(lambda one: one.learn(iter([frame[:20], frame[20:]]), target="y"))
    for _ in range(2):
        both.learn(frame[:5], target="y", idempotency_key="once")
    both.learn(frame[:6], target="y", idempotency_key="once", fails=True)
    for start, stop in (0, 10), (0, 15), (3, 8), (20, 25):
        both.learn(frame[start:stop], target="y", source="log", offset=start)
    both.wait()
    both.check()
    both.importance()
    both.evaluate(table(40, 1), target="y", rows=True)
    both.evaluate(x, y, weight=np.arange(60))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_predicting_with_every_option(twins, task):
    both, frame = twins(FEATURES, task=task, rule="linear"), table(150)
    x = frame.drop(columns="y")
    both.predict({"size": 1})
    both.learn(
        x, {"binary": frame["y"] == "big", "multiclass": frame["y"], "regression": frame["size"]}[task]
    )
    for data in x.iloc[1].to_dict(), list(x.iloc[0]), frame[:5]:
        both.predict(data)
        both.predict(data, output="identity", min_position=150)
        both.predict(data, output="threshold", explain=True)
        both.predict(data, top_k=2, fails=task == "regression")
        both.predict(data, min_probability=0.8, fails=task == "regression")
        both.predict(data, threshold=0.3, fails=task == "multiclass")
        both.predict(data, interval=0.9, fails=task != "regression")
    both.weights()
    both.weights(offset=1, limit=2)
    both.strongest(3)
    both.check()


def test_single_rows_of_numbers(twins):
    both = twins(2, task="multiclass", rule="logistic")
    rows = [[1, 2.5], {"x2": 1, "x1": True}, np.array([0.5, 3]), [1, np.nan], {"x1": 2}, (4, 1), [2, 2]]
    for label in ("a", 1, np.int64(1)):
        for row in rows:
            both.learn(row, label)
    for row in rows:
        both.predict(row)
        both.learn(row, "a")
    for row in ([1, np.inf], [1, "2"], [1, 2, 3], {"x1": 1, "x3": 2}, [1, 10**30], np.array([np.inf, 1])):
        both.predict(row, fails=True)
        both.learn(row, "a", fails=True)
    both.learn([1, 2], np.inf, fails=True)
    both.check()


def test_arrays_fits_and_params(twins):
    both = twins(2, rule="perceptron", params={"learning_rate": 1})
    gate, answers = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, -1]
    both.fit(gate, answers, trace=True)
    both.fit_result(1)
    both.fit_result(2, fails=True)
    both.cancel_fit(1, fails=True)
    both.set_params(learning_rate=0.25)
    x = np.random.default_rng(0).normal(size=(3000, 2))
    y = np.where(x[:, 0] > x[:, 1] ** 2, 1, -1)
    both.learn(x, y)
    both.learn(x[0], y[0])
    for row in [0.5, 2], {"x2": True}, [np.float32(0.1), Decimal("0.3")], [np.nan, None], (1, 1e100):
        both.learn(row, 1)
        both.predict(row)
    for row in [1, np.inf], [1, 10**30], [1, "2"], {1: 2}, [1, 2, 3]:
        both.learn(row, 1, fails=True)
        both.predict(row, fails=True)
    both.fit(x, y, max_epochs=3, shuffle=True)
    both.predict(x)
    both.predict(x[0])
    both.check()


def test_time_and_keys(twins):
    both = twins(
        {"at": "datetime", "shop": "category"}, task="regression", rule="linear", time="at", per="shop"
    )
    hours = np.random.default_rng(0).permutation(120)
    frame = pd.DataFrame({"at": [datetime(2025, 3, 1) + timedelta(hours=int(hour)) for hour in hours]})
    both.learn(frame.assign(shop=np.where(hours % 2, "north", "south"), y=hours % 24), target="y")
    both.learn({"at": datetime(2025, 3, 7), "shop": "north"}, 3)
    both.predict({"at": datetime(2025, 3, 8), "shop": "north"}, interval=0.9)
    both.key_metrics()
    both.key_metrics("north")
    both.key_metrics("west", fails=True)
    both.check()


def test_changes_and_going_back(twins):
    both = twins(FEATURES, task="multiclass", rule="linear", late_labels={"wait_seconds": 600})
    both.learn(table(80), target="y")
    both.snapshot("early")
    both.predict(table(3), id=["a", "b", "c"])
    both.promote(fails=True)
    both.delete_challenger(fails=True)
    both.challenger(rule="logistic")
    both.delete_challenger()
    both.challenger(rule="arow")
    both.add_features({"region": "category"})
    both.drop_features("age")
    both.label({"a": "big"})
    both.learn({"size": 1, "region": "east", "age": 3}, "tiny")
    both.rename_classes({"tiny": "small"})
    both.retire_classes("paid")
    both.retire_classes("unheard of", fails=True)
    both.learn(table(80, 1), target="y")
    both.fit(table(20, 2), target="y", max_epochs=2)
    both.check()
    both.promote()
    both.label({"b": "tiny"})
    both.check()

    def early(model):
        return next(snapshot for snapshot in model.snapshots() if not snapshot.automatic)

    names = iter([uuid.uuid4().hex] * 2 + [uuid.uuid4().hex] * 2)
    both.same(lambda one: state(one.clone(next(names))))
    both.same(lambda one: state(one.clone(next(names), snapshot=early(one).id)))
    both.same(lambda one: one.restore(early(one).id))
    both.label({"c": "paid"})
    both.check()
    both.reset()
    both.same(early)
    both.same(lambda one: one.delete_snapshot(early(one).id))
    both.restore("0-none", fails=True)
    both.learn(table(10), target="y")
    both.check()
    both.delete(id="another", fails=True)
    both.delete()
    both.predict({"size": 1}, fails=True)


def test_late_labels(twins):
    both = twins(FEATURES, task="binary", rule="linear", late_labels={"wait_seconds": 600})
    frame = table(30).assign(view=[f"v{number}" for number in range(30)])
    both.predict(frame, id="view")
    both.predict(frame[:2], id=["v0", "v2"])
    both.predict([{"size": 1}, {"size": 1}, {"size": 2}], id=[7, "7", 7])
    both.label([("v0", 1), ("v0", 1), ("v0", 0), ("v1", 0), ("early", 1)])
    both.label({"v2": 1, "v3": "maybe"}, fails=True)
    both.label([("v0", 0), ("v1", 0), ("v4", 1), ("v4", 0)], correct=True)
    for stop in 10, 14:
        both.label([(f"v{number}", number % 2) for number in range(5, stop)], source="log", offset=0)
    both.predict({"size": 1}, id="v0")
    both.predict({"size": 3}, id="early")
    catch_up(both)
    both.check()


def test_expiry(twins):
    both = twins(2, task="binary", rule="linear", late_labels={"wait_seconds": 0.05, "default": 0})
    both.predict([[1, 2], [3, 5], [4, 1]], id=["c", "a", "b"])
    time.sleep(0.06)
    catch_up(both)
    both.label({"a": 1})
    both.label({"b": 1}, correct=True)
    assert both.local.info().expired == 3
    both.check()


def catch_up(both):
    """For what a service's worker does by itself."""
    both.served.wait(both.local.info().position)


def test_a_pause(twins):
    both = twins(2, rule="perceptron")
    both.learn([1, 2], 1)
    both.pause()
    with warnings.catch_warnings(action="ignore", category=QueueWarning):
        both.learn([3, 1], -1, wait=False)
        both.info()
        both.predict([3, 1])
        with pytest.raises(tricklefit.TimedOut, match="paused"):
            both.local.wait()
    both.served.resume()
    both.local.resume()
    both.wait()
    both.check()


def test_bad_input_raises_the_same_error(twins, client):
    both = twins(FEATURES, task="binary", rule="linear")
    for row in (
        {"size": "large"},
        {"size": np.inf},
        {"colour": 1},
        [1, 2],
        {"size": object},
        "row",
        {"plan": {}},
    ):
        both.learn(row, 1, fails=True)
        both.predict(row, fails=True)
    for label in 2, "", np.nan, None, [1]:
        both.learn({"size": 1}, label, fails=True)
    both.learn(table(5), target="churned", fails=True)
    both.learn([{"size": 1}, {"size": "x"}], [0, 1], fails=True)
    both.learn({"size": 1}, 1, weight=-1, fails=True)
    both.learn({"size": 1}, 1, on_error="ignore", fails=True)
    both.learn({"size": 1}, 1, source="log", fails=True)
    both.learn(Body(b"x", "image/png"), fails=True)
    both.predict({"size": 1}, top_k=0, fails=True)
    both.predict({"size": 1}, id="a", fails=True)
    both.label({"a": 1}, fails=True)
    both.fit([], [], fails=True)
    both.fit({"size": 1}, 1, trace=True, fails=True)
    both.set_params(speed=1, fails=True)
    both.add_features({"size": "number"}, fails=True)
    both.add_features({"colour": "hue"}, fails=True)
    both.challenger(task="regression", fails=True)
    both.key_metrics(fails=True)
    both.clone("two words", fails=True)
    both.check()
    for features, spec in (0, {}), (2, {}), (2, {"rule": "best"}), (["a"], {"task": "binary", "time": "b"}):
        theirs = outcome(lambda spec: client.create("refused", features, **spec), spec)  # noqa: B023
        assert outcome(lambda spec: tricklefit.local(features, **spec), spec) == theirs  # noqa: B023


def test_the_limit_on_classes(twins):
    both = twins(1000, task="multiclass", rule="multiclass_perceptron", max_state_bytes=1 << 20)
    both.learn([{"x1": 1}] * 500, list(range(500)), fails=True)
    for label in range(500):
        if issubclass(outcome(lambda model: model.learn({"x1": 1}, label), both.local)[0], TricklefitError):  # noqa: B023
            break
    both.served.learn([{"x1": 1}] * label, list(range(label)))
    both.learn({"x1": 1}, label, fails=True)
    both.learn({"x1": 1}, 0)
    both.check()


def test_a_model_moves_either_way(client, tmp_path):
    first = tricklefit.local(FEATURES, task="multiclass")
    first.learn(table(60), target="y")
    name = f"moved-{uuid.uuid4().hex}"
    served = client.import_model(name, first.export())
    for model in first, served:
        model.learn(table(60, 1), target="y")
    (tmp_path / "model.npz").write_bytes(served.export())
    assert state(tricklefit.import_local(tmp_path / "model.npz")) == state(first)
    with pytest.raises(tricklefit.Invalid, match="not a usable model file"):
        tricklefit.import_local(b"no archive")
